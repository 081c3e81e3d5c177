#include "cli/inputs/inputs.h"

#include <algorithm>
#include <set>

#include "cli/common/load_model.h"
#include "cli/inputs/audio.h"
#include "cli/inputs/guess_shapes.h"
#include "cli/inputs/guess_values.h"
#include "cli/inputs/literal.h"
#include "cli/report/terminal.h"
#include "engine/files/npy.h"
#include "engine/onnx/import.h"
#include "engine/support/parse.h"
#include "session/checks.h"

namespace ortx::cli {
namespace {

namespace fs = std::filesystem;

// What the flags say of one input.
struct Request {
  std::optional<Value> value;
  std::optional<std::string> literal;
  std::optional<Tensor> image;
  std::optional<Audio> audio;
  std::optional<Range> range;
  std::string source;
};

void for_each_flag(std::string_view flag, const Strings& texts, const std::function<void(const std::string&)>& body) {
  for (const std::string& text : texts)
    with_context([&] { return fmt::format("{} {}", flag, text); }, [&] { body(text); });
}

class InputMaker {
 public:
  InputMaker(const Model& model, const InputFlags& flags, const StepNeeds* steps)
      : model_(model),
        flags_(flags),
        steps_(steps),
        uses_(find_uses(model)),
        sizes_(model),
        requests_(model.inputs.size()) {
    const Strings names = names_of(model.inputs);
    expected_.resize(model.outputs.size());
    if (!flags.data.empty()) take_data_set(user_path(flags.data));
    std::set<size_t> given;
    for_each_flag("--input", flags.inputs, [&](const std::string& text) {
      const auto [index, source] = split_assignment(text, names, "input");
      if (!given.insert(index).second)
        print_warning(fmt::format("--input gives {} more than once; the last one holds", where(index)));
      take_input(index, source);
    });
    for (size_t i = 0; i < requests_.size(); ++i) check_given(i);
    for_each_flag("--shape", flags.shapes, [&](const std::string& text) {
      const auto [index, shape] = split_assignment(text, names, "input");
      sizes_.set_shape(index, parse_shape(shape));
    });
    for_each_flag("--dim", flags.dims, [&](const std::string& text) {
      const Strings dimensions = sizes_.dimension_names();
      const auto [index, size] = split_assignment(text, dimensions, "named dimension");
      sizes_.set_dimension(dimensions[index], parse_size(size));
    });
    for_each_flag("--range", flags.ranges, [&](const std::string& text) {
      const auto [index, range] = split_assignment(text, names, "input");
      if (!is_generated(index)) throw ModelError("input \"{}\" is given, so it is not generated", names[index]);
      if (requests_[index].range)
        print_warning(fmt::format("--range gives {} more than once; the last one holds", where(index)));
      requests_[index].range = parse_range(range, model.inputs[index].type.element);
    });
    for (size_t i = 0; i < requests_.size(); ++i) with_context([&] { return where(i); }, [&] { fit_open_axes(i); });
    for (const Request& request : requests_)
      if (request.audio) pass_sample_rate(request.audio->rate);
  }

  std::vector<Shapes> shape_guesses(const NamedSizes& further = {}) const {
    InputSizes sizes = sizes_;
    for (const auto& [name, size] : further) sizes.set_dimension(name, size);
    return sizes.guesses(uses_);
  }

  Feed make(const Shapes& shapes) const {
    Feed feed{.expected = expected_};
    for (size_t i = 0; i < requests_.size(); ++i) {
      const auto [value, source, recipe] =
          with_context([&] { return where(i); }, [&] { return make_input(i, shapes); });
      feed.inputs.push_back(value);
      feed.sources.push_back(source);
      feed.recipes.push_back(recipe);
    }
    return feed;
  }

  // What to set in place of the guesses. Empty if there were none.
  std::string advice(const Shapes& shapes) const {
    Strings flags = sizes_.flags_for_guesses(shapes);
    const auto generated =
        std::ranges::count_if(iota(std::ssize(requests_)), [&](int64_t i) { return is_generated(i); });
    for (size_t i = 0; i < requests_.size() && generated == 1; ++i)
      if (is_generated(i)) flags.push_back(fmt::format("--input {0}=... or --range {0}=LO:HI", model_.inputs[i].name));
    if (generated > 1) flags.emplace_back("--input NAME=... or --range NAME=LO:HI");
    return flags.empty() ? "" : fmt::format(". Inputs were generated; to change them, set {}", fmt::join(flags, ", "));
  }

 private:
  std::string where(size_t index) const { return fmt::format("input \"{}\"", model_.inputs[index].name); }

  bool is_generated(size_t index) const {
    const Request& request = requests_[index];
    return !request.value && !request.literal && !request.image && !request.audio;
  }

  void take_data_set(const fs::path& path) {
    const DataSet data = read_data_set(path, model_);
    expected_ = data.outputs;
    for (size_t i = 0; i < requests_.size(); ++i)
      if (data.inputs[i]) requests_[i] = {.value = data.inputs[i], .source = "from " + path.string()};
  }

  void take_input(size_t index, const std::string& text) {
    const Port& port = model_.inputs[index];
    const fs::path path = user_path(text);
    const std::string extension = lowercase(path.extension().string());
    Request& request = requests_[index] = {.source = "from " + text};
    std::error_code not_a_path;
    if (extension == ".pb") {
      request.value = read_proto_value(path, port.type);
    } else if (is_one_of(extension, {".png", ".jpg", ".jpeg"}) && port.type.element != DType::string) {
      request.image = read_image(path);
    } else if (extension == ".wav" && port.type.element != DType::string) {
      request.audio = read_audio(path);
      request.source += ", " + describe(*request.audio);
    } else if (extension == ".npz") {
      throw ModelError("an .npz names its own arrays: pass it with --data");
    } else if (extension == ".npy" || (!is_literal(text, port.type.element) && fs::exists(path, not_a_path))) {
      request.value = read_npy(path, port.type.element);
    } else if (is_literal(text, port.type.element)) {
      request = {.literal = text, .source = "= " + text};
    } else {
      throw ModelError("\"{}\" is neither a file nor a value of type {}", text, port.type.element);
    }
  }

  void check_given(size_t index) {
    const std::optional<Value>& value = requests_[index].value;
    if (!value) return;
    check_type(model_.inputs[index], *value);
    if (value->is_tensor())
      sizes_.set_shape(index, value->tensor().shape());
    else
      sizes_.leave_out(index);
  }

  void pass_sample_rate(int rate) {
    const size_t index = std::ranges::find_if(model_.inputs, is_sample_rate) - model_.inputs.begin();
    if (index == requests_.size()) {
      if (rate != kUsualSampleRate)
        print_warning(fmt::format("the sound has {} Hz, and is not resampled; most speech models expect {}", rate,
                                  kUsualSampleRate));
    } else if (is_generated(index) && !requests_[index].range) {
      requests_[index] = {.literal = std::to_string(rate), .source = fmt::format("= {}, the sound's rate", rate)};
    }
  }

  // A literal, an image or a sound has a size of its own, which serves wherever nothing else has set one.
  void fit_open_axes(size_t index) {
    const Request& request = requests_[index];
    if (!sizes_.is_open(index)) return;
    const std::optional<std::vector<Dimension>> axes = sizes_.settled_axes(index);
    if (request.image)
      sizes_.set_shape(index, natural_shape(*request.image, axes.value_or(std::vector<Dimension>(4)), flags_.image));
    if (request.audio) sizes_.set_shape(index, natural_shape(*request.audio, axes.value_or(std::vector<Dimension>(2))));
    if (!request.literal) return;
    if (const std::optional<Shape> shape = literal_shape(*request.literal, model_.inputs[index].type.element, axes)) {
      sizes_.set_shape(index, *shape);
    } else if (steps_ && index == steps_->layout.sequence && axes) {
      Shape one_token;  // Such as the one that starts a text.
      for (const Dimension& axis : *axes) one_token.push_back(axis.size.value_or(1));
      sizes_.set_shape(index, one_token);
    }
  }

  struct Made {
    Value value;
    std::string source;
    std::optional<Recipe> recipe;
  };

  // With `shapes` as guessed for a single run.
  Shape shape_for_steps(size_t index, const Shapes& shapes) const {
    Shape shape = shapes[index];
    const std::optional<std::vector<Dimension>> axes = sizes_.settled_axes(index);
    if (!steps_ || !sizes_.is_open(index) || !axes || axes->empty()) return shape;
    if (const auto frame = steps_->frames.find(index); frame != steps_->frames.end() && !axes->back().size)
      shape.back() = checked_multiply(frame->second, steps_->steps);

    const Carry* carry = steps_->layout.carry_into(index);
    if (!carry || !carry->length_axis) return shape;
    const Dimension& length = (*axes)[*carry->length_axis];
    if (length.size || has_word(length.name, {"encoder"})) return shape;
    int64_t prompt = 1;
    if (const std::optional<size_t> tokens = steps_->layout.sequence)
      for (size_t axis = 1; axis < shapes[*tokens].size(); ++axis)
        if (axis + (is_integer(model_.inputs[*tokens].type.element) ? 1 : 2) == shapes[*tokens].size())
          prompt = shapes[*tokens][axis];
    shape[*carry->length_axis] =
        carry->kind == Carry::Kind::fixed ? steps_->capacity.value_or(prompt + steps_->steps) : 0;
    return shape;
  }

  std::optional<Made> make_state(size_t index, const Shapes& shapes) const {
    if (!steps_ || requests_[index].range) return std::nullopt;
    if (steps_->layout.counter_at(index)) return Made{.source = "follows the tokens (--input)"};
    const Carry* carry = steps_->layout.carry_into(index);
    const Port& port = model_.inputs[index];
    if (!carry || index == steps_->layout.sequence) return std::nullopt;
    const Value zeros =
        port.type.sequence ? Value::sequence_of({}) : Value(Tensor(port.type.element, shape_for_steps(index, shapes)));
    return Made{zeros, "starts empty, or as zeros (--input, --range)"};
  }

  Made make_input(size_t index, const Shapes& shapes) const {
    const Request& request = requests_[index];
    if (request.value) return {*request.value, request.source};
    const Port& port = model_.inputs[index];
    const auto as_value = [&](const Tensor& tensor) {
      return port.type.sequence ? Value::sequence_of({tensor, tensor}) : Value(tensor);
    };
    const DType type = port.type.element;
    if (request.literal) return {as_value(parse_literal(*request.literal, type, shapes[index])), request.source};
    if (request.image)
      return {as_value(image_as_input(*request.image, type, shapes[index], flags_.image)), request.source};
    if (request.audio) return {as_value(audio_as_input(*request.audio, type, shapes[index])), request.source};
    if (const std::optional<Made> state = make_state(index, shapes)) return *state;
    const Recipe recipe = request.range ? Recipe::uniform(*request.range) : guess_recipe(model_, uses_, shapes, index);
    const std::string source = fmt::format("generated: {} (--input, --range{}{})", describe(recipe, type),
                                           recipe.is_random() ? ", --seed" : "", sizes_.flags_for(index));
    return {as_value(generate(recipe, type, shape_for_steps(index, shapes), flags_.seed, index)), source, recipe};
  }

  const Model& model_;
  const InputFlags& flags_;
  const StepNeeds* steps_;
  std::vector<Uses> uses_;
  InputSizes sizes_;
  std::vector<Request> requests_;
  GivenValues expected_;
};

}  // namespace

Feed feed_model(const Model& model, const InputFlags& flags, const std::function<void(const Values&)>& run,
                const StepNeeds* steps) {
  const InputMaker maker(model, flags, steps);
  std::string first_error;
  for (const Shapes& shapes : maker.shape_guesses()) {
    Feed feed = maker.make(shapes);
    try {
      run(feed.inputs);
      return feed;
    } catch (const ModelError& error) {
      if (first_error.empty()) first_error = error.what() + maker.advice(shapes);
    }
  }
  throw ModelError("{}", first_error);
}

ShapeGuesser shape_guesser(const Model& model, const InputFlags& flags) {
  return [maker = std::make_shared<InputMaker>(model, flags, nullptr)](const NamedSizes& sizes) {
    return maker->shape_guesses(sizes).front();
  };
}

}  // namespace ortx::cli
