#include "cli/steps/stepper.h"

#include "cli/common/load_model.h"
#include "cli/common/stopwatch.h"
#include "cli/report/terminal.h"
#include "engine/support/parse.h"
#include "registry/op.h"

namespace ortx::cli {
namespace {

StateLayout layout_for(const Model& model, const StepFlags& flags) {
  NamedCarries named;
  for (const std::string& text : flags.carries)
    with_context([&] { return "--carry " + text; },
                 [&] {
                   const auto [output, input] = split_assignment(text, names_of(model.outputs), "output");
                   named.emplace_back(model.outputs[output].name, input);
                 });
  const StateLayout layout = with_context([] { return "--carry"; }, [&] { return find_state(model, named); });
  if (layout.carries.empty())
    print_warning(
        "nothing is carried from step to step: the model has no present* and past*, and there is no --carry "
        "OUTPUT=INPUT");
  return layout;
}

std::map<size_t, int64_t> parse_frames(const Model& model, const StateLayout& layout, const StepFlags& flags) {
  std::map<size_t, int64_t> frames;
  for (const std::string& text : flags.frames)
    with_context([&] { return "--frame " + text; },
                 [&] {
                   const auto [input, size] = split_assignment(text, names_of(model.inputs), "input");
                   if (layout.carry_into(input) || layout.counter_at(input) || !model.inputs[input].type.is_tensor())
                     throw ModelError("only a tensor that is not part of the state can be cut into frames");
                   frames[input] = parse_size(size);
                   if (frames[input] == 0) throw ModelError("a frame cannot be empty");
                 });
  return frames;
}

// The greedy tokens become a last output, so that only they have to leave the device.
std::shared_ptr<const Graph> with_tokens(Graph graph, const StateLayout& layout) {
  if (layout.logits) {
    const OpPtr op = bind_newest("ArgMax", {{"axis", int64_t{-1}}, {"keepdims", int64_t{0}}}, 1);
    Node node = make_node(graph, op, {graph.outputs[*layout.logits]});
    node.origins = {std::make_shared<Origin>(Origin{.name = "greedy token", .op = "ArgMax", .version = 13})};
    graph.outputs.push_back(node.outputs[0]);
    graph.nodes.push_back(std::move(node));
  }
  return std::make_shared<Graph>(std::move(graph));
}

Tensor sliced(const Tensor& tensor, int64_t axis, int64_t first, int64_t count) {
  return gather_strided(tensor, Layout::dense(tensor.shape()).sliced(axis, first, count));
}

}  // namespace

Stepper::Stepper(RunHeader& header, const Graph& graph, const StepFlags& flags, const InputFlags& inputs,
                 const PlanOptions& plan)
    : model_(header.model),
      flags_(flags),
      seed_(inputs.seed),
      layout_(layout_for(model_, flags)),
      frames_(parse_frames(model_, layout_, flags)),
      session_(with_tokens(graph, layout_), header.device, plan) {
  if (layout_.logits && flags.count > 1 && !frames_.contains(*layout_.sequence))
    if (const Port& tokens = model_.inputs[*layout_.sequence];
        tokens.shape && tokens.shape->size() > 1 && tokens.shape->back().size > 1)
      throw ModelError("input \"{}\" always takes {} tokens, so it cannot be fed one at a time", tokens.name,
                       *tokens.shape->back().size);

  const StepNeeds needs{.layout = layout_, .steps = *flags.count, .capacity = flags.capacity, .frames = frames_};
  feed_ = feed_model(
      model_, inputs,
      [&](const Values& given) {
        state_.emplace(session_, model_, layout_, flags.capacity.value_or(0));
        restart();
        const Values first = first_inputs(given);
        const Stopwatch stopwatch;
        step(first);
        first_step_ms_ = stopwatch.milliseconds();
      },
      &needs);

  header.feed = feed_;
  header.carries = layout_.carries;
  for (size_t i = 0; i < feed_.inputs.size(); ++i)
    if (!layout_.carry_into(i)) header.feed.inputs[i] = state_->latest_inputs()[i];
  if (const Execution* execution = state_->execution()) header.stats = execution->stats();

  // An encoder's output, say, goes to the device once.
  repeated_.resize(feed_.inputs.size());
  for (size_t i = 0; i < repeated_.size(); ++i) {
    constexpr int64_t kMostSettings = 8;  // The planner may read these, and would have to fetch them.
    const Value& input = feed_.inputs[i];
    const bool is_redrawn = !layout_.sequence && feed_.recipes[i] && feed_.recipes[i]->is_random();
    if (layout_.carry_into(i) || layout_.counter_at(i) || i == layout_.sequence || frames_.contains(i) ||
        sequence_axis(i) || is_redrawn)
      continue;
    const bool is_large = input.is_tensor() && input.tensor().size() > kMostSettings;
    repeated_[i] = is_large && state_->execution() ? state_->execution()->upload({input}).front() : input;
  }
}

void Stepper::restart() {
  results_.clear();
  state_->reset();
  steps_done_ = 0;
  tokens_.clear();
}

Values Stepper::first_inputs(Values given) const {
  for (const auto& [input, size] : frames_) given[input] = frame(input, given[input].tensor());
  return given;
}

Tensor Stepper::frame(size_t input, const Tensor& whole) const {
  const int64_t size = frames_.at(input);
  const int64_t length = whole.rank() == 0 ? 0 : int64_t{whole.shape().back()};
  if (length / size < *flags_.count)
    throw ModelError("--frame: input \"{}\" is {}, which makes only {} steps of {}", model_.inputs[input].name,
                     describe(whole), length / size, size);
  return sliced(whole, whole.rank() - 1, steps_done_ % *flags_.count * size, size);
}

// The open axis along which a decoder's input has one entry for each new token, as token_type_ids does.
std::optional<size_t> Stepper::sequence_axis(size_t input) const {
  const auto& axes = model_.inputs[input].shape;
  if (!layout_.sequence || !axes || !feed_.inputs[input].is_tensor()) return std::nullopt;
  const Port& tokens = model_.inputs[*layout_.sequence];
  const size_t from_end = is_integer(tokens.type.element) ? 1 : 2;
  if (!tokens.shape || tokens.shape->size() < from_end) return std::nullopt;
  const size_t own = tokens.shape->size() - from_end;
  const Dimension& length = (*tokens.shape)[own];
  if (length.size) return std::nullopt;
  if (input == layout_.sequence) return own;
  const auto namesake = std::ranges::find(*axes, length.name, &Dimension::name);
  return length.name.empty() || namesake == axes->end() ? std::nullopt
                                                        : std::optional<size_t>(namesake - axes->begin());
}

Values Stepper::next_inputs() const {
  if (steps_done_ == 0) return first_inputs(feed_.inputs);
  Values inputs = repeated_;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].is_none() || layout_.carry_into(i) || layout_.counter_at(i)) continue;
    inputs[i] = feed_.inputs[i];
    if (!inputs[i].is_tensor()) continue;
    Tensor input = inputs[i].tensor();
    if (frames_.contains(i)) {
      input = frame(i, input);
    } else if (i == layout_.sequence && layout_.logits) {
      Shape shape(input.rank(), 1);
      if (input.rank() > 1) shape[0] = std::ssize(tokens_);
      input = Tensor(input.type(), shape);
      for (int64_t row = 0; row < input.size(); ++row) input.set(row, tokens_[row].back());
    } else {
      if (const auto axis = sequence_axis(i); axis && input.shape()[*axis] > 1)
        input = sliced(input, static_cast<int64_t>(*axis), input.shape()[*axis] - 1, 1);
      if (const std::optional<Recipe>& recipe = feed_.recipes[i]; recipe && recipe->is_random())
        input = generate(*recipe, input.type(), input.shape(), seed_ + steps_done_, i);
    }
    inputs[i] = input;
  }
  return inputs;
}

void Stepper::step(const Values& inputs) {
  results_.clear();  // So that every step finds the same memory free.
  const auto where = [&] { return fmt::format("step {}", steps_done_ + 1); };
  with_context(where, [&] {
    results_ = state_->step(inputs);
    if (layout_.logits)
      take_tokens();
    else
      state_->synchronize();
  });
  ++steps_done_;
}

// Some decoders score every position, and some only the last.
void Stepper::take_tokens() {
  const Tensor best = state_->download(results_.size() - 1, results_.back()).tensor();
  results_.pop_back();
  const Counters& counters = state_->counters();
  if (best.size() != counters.batch() && best.size() != counters.batch() * counters.added())
    throw ModelError("output \"{}\" is {}, which does not score {} sequences of {} tokens",
                     model_.outputs[*layout_.logits].name, describe(results_[*layout_.logits].tensor()),
                     counters.batch(), counters.added());
  const int64_t scored = best.size() / counters.batch();
  if (scored == 0) throw ModelError("the prompt is empty");
  tokens_.resize(counters.batch());
  for (int64_t row = 0; row < counters.batch(); ++row)
    tokens_[row].push_back(best.at<int64_t>(row * scored + (scored > 1 ? counters.last_token(row) : 0)));
}

}  // namespace ortx::cli
