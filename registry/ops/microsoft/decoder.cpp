// ONNX Runtime's operators for decoders: GroupQueryAttention and RotaryEmbedding.
#include "registry/ops/microsoft/decoder.h"

#include <cmath>

#include "registry/ops/helpers/heads.h"
#include "registry/ops/helpers/operands.h"
#include "registry/ops/internal/rotate_heads.h"
#include "registry/ops/onnx/norm.h"
#include "registry/ops/onnx/rotary.h"

namespace ortx {
namespace {

// The positions of `count` tokens from each of `first`, which is [batch or 1, 1].
ValueId positions_from(Decomposer& graph, ValueId first, Size count) {
  return graph.add("Add", {first, counting(graph, {1, count})});
}

struct ContribRotaryEmbedding {
  static constexpr std::string_view kName = "RotaryEmbedding";
  RotaryEmbedding rotary;

  static ContribRotaryEmbedding bind(Attributes& attributes, int) {
    attributes.ignore("is_packed_batching");  // Only lets the sequence be longer than the tables, as ortx always does.
    attributes.ignore("scale");               // ONNX Runtime's kernels never use it.
    return {RotaryEmbedding::bind(attributes, 23)};
  }
  Types types(const Types& inputs) const {
    const DTypeSet real = leading_float(inputs);
    check_types(inputs, {real, {DType::i64}, real, real});
    return {inputs[0]};
  }
  ValueIds decompose(Decomposer& graph) const {
    const Inputs& inputs = graph.inputs();
    const Shape& x = inputs.shape(0);
    const Shape table = require_shape(inputs, 2, "cos_cache", {kAnySize, kAnySize});
    require_shape(inputs, 3, "sin_cache", table);
    RotaryEmbedding op = rotary;
    if (x.size() == 3 && op.heads == 0)
      op.heads = divide_evenly(x[2], checked_multiply(2, table[1]), "the hidden size");
    const RotaryEmbedding::Sizes sizes = op.sizes(x);
    const ValueId positions = inputs[1].size() == 1
                                  ? positions_from(graph, graph.reshape(graph.input(1), {1, 1}), sizes.sequence)
                                  : graph.input(1);
    const auto angles = [&](size_t i) { return graph.slice(graph.input(i), 1, 0, sizes.pairs); };
    return {graph.add(make_op(op), {graph.input(0), angles(2), angles(3), positions})};
  }
};

// The steps of its decomposition.
struct DecomposedAttention : GroupQueryAttention {
  std::array<ValueId, 3> fresh_heads(Decomposer& graph) const {
    const Inputs& inputs = graph.inputs();
    const Shape x = require_shape(inputs, kQuery, "query", Shape(3, kAnySize));
    if (!inputs.has(kKey) && !inputs.has(kValue)) {
      const int64_t count = checked_add(heads, checked_multiply(2, kv_heads));
      const ValueId all = split_heads(graph, graph.input(kQuery), count);
      return {graph.slice(all, 1, 0, heads), graph.slice(all, 1, heads, count - kv_heads),
              graph.slice(all, 1, count - kv_heads, count)};
    }
    const Shape shape{x[0], shares_cache(inputs) ? Size(0) : x[1],
                      kv_heads * divide_evenly(x[2], heads, "the hidden size")};
    require_shape(inputs, kKey, "key", shape);
    require_shape(inputs, kValue, "value", shape);
    return {split_heads(graph, graph.input(kQuery), heads), split_heads(graph, graph.input(kKey), kv_heads),
            split_heads(graph, graph.input(kValue), kv_heads)};
  }

  // One number for each sequence, as int64 [batch, 1].
  static ValueId per_sequence(Decomposer& graph, Input input, std::string_view name) {
    const Size batch = graph.inputs().shape(kQuery)[0];
    if (graph.inputs()[input].size() != batch)
      throw ModelError("{} is {}, but must have {} values", name, describe(graph.inputs()[input]), batch);
    return graph.reshape(graph.cast(graph.input(input), DType::i64), {batch, 1});
  }

  // Normalizes and rotates the queries and the keys, as far as the node asks for either.
  std::array<ValueId, 3> prepared(Decomposer& graph, std::array<ValueId, 3> fresh, ValueId positions) const {
    const Inputs& inputs = graph.inputs();
    const bool shares = shares_cache(inputs);
    for (const Input norm : {kQueryNorm, kKeyNorm}) {
      ValueId& x = fresh[norm - kQueryNorm];
      if (shares && norm == kKeyNorm) break;
      check_optional_shape(inputs, norm, "a norm's weight", {graph.shape(x)[3]});
      if (inputs.has(norm))
        x = graph.add(make_op(Normalize{.epsilon = epsilons[norm - kQueryNorm], .centres = false}),
                      {x, graph.input(norm)});
    }
    if (!rotates) return fresh;

    const int64_t pairs = require_shape(inputs, kCosines, "cos_cache", {kAnySize, kAnySize})[1];
    const RotaryEmbedding rotary{.interleaved = interleaved, .rotated = checked_multiply(2, pairs)};
    const ValueId cosines = graph.input(kCosines);
    const ValueId sines = required_input(graph, kSines);
    if (shares) return {graph.add(make_op(rotary), {fresh[0], cosines, sines, positions}), fresh[1], fresh[2]};
    const ValueIds all =
        graph.add(make_op(RotateHeads{rotary}), {fresh[0], fresh[1], fresh[2], cosines, sines, positions}, 3);
    return {all[0], all[1], all[2]};
  }

  // The past up to `cached`, then the new tokens, then zeros.
  static ValueId present(Decomposer& graph, Input past, ValueId fresh, ValueId cached, Size total) {
    const Inputs& inputs = graph.inputs();
    Shape shape = graph.shape(fresh);
    check_optional_shape(inputs, past, "the past state", {shape[0], shape[1], kAnySize, shape[3]});
    const Size held = inputs.has(past) ? inputs.shape(past)[2] : Size(0);
    const Size capacity = larger(held, total);
    const auto padded = [&](ValueId x) {
      return graph.add("Pad", {x, graph.ints({0, capacity - graph.shape(x)[2]}), kNoValue, graph.ints({2})});
    };
    if (held == 0) return padded(fresh);
    const ValueId used =
        graph.add("Less", {counting(graph, {capacity, 1}), graph.reshape(cached, {shape[0], 1, 1, 1})});
    const ValueId earlier = graph.add("Where", {used, padded(graph.input(past)), graph.scalar(graph.type(fresh), 0)});
    if (shares_cache(inputs)) return earlier;
    return graph.add("TensorScatter", {earlier, fresh, graph.reshape(cached, {shape[0]})}, {{"axis", 2}});
  }

  // Which of `total` keys each query sees: [batch, 1, queries or 1, total].
  ValueId visible(Decomposer& graph, ValueId positions, ValueId lengths, Size total) const {
    const auto column = [&](ValueId x) { return graph.add("Unsqueeze", {x, graph.ints({1, 3})}); };
    const ValueId keys = counting(graph, {total});
    if (!causal) return graph.add("Less", {keys, column(lengths)});
    const ValueId age = graph.add("Sub", {column(positions), keys});
    ValueId earlier = with_scalar(graph, "GreaterOrEqual", age, 0);
    if (shares_cache(graph.inputs())) earlier = graph.add("And", {earlier, graph.add("Less", {keys, column(lengths)})});
    return window < 0 ? earlier : graph.add("And", {earlier, graph.add("Less", {age, graph.ints({window})})});
  }

  // The sink is one more key and value, both zero, whose score is all bias.
  void append_sink(Decomposer& graph, ValueId& key, ValueId& value, ValueId& bias, Shape shape) const {
    check_optional_shape(graph.inputs(), kSinks, "head_sink", {heads});
    for (ValueId* x : {&key, &value}) *x = graph.add("Pad", {*x, graph.ints({0, 1}), kNoValue, graph.ints({2})});
    const ValueId sinks = graph.inputs().has(kSinks)
                              ? graph.reshape(graph.cast(graph.input(kSinks), DType::f32), {heads, 1, 1})
                              : graph.scalar(DType::f32, 0);
    const ValueId spread = graph.add("Expand", {bias, graph.ints(shape)});
    shape[3] = 1;
    bias = graph.add("Concat", {spread, graph.add("Expand", {sinks, graph.ints(shape)})}, {{"axis", 3}});
  }

  // The output, and the scores if the node wants them.
  ValueIds attend(Decomposer& graph, ValueId query, ValueId key, ValueId value, ValueId seen) const {
    Shape shape = graph.shape(query);
    const Size total = shape[3] = graph.shape(key)[2];
    ScaledAttention attention{
        .scale = attention_scale(graph, scale, query), .softcap = softcap, .zero_masked_rows = true};
    const bool sinks = smooth || graph.inputs().has(kSinks);
    // The mask says so too, but this lets a kernel skip whole tiles.
    if (causal && !sinks && !graph.inputs().has(kQueryLengths))
      attention.make_causal(total - shape[2], shape[2], total);
    const ValueId extra = attention_bias(graph, kScoreBias, shape);
    const bool is_first_prompt = attention.causal && window < 0 && shape[2] == total && !shares_cache(graph.inputs());
    ValueId mask = is_first_prompt ? kNoValue : seen;
    if (sinks || extra != kNoValue || graph.wants_output(3))
      mask = graph.add("Where", {seen, extra == kNoValue ? graph.scalar(DType::f32, 0) : extra,
                                 graph.scalar(DType::f32, -HUGE_VAL)});
    if (sinks) append_sink(graph, key, value, mask, shape);
    const ValueId y = merge_heads(graph, graph.add(make_op(attention), {query, key, value, mask}));
    if (!graph.wants_output(3)) return {y, kNoValue};

    ValueId shown = attention_scores(graph, attention, query, key, mask);
    if (scores == Scores::after_softmax) shown = graph.add("Softmax", {shown});
    shown = graph.add("Where", {seen, graph.slice(shown, 3, 0, total), graph.scalar(DType::f32, 0)});
    return {y, graph.cast(shown, graph.type(query))};
  }

  ValueIds decompose(Decomposer& graph) const {
    const Inputs& inputs = graph.inputs();
    const std::array<ValueId, 3> fresh = fresh_heads(graph);
    const Size count = inputs.shape(kQuery)[1];
    const Size total = require_at_least(count, size_item(inputs[kTotalLength]), "total_sequence_length");
    // The new tokens may end in padding: in a first prompt, or where query_seqlens says so.
    const ValueId lengths = with_scalar(graph, "Add", per_sequence(graph, kLastPositions, "seqlens_k"), 1);
    const ValueId added =
        inputs.has(kQueryLengths) ? per_sequence(graph, kQueryLengths, "query_seqlens") : graph.ints({count});
    const ValueId cached = with_scalar(graph, "Max", graph.add("Sub", {lengths, added}), 0);
    const ValueId positions = positions_from(graph, cached, count);
    ValueId turns = inputs.has(kPositions) ? graph.input(kPositions) : positions;
    if (inputs.has(kPositions) && count == total &&
        !inputs.has(kQueryLengths))  // A first prompt counts from the first.
      turns = positions_from(graph, graph.reshape(graph.slice(graph.reshape(turns, {-1}), 0, 0, 1), {1, 1}), count);

    const bool shares = shares_cache(inputs);
    if (shares)
      require_at_least(total, require_shape(inputs, kPastKey, "past_key", Shape(4, kAnySize))[2], "past_key's length");
    const ValueId kept = shares ? lengths : cached;
    const auto [query, key, value] = prepared(graph, fresh, turns);
    const ValueId keys = present(graph, kPastKey, key, kept, total);
    const ValueId values = present(graph, kPastValue, value, kept, total);
    const ValueIds y = attend(graph, query, graph.slice(keys, 2, 0, total), graph.slice(values, 2, 0, total),
                              visible(graph, positions, lengths, total));
    return {y[0], keys, values, y[1]};
  }
};

}  // namespace

GroupQueryAttention GroupQueryAttention::bind(Attributes& attributes, int) {
  if (attributes.flag("sliding_window_cache")) throw UnsupportedError("sliding_window_cache is not implemented");
  for (const std::string_view name : {"k_quant_type", "v_quant_type"})
    if (attributes.get<std::string>(name, "NONE") != "NONE")
      throw UnsupportedError("a quantised cache is not implemented");
  attributes.ignore("kv_cache_bit_width");
  const auto count = [&](std::string_view name) {
    return require_at_least(1, attributes.require<int64_t>(name), name);
  };
  divide_evenly(count("num_heads"), count("kv_num_heads"), "num_heads");
  const auto scores = attributes.get<int64_t>("qk_output", 0);
  if (scores < 0 || scores > 2) throw ModelError("qk_output is {}, but must be 0, 1 or 2", scores);
  const auto epsilon = attributes.get<double>("qk_norm_epsilon", 1e-6);
  return {.heads = count("num_heads"),
          .kv_heads = count("kv_num_heads"),
          .scale = attributes.get<double>("scale", 0),
          .softcap = attributes.get<double>("softcap", 0),
          .causal = attributes.flag("causal", true),
          .window = attributes.get<int64_t>("local_window_size", -1),
          .rotates = attributes.flag("do_rotary"),
          .interleaved = attributes.flag("rotary_interleaved"),
          .smooth = attributes.get<int64_t>("smooth_softmax", 0) == 1,
          .scores = static_cast<Scores>(scores),
          .epsilons = {attributes.get<double>("q_norm_epsilon", epsilon),
                       attributes.get<double>("k_norm_epsilon", epsilon)}};
}

Types GroupQueryAttention::types(const Types& inputs) const {
  const DTypeSet real = leading_float(inputs);
  const DTypeSet count{DType::i32};
  check_types(inputs, {real,
                       real,
                       real,
                       real,
                       real,
                       count,
                       count,
                       real,
                       real,
                       {DType::i64},
                       real,
                       real,
                       {DType::f32},
                       {DType::f32},
                       real,
                       real,
                       count});
  return Types(scores == Scores::none ? 3 : 4, inputs[0]);
}

bool GroupQueryAttention::shares_cache(const Inputs& inputs) {
  return inputs.has(kKey) && inputs[kKey].rank() == 3 && inputs.shape(kKey)[1] == 0 && inputs.shape(kQuery)[1] != 0;
}

ValueIds GroupQueryAttention::decompose(Decomposer& graph) const { return DecomposedAttention{*this}.decompose(graph); }

ORTX_OP(ContribRotaryEmbedding, "RotaryEmbedding", {1}, kMicrosoftDomain);
ORTX_OP(GroupQueryAttention, "GroupQueryAttention", {1}, kMicrosoftDomain);

}  // namespace ortx
