// ONNX Runtime's Attention, which also projects its input, and MultiHeadAttention.
#include <array>
#include <cfloat>
#include <cmath>

#include "registry/ops/helpers/heads.h"
#include "registry/ops/helpers/operands.h"
#include "registry/ops/onnx/rotary.h"

namespace ortx {
namespace {

using Heads = std::array<ValueId, 3>;  // Query, key and value.

// Which keys count, as booleans that broadcast to `scores`. Nothing if all do.
ValueId kept_keys(Decomposer& graph, ValueId mask, const Shape& scores) {
  if (mask == kNoValue) return mask;
  const Shape shape = graph.shape(mask);
  const Size batch = scores[0];
  const Size queries = scores[2];
  const Size keys = scores[3];
  const auto positive = [&](ValueId x, const Shape& to) {
    return with_scalar(graph, "Greater", graph.reshape(x, to), 0);
  };
  if (shape == Shape{batch, keys}) return positive(mask, {batch, 1, 1, keys});
  if (shape == Shape{batch, 1} || shape == Shape{1, 1}) return kNoValue;  // The same for all keys, so of no effect.
  if (shape == Shape{batch, queries, keys}) return positive(mask, {batch, 1, queries, keys});
  if (shape.size() == 4 && shape == Shape{batch, 1, shape[3], shape[3]} && shape[3] >= keys && keys >= queries)
    return positive(graph.slice(graph.slice(mask, 2, keys - queries, keys), 3, 0, keys), {batch, 1, queries, keys});
  if (shape != Shape{batch} && shape != Shape{2 * batch} && shape != Shape{3 * batch + 2})
    throw ModelError("the mask has shape {}, which is no form of mask for scores of {}", describe(shape),
                     describe(scores));
  // Where each sequence ends, and perhaps then where each starts.
  const auto bound = [&](Size first) {
    return graph.reshape(graph.slice(mask, 0, first, first + batch), {batch, 1, 1, 1});
  };
  const ValueId positions = graph.cast(counting(graph, {keys}), graph.type(mask));
  const ValueId before_end = graph.add("Less", {positions, bound(0)});
  if (shape != Shape{2 * batch}) return before_end;
  return graph.add("And", {before_end, graph.add("GreaterOrEqual", {positions, bound(batch)})});
}

// The keys or values of earlier tokens. A shared buffer has room for later ones too.
struct Cache {
  ValueId buffer = kNoValue;
  Size used = 0;
  bool is_shared = false;

  static Cache of(Decomposer& graph, ValueId buffer, ValueId fresh, std::optional<Size> shared_length) {
    if (buffer == kNoValue) return {};
    const Shape shape = graph.shape(buffer);
    const Shape added = graph.shape(fresh);
    if (shape.size() != 4 || shape != Shape{added[0], added[1], shape[2], added[3]})
      throw ModelError("a past state has shape {}, which does not continue with {}", describe(shape), describe(added));
    if (shared_length && (*shared_length < 0 || *shared_length > shape[2] - added[2]))
      throw ModelError("past_sequence_length is {}, but must be from 0 to {}", *shared_length, shape[2] - added[2]);
    return {buffer, shared_length.value_or(shape[2]), shared_length.has_value()};
  }
  // Extends `heads` back to the first token, and returns the present state.
  ValueId extend(Decomposer& graph, ValueId& heads) const {
    if (buffer == kNoValue) return heads;
    if (!is_shared) return heads = graph.add("Concat", {buffer, heads}, {{"axis", 2}});
    const Shape added = graph.shape(heads);
    const ValueId starts = graph.add("Expand", {graph.ints({used}), graph.ints({added[0]})});
    const ValueId present = graph.add("TensorScatter", {buffer, heads, starts}, {{"axis", 2}});
    heads = graph.slice(present, 2, 0, used + added[2]);
    return present;
  }
};

struct Attended {
  ValueId output;
  ValueId present_key;
  ValueId present_value;
  ValueId scores;
};

struct AttentionCore {
  int64_t heads;
  bool unidirectional;
  double scale;
  double masked_score;

  static AttentionCore bind(Attributes& attributes) {
    return {require_at_least(1, attributes.require<int64_t>("num_heads"), "num_heads"),
            attributes.flag("unidirectional"), attributes.get<double>("scale", 0),
            attributes.get<double>("mask_filter_value", -10000)};
  }

  Attended attend(Decomposer& graph, Heads fresh, ValueId past_key, ValueId past_value,
                  std::optional<Size> shared_length, ValueId mask, size_t bias_input, bool wants_scores) const {
    auto& [query, key, value] = fresh;
    const Cache keys = Cache::of(graph, past_key, key, shared_length);
    const Cache values = Cache::of(graph, past_value, value, shared_length);
    Attended result{.present_key = keys.extend(graph, key), .present_value = values.extend(graph, value)};
    Shape scores = graph.shape(query);
    scores[3] = graph.shape(key)[2];

    ScaledAttention attention{.scale = attention_scale(graph, scale, query)};
    if (unidirectional && scores[2] > 1) attention.make_causal(keys.used, scores[2], scores[3]);
    const auto score = [&](double number) { return graph.scalar(DType::f32, number); };
    ValueId bias = kept_keys(graph, mask, scores);
    if (bias != kNoValue) bias = graph.add("Where", {bias, score(0), score(masked_score)});
    // Later keys get the lowest finite score, so a query whose own keys are all masked as low sees them too.
    if (attention.causal && (wants_scores || (bias != kNoValue && masked_score <= -FLT_MAX))) {
      const ValueId last_seen = graph.add("Add", {counting(graph, {scores[2], 1}), graph.ints({keys.used})});
      const ValueId later = graph.add("Greater", {counting(graph, {scores[3]}), last_seen});
      bias = graph.add("Where", {later, score(-FLT_MAX), bias == kNoValue ? score(0) : bias});
      attention.causal = false;
    }
    const ValueId extra = attention_bias(graph, bias_input, scores);
    bias = bias == kNoValue ? extra : with_optional(graph, "Add", bias, extra);
    result.output = merge_heads(graph, graph.add(make_op(attention), {query, key, value, bias}));
    result.scores = wants_scores ? attention_scores(graph, attention, query, key, bias) : kNoValue;
    return result;
  }
};

struct ProjectedAttention {
  static constexpr std::string_view kName = "Attention";
  enum Input : uint8_t { kInput, kWeights, kBias, kMask, kPast, kScoreBias, kPastLength };
  AttentionCore core;
  Ints widths;  // Of the query, key and value. By default equal.
  bool shares_buffer;
  std::optional<RotaryEmbedding> rotary;

  static ProjectedAttention bind(Attributes& attributes, int) {
    const RotaryEmbedding rotary{.rotated = attributes.get<int64_t>("rotary_embedding_dim", 0)};
    return {AttentionCore::bind(attributes), attributes.get<Ints>("qkv_hidden_sizes", {}),
            attributes.flag("past_present_share_buffer"),
            attributes.flag("do_rotary") ? std::optional(rotary) : std::nullopt};
  }
  Traits traits() const { return {.shape_inputs = {kPastLength}}; }
  Types types(const Types& inputs) const {
    const DTypeSet real = leading_float(inputs);
    check_types(inputs, {real, real, real, {DType::i32}, real, real, {DType::i32}});
    return {inputs[0], inputs[0]};
  }

  Heads project(Decomposer& graph) const {
    const Inputs& inputs = graph.inputs();
    const Shape x = require_shape(inputs, kInput, "input", Shape(3, kAnySize));
    const int64_t total = require_shape(inputs, kWeights, "weights", {x[2], kAnySize})[1];
    check_optional_shape(inputs, kBias, "bias", {total});
    const Ints sizes = widths.empty() ? Ints(3, divide_evenly(total, 3, "the width of the weights")) : widths;
    if (sizes.size() != 3 || sizes[0] != sizes[1] || sizes[0] < 1 || sizes[0] > total / 2 ||
        sizes[2] != total - 2 * sizes[0])
      throw ModelError("qkv_hidden_sizes is {}, but must be three sizes, the first two equal, that add up to {}",
                       describe(sizes), total);
    const ValueId all = with_optional(graph, "Add", graph.add("MatMul", {graph.input(kInput), graph.input(kWeights)}),
                                      graph.input(kBias));
    const auto part = [&](int64_t i) {
      return split_heads(graph, graph.slice(all, 2, i * sizes[0], i * sizes[0] + sizes[i]), core.heads);
    };
    return {part(0), part(1), part(2)};
  }
  // GPT-NeoX's rotation of the queries and keys, whose first token has the position `first`.
  Heads rotated(Decomposer& graph, Heads heads, Size first) const {
    if (!rotary) return heads;
    constexpr double kBase = 10000;
    const RotaryEmbedding::Sizes sizes = rotary->sizes(graph.shape(heads[0]));
    Doubles frequencies(sizes.pairs);
    for (size_t i = 0; i < frequencies.size(); ++i)
      frequencies[i] = std::pow(kBase, -static_cast<double>(i) / static_cast<double>(frequencies.size()));
    const ValueId positions = graph.add("Add", {counting(graph, {1, sizes.sequence, 1}), graph.ints({first})});
    const ValueId angles =
        with_optional(graph, "Mul", graph.constant(Tensor::of(DType::f64, {sizes.pairs}, frequencies)), positions);
    const auto table = [&](std::string_view op) { return graph.cast(graph.add(op, {angles}), graph.type(heads[0])); };
    for (const size_t i : {0, 1}) heads[i] = graph.add(make_op(*rotary), {heads[i], table("Cos"), table("Sin")});
    return heads;
  }
  ValueIds decompose(Decomposer& graph) const {
    const Inputs& inputs = graph.inputs();
    check_optional_shape(inputs, kPast, "past", {2, kAnySize, kAnySize, kAnySize, kAnySize});
    const auto past = [&](int64_t i) {
      if (!inputs.has(kPast)) return kNoValue;
      return graph.add("Squeeze", {graph.slice(graph.input(kPast), 0, i, i + 1), graph.ints({0})});
    };
    const auto length = shares_buffer ? std::optional(size_item(inputs[kPastLength])) : std::nullopt;
    const Size first = length.value_or(inputs.has(kPast) ? inputs.shape(kPast)[3] : Size(0));
    const Attended y = core.attend(graph, rotated(graph, project(graph), first), past(0), past(1), length,
                                   graph.input(kMask), kScoreBias, false);
    if (!graph.wants_output(1)) return {y.output};
    const auto layer = [&](ValueId x) { return graph.add("Unsqueeze", {x, graph.ints({0})}); };
    return {y.output, graph.add("Concat", {layer(y.present_key), layer(y.present_value)}, {{"axis", 0}})};
  }
};

struct MultiHeadAttention {
  static constexpr std::string_view kName = "MultiHeadAttention";
  enum Input : uint8_t { kQuery, kKey, kValue, kBias, kMask, kScoreBias, kPastKey, kPastValue, kPastLength, kBeams };
  AttentionCore core;

  static MultiHeadAttention bind(Attributes& attributes, int) { return {AttentionCore::bind(attributes)}; }
  Traits traits() const { return {.shape_inputs = {kPastLength}}; }
  Types types(const Types& inputs) const {
    const DTypeSet real = leading_float(inputs);
    const DTypeSet index{DType::i32};
    check_types(inputs, {real, real, real, real, index, real, real, real, index, index});
    if (inputs.size() > kBeams && inputs[kBeams] != Type{})
      throw UnsupportedError("cache_indirection is not implemented");
    return Types(4, inputs[0]);
  }

  // One of the `count` parts of a packed input, [batch, tokens, heads, count, width].
  ValueId unpacked(Decomposer& graph, Input input, int64_t part, int64_t count) const {
    const Shape shape =
        require_shape(graph.inputs(), input, "a packed input", {kAnySize, kAnySize, core.heads, count, kAnySize});
    return graph.transpose(graph.add("Squeeze", {graph.slice(graph.input(input), 3, part, part + 1), graph.ints({3})}),
                           {0, 2, 1, 3});
  }
  ValueId separate(Decomposer& graph, Input input, std::string_view name) const {
    require_shape(graph.inputs(), input, name, Shape(3, kAnySize));
    return split_heads(graph, graph.input(input), core.heads);
  }
  Heads unbiased_heads(Decomposer& graph) const {
    const Inputs& inputs = graph.inputs();
    if (!inputs.has(kKey))
      return {unpacked(graph, kQuery, 0, 3), unpacked(graph, kQuery, 1, 3), unpacked(graph, kQuery, 2, 3)};
    const ValueId query = separate(graph, kQuery, "query");
    if (!inputs.has(kValue)) return {query, unpacked(graph, kKey, 0, 2), unpacked(graph, kKey, 1, 2)};
    if (inputs[kKey].rank() != 4) return {query, separate(graph, kKey, "key"), separate(graph, kValue, "value")};
    for (const Input input : {kKey, kValue})
      require_shape(inputs, input, "the key or value", {kAnySize, core.heads, kAnySize, kAnySize});
    return {query, graph.input(kKey), graph.input(kValue)};
  }
  Heads biased_heads(Decomposer& graph) const {
    const Inputs& inputs = graph.inputs();
    Heads heads = unbiased_heads(graph);
    if (!inputs.has(kBias)) return heads;
    Ints bounds{0};
    for (const ValueId part : heads)
      bounds.push_back(checked_add(bounds.back(), checked_multiply(core.heads, graph.shape(part)[3])));
    require_shape(inputs, kBias, "bias", {bounds.back()});
    // Keys and values that come as heads are an earlier step's results, and have their bias already.
    const size_t count = inputs.has(kKey) && inputs[kKey].rank() == 4 ? 1 : 3;
    for (size_t i = 0; i < count; ++i) {
      const ValueId bias = graph.slice(graph.input(kBias), 0, bounds[i], bounds[i + 1]);
      heads[i] = graph.add("Add", {heads[i], graph.reshape(bias, {core.heads, 1, graph.shape(heads[i])[3]})});
    }
    return heads;
  }
  ValueIds decompose(Decomposer& graph) const {
    const Inputs& inputs = graph.inputs();
    const auto length = inputs.has(kPastLength) ? std::optional(size_item(inputs[kPastLength])) : std::nullopt;
    const Attended y = core.attend(graph, biased_heads(graph), graph.input(kPastKey), graph.input(kPastValue), length,
                                   graph.input(kMask), kScoreBias, graph.wants_output(3));
    return {y.output, y.present_key, y.present_value,
            graph.wants_output(3) ? graph.cast(y.scores, inputs[0].type()) : kNoValue};
  }
};

}  // namespace

ORTX_OP(ProjectedAttention, "Attention", {1}, kMicrosoftDomain);
ORTX_OP(MultiHeadAttention, "MultiHeadAttention", {1}, kMicrosoftDomain);

}  // namespace ortx
