#include "session/state_layout.h"

#include <algorithm>

#include "engine/support/parse.h"
#include "session/input_uses.h"

namespace ortx {
namespace {

constexpr std::string_view kGqa = "GroupQueryAttention";
// Its inputs.
constexpr size_t kPastKey = 3;
constexpr size_t kPastValue = 4;
constexpr size_t kLastPositions = 5;
constexpr size_t kTotalLength = 6;
constexpr size_t kScoreBias = 10;

bool plays(const Uses& uses, std::string_view op, size_t position) {
  return std::ranges::any_of(uses, [&](const Use& use) { return use.is(op, position); });
}

bool has_value(const ValueIds& ids, size_t index) { return index < ids.size() && ids[index] != kNoValue; }

size_t index_of(const std::vector<Port>& ports, const std::string& name, std::string_view kind) {
  const auto found = std::ranges::find(ports, name, &Port::name);
  if (found == ports.end()) throw ModelError("the model has no {} named \"{}\"", kind, name);
  return found - ports.begin();
}

// What present.0.key and past_key_values.0.key have in common. Empty if the name lacks the word.
std::optional<std::string> cache_name(const std::string& port, std::string_view word) {
  std::string name = lowercase(port);
  std::ranges::replace(name, '.', '_');
  const size_t at = name.find(word);
  if (at == std::string::npos) return std::nullopt;
  name.erase(at, word.size());
  for (const std::string_view filler : {"_key_values", "_key_value"})
    if (name.compare(at, filler.size(), filler) == 0) return name.erase(at, filler.size());
  return name;
}

// By its name, or else where attention has it: before the head.
std::optional<size_t> find_length_axis(const Port& cache, const Uses& uses) {
  if (!cache.shape || cache.shape->size() < 2) return std::nullopt;
  const std::vector<Dimension>& axes = *cache.shape;
  const auto rank = std::ssize(axes);
  for (const Use& use : uses)
    if (const int64_t axis = use.attribute("axis", -2);
        use.same_axes && axis >= -rank && axis < rank && (use.is("TensorScatter", 0) || use.op() == "Concat"))
      return normalize_axis(axis, rank);
  for (size_t axis = 0; axis < axes.size(); ++axis)
    if (has_word(axes[axis].name, {"past", "seq", "sequence", "length", "len"})) return axis;
  const bool is_attended = std::ranges::any_of(uses, [](const Use& use) { return use.op().ends_with("Attention"); });
  // In [layers, batch, width], as an RNN has it, that place is the batch's.
  return (rank > 2 && is_attended) || (rank > 3 && !axes[rank - 2].size) ? std::optional<size_t>(rank - 2)
                                                                         : std::nullopt;
}

bool writes_within(const Use& use) {
  constexpr size_t kPastLength = 8;
  if (use.op().ends_with("MultiHeadAttention") && has_value(use.node->inputs, kPastLength)) return true;
  return use.is("TensorScatter", 0) || use.is("ScatterND", 0) || use.is("ScatterElements", 0) ||
         use.attribute("past_present_share_buffer", 0) != 0;
}

void classify(Carry& carry, const Port& input, const Uses& uses) {
  const bool is_written_within = std::ranges::any_of(uses, writes_within);
  const bool is_cache = has_word(input.name, {"past"}) || plays(uses, "TensorScatter", 0) ||
                        std::ranges::any_of(uses, [](const Use& use) { return use.op().ends_with("Attention"); });
  const std::optional<size_t> axis = find_length_axis(input, uses);
  if (!input.type.is_tensor() || !axis) return;
  const bool is_open = !(*input.shape)[*axis].size;
  // A window of fixed size that slides, as in a streaming convolution, is no KV cache.
  const bool is_gqa = plays(uses, kGqa, kPastKey) || plays(uses, kGqa, kPastValue);
  if (!is_open && !is_written_within && !is_gqa) return;
  const bool is_appended_to =
      std::ranges::any_of(uses, [](const Use& use) { return use.same_axes && use.op() == "Concat"; });
  if (!is_cache && !is_written_within && !is_appended_to) return;

  carry.kind = is_open && !is_written_within ? Carry::Kind::growing : Carry::Kind::fixed;
  carry.length_axis = axis;
  for (const Use& use : uses)
    if (use.same_axes && use.head_size) carry.head_size = use.head_size;
}

// Proves that room to spare in the caches changes no result.
class RoomProof {
 public:
  explicit RoomProof(const Graph& graph) : graph_(graph), readers_(graph.values.size()) {
    for (const Node& node : graph.nodes)
      for (size_t i = 0; i < node.inputs.size(); ++i)
        if (node.inputs[i] != kNoValue) readers_[node.inputs[i]].emplace_back(&node, i);
  }

  // One GroupQueryAttention turns the input into the output, and only others like it see either.
  bool holds_for(const Carry& carry) const {
    const ValueId past = graph_.inputs[carry.input];
    const ValueId present = graph_.outputs[carry.output];
    const auto is_cache = [](const Node& node, size_t i) {
      return takes_room(node) && (i == kPastKey || i == kPastValue);
    };
    if (!all_readers(past, is_cache) || !all_readers(present, is_cache) || readers_[past].size() != 1) return false;
    const auto [node, position] = readers_[past].front();
    const size_t output = position - kPastKey + 1;
    return has_value(node->outputs, output) && node->outputs[output] == present;
  }

  // The value only becomes GroupQueryAttention's total length.
  bool is_only_total(ValueId id) const {
    return !is_output(id) && all_readers(id, [&](const Node& node, size_t i) {
      if (takes_room(node)) return i == kTotalLength;
      return i == 0 && is_one_of(name_of(node), {"Gather", "Slice", "Cast", "Squeeze", "Unsqueeze", "Reshape"}) &&
             is_only_total(node.outputs[0]);
    });
  }

  // Zeros at the end of the mask change no sum, and its size only becomes that length.
  bool can_pad(ValueId mask) const {
    return !is_output(mask) && all_readers(mask, [&](const Node& node, size_t i) {
      const std::string_view op = name_of(node);
      if (op == "Shape") return is_only_total(node.outputs[0]);
      return op == "Cast" ? can_pad(node.outputs[0]) : op == "ReduceSum" && i == 0 && sums_rows(node);
    });
  }

 private:
  static std::string_view name_of(const Node& node) { return node.origins.front()->op; }
  static bool takes_room(const Node& node) {
    return name_of(node) == kGqa && !has_value(node.inputs, kScoreBias) && !has_value(node.outputs, 3);
  }

  bool is_output(ValueId id) const { return std::ranges::count(graph_.outputs, id) > 0; }

  bool sums_rows(const Node& sum) const {
    const auto has_last = [](const Ints& axes) {
      return std::ranges::count(axes, 1) + std::ranges::count(axes, -1) > 0;
    };
    const auto attribute = [](const Node& node, std::string_view name) {
      const std::vector<Attribute>& all = node.origins.front()->attributes;
      const auto found = std::ranges::find(all, name, &Attribute::name);
      return found == all.end() ? nullptr : &found->value;
    };
    if (const auto* axes = std::get_if<Ints>(attribute(sum, "axes"))) return has_last(*axes);
    if (!has_value(sum.inputs, 1)) return integer_attribute(sum, "noop_with_empty_axes", 0) == 0;
    if (graph_.is_constant(sum.inputs[1])) return has_last(graph_.tensor(sum.inputs[1]).to<int64_t>());
    return std::ranges::any_of(graph_.nodes, [&](const Node& node) {
      return name_of(node) == "Constant" && node.outputs[0] == sum.inputs[1] &&
             has_last(node.op->evaluate({}, graph_.types(node.outputs))[0].to<int64_t>());
    });
  }

  template <class Test>
  bool all_readers(ValueId id, const Test& test) const {
    return id != kNoValue &&
           std::ranges::all_of(readers_[id], [&](const auto& at) { return test(*at.first, at.second); });
  }

  const Graph& graph_;
  std::vector<std::vector<std::pair<const Node*, size_t>>> readers_;
};

void find_room(const Model& model, StateLayout& layout) {
  const Graph& graph = *model.graph;
  const RoomProof proof(graph);
  for (Carry& carry : layout.carries)
    if (carry.kind == Carry::Kind::growing && carry.length_axis == 2 && proof.holds_for(carry))
      carry.kind = Carry::Kind::roomy;

  // A cache that grows would grow to the padded length.
  if (std::ranges::count(layout.carries, Carry::Kind::growing, &Carry::kind) > 0 ||
      std::ranges::count(layout.carries, Carry::Kind::roomy, &Carry::kind) == 0)
    return;
  for (const auto& [input, kind] : layout.counters) {
    const auto& axes = model.inputs[input].shape;
    if (kind == Counter::Kind::mask ? axes && axes->size() == 2 && proof.can_pad(graph.inputs[input])
                                    : kind == Counter::Kind::total_length && proof.is_only_total(graph.inputs[input]))
      layout.paddable = input;
  }
}

std::optional<Counter::Kind> counter_kind(const Port& input, const Uses& uses) {
  using enum Counter::Kind;
  const std::string& name = input.name;
  if (!input.type.is_tensor() || has_word(name, {"encoder", "cross", "pixel", "image"})) return std::nullopt;
  if (input.type.element == DType::boolean && has_word(name, {"cache"})) return cache_branch;
  if (has_word(name, {"mask"}) && (!input.shape || input.shape->size() >= 2)) return mask;
  if (!is_integer(input.type.element)) return std::nullopt;

  const bool is_length = has_word(name, {"len", "lens", "length", "lengths", "seqlen"});
  const bool is_position = has_word(name, {"position", "positions", "pos"});
  if (plays(uses, kGqa, kLastPositions)) return last_position;
  if (plays(uses, kGqa, kTotalLength) || (is_length && has_word(name, {"total", "nonpad"}))) return total_length;
  if (std::ranges::any_of(
          uses, [](const Use& use) { return use.is("Attention", 6) && use.node->origins[0]->domain.empty(); }))
    return total_length;
  if (is_position && !has_word(name, {"start", "write"})) return positions;
  if (is_position || plays(uses, "TensorScatter", 2) || (is_length && has_word(name, {"past"}))) return past_length;
  return std::nullopt;
}

// The rows of the table of embeddings that the input indexes.
std::optional<int64_t> vocabulary_of(const Uses& uses) {
  for (const Use& use : uses)
    if ((use.is("Gather", 1) || use.is("GatherBlockQuantized", 1)) && use.constants.has(0) &&
        use.constants[0].rank() == 2)
      return use.constants.shape(0)[0];
  return std::nullopt;
}

void find_decoder(const Model& model, const std::vector<Uses>& uses, StateLayout& layout) {
  const bool has_own_mask = std::ranges::count(model.inputs, "decoder_attention_mask", &Port::name) > 0;
  std::optional<size_t> tokens;
  std::optional<size_t> embeddings;
  for (size_t i = 0; i < model.inputs.size(); ++i) {
    const Port& input = model.inputs[i];
    const Carry* carry = layout.carry_into(i);
    if (!input.type.is_tensor() || (has_own_mask && input.name == "attention_mask")) continue;
    if (const auto kind = counter_kind(input, uses[i])) {
      if (!carry) layout.counters.push_back({i, *kind});
    } else if (is_integer(input.type.element)) {
      if (input.name.ends_with("input_ids") || (!tokens && vocabulary_of(uses[i]))) tokens = i;
    } else if (!embeddings && !carry && input.shape && input.shape->size() > 2 && !has_word(input.name, {"encoder"})) {
      embeddings = i;
    }
  }
  layout.sequence = tokens ? tokens : layout.has_caches() ? embeddings : std::nullopt;
  if (!layout.sequence) layout.counters.clear();
  if (!tokens || layout.carry_into(*tokens)) return;

  const std::optional<int64_t> vocabulary = vocabulary_of(uses[*tokens]);
  for (size_t i = 0; i < model.outputs.size() && !layout.logits; ++i) {
    const Port& output = model.outputs[i];
    const bool fits = vocabulary && output.shape && !output.shape->empty() && output.shape->back().size == vocabulary;
    if (output.type.is_tensor() && is_float(output.type.element) && !layout.carry_from(i) &&
        (fits || has_word(output.name, {"logits"})))
      layout.logits = i;
  }
}

}  // namespace

const Carry* StateLayout::carry_from(size_t output) const {
  const auto found = std::ranges::find(carries, output, &Carry::output);
  return found == carries.end() ? nullptr : &*found;
}

const Carry* StateLayout::carry_into(size_t input) const {
  const auto found = std::ranges::find(carries, input, &Carry::input);
  return found == carries.end() ? nullptr : &*found;
}

const Counter* StateLayout::counter_at(size_t input) const {
  const auto found = std::ranges::find(counters, input, &Counter::input);
  return found == counters.end() ? nullptr : &*found;
}

bool StateLayout::has_caches() const {
  return std::ranges::any_of(carries, [](const Carry& carry) { return carry.kind != Carry::Kind::plain; });
}

std::vector<Carry> pair_caches(const Model& model) {
  std::map<std::string, size_t> pasts;
  for (size_t i = 0; i < model.inputs.size(); ++i)
    if (const auto name = cache_name(model.inputs[i].name, "past")) pasts.emplace(*name, i);

  std::vector<Carry> pairs;
  for (size_t i = 0; i < model.outputs.size(); ++i) {
    const std::optional<std::string> name = cache_name(model.outputs[i].name, "present");
    const auto past = name ? pasts.find(*name) : pasts.end();
    if (past != pasts.end() && model.outputs[i].type == model.inputs[past->second].type)
      pairs.push_back({i, past->second});
  }
  return pairs;
}

StateLayout find_state(const Model& model, const NamedCarries& named) {
  StateLayout layout;
  for (const auto& [from, to] : named) {
    const Carry carry{index_of(model.outputs, from, "output"), index_of(model.inputs, to, "input")};
    const Type given = model.outputs[carry.output].type;
    const Type taken = model.inputs[carry.input].type;
    if (given.element != taken.element || given.sequence != taken.sequence)
      throw ModelError("output \"{}\" is {}, so it cannot be carried into input \"{}\", which is {}", from, given, to,
                       taken);
    if (layout.carry_into(carry.input)) throw ModelError("more than one output is carried into input \"{}\"", to);
    layout.carries.push_back(carry);
  }

  for (const Carry& carry : pair_caches(model))
    if (!layout.carry_into(carry.input)) layout.carries.push_back(carry);
  if (layout.carries.empty()) return layout;

  const std::vector<Uses> uses = find_uses(model);
  for (Carry& carry : layout.carries) classify(carry, model.inputs[carry.input], uses[carry.input]);
  find_decoder(model, uses, layout);
  find_room(model, layout);
  return layout;
}

}  // namespace ortx
