// ONNX Runtime's spellings of linear attention and its causal convolution.
#include "registry/ops/onnx/linear_attention.h"

#include <algorithm>

#include "registry/ops/helpers/delegation.h"
#include "registry/ops/helpers/operands.h"

namespace ortx {
namespace {

constexpr DTypeSet kActivations{DType::f32, DType::f16, DType::bf16};

// These serve speculative decoding, or layouts of one provider.
void refuse_unless_zero(Attributes& attributes, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names)
    if (attributes.flag(name)) throw UnsupportedError("{} is not implemented", name);
}

LinearAttention bind_rule(Attributes& attributes) {
  attributes.ignore("chunk_size");
  const auto rule = attributes.choice<int>("update_rule", {"gated_delta", "gated", "delta", "linear"});
  return {.gated = rule < 2, .delta = rule % 2 == 0, .scale = attributes.get<double>("scale", 0)};
}

// Unlike ONNX's, it may have fewer query heads than states, and its keys' heads follow from their width.
struct ContribLinearAttention {
  static constexpr std::string_view kName = "LinearAttention";
  LinearAttention attention;

  static ContribLinearAttention bind(Attributes& attributes, int) {
    refuse_unless_zero(attributes, {"state_window"});
    LinearAttention op = bind_rule(attributes);
    op.query_heads = require_at_least(1, attributes.require<int64_t>("q_num_heads"), "q_num_heads");
    op.heads = require_at_least(1, attributes.require<int64_t>("kv_num_heads"), "kv_num_heads");
    divide_evenly(op.output_heads(), std::min(op.query_heads, op.heads), "the larger number of heads");
    return {op};
  }
  Types types(const Types& inputs) const {
    const DTypeSet real = leading_float(inputs);
    check_types(inputs, {kActivations, real, real, kActivations, real, real});
    const Types results = attention.types(inputs);
    return {results[0], results[1]};
  }
  ValueIds decompose(Decomposer& graph) const {
    const auto width = [&](size_t i) {
      return require_shape(graph.inputs(), i, "the query or key", Shape(3, kAnySize))[2];
    };
    LinearAttention op = attention;
    op.key_heads =
        divide_evenly(width(1), divide_evenly(width(0), op.query_heads, "the query's width"), "the key's width");
    divide_evenly(op.heads, op.key_heads, "kv_num_heads");
    ValueIds operands;
    for (size_t i = 0; i < graph.inputs().size(); ++i) operands.push_back(graph.input(i));
    return graph.add(make_op(op), operands, 2);
  }
};

// Linear attention over the tokens of several requests, one after another, with the gates' activations built in.
struct GatedDeltaNet {
  static constexpr std::string_view kName = "GatedDeltaNet";
  static constexpr double kNormEpsilon = 1e-12;
  enum Input : uint8_t { kQuery, kKey, kValue, kStarts, kDecay, kBeta, kState, kLogRate, kDecayBias };
  enum class Gate : uint8_t { none, softplus, sigmoid };

  LinearAttention attention;
  Gate gate;
  double lower_bound;
  bool sigmoid_beta;
  bool normalizes;

  static GatedDeltaNet bind(Attributes& attributes, int) {
    refuse_unless_zero(attributes, {"state_update_capacity"});
    const auto gate = attributes.choice<int>("gate_activation", {"none", "softplus", "qwen", "sigmoid", "kda"});
    return {.attention = bind_rule(attributes),
            .gate = static_cast<Gate>((gate + 1) / 2),
            .lower_bound = attributes.get<double>("gate_lower_bound", -5),
            .sigmoid_beta = attributes.choice<bool>("beta_activation", {"none", "sigmoid"}),
            .normalizes = attributes.flag("qk_l2_norm")};
  }
  static Traits traits() { return {.shape_inputs = {kStarts}}; }
  static Types types(const Types& inputs) {
    const DTypeSet real = leading_float(inputs);
    const DTypeSet single{DType::f32};
    const DTypeSet counts{DType::i32};
    check_types(inputs, {kActivations, real, real, counts, real | single, real | single, single, single, single, counts,
                         counts});
    return {inputs[kQuery], DType::f32};
  }

  // The query, key and value as [tokens..., heads, width].
  static ValueIds heads_of(Decomposer& graph) {
    const Inputs& inputs = graph.inputs();
    if (inputs.has(kKey)) return {graph.input(kQuery), graph.input(kKey), required_input(graph, kValue)};
    const Shape state = require_shape(inputs, kState, "initial_state", Shape(4, kAnySize));
    Shape shape = inputs.shape(kQuery);
    require_at_least(2, rank_of(shape), "the rank of packed QKV");
    const int64_t values = element_count(state, 1, 3);
    const int64_t heads = divide_evenly(require_at_least(0, shape.back() - values, "the width of packed Q and K"),
                                        checked_multiply(2, state[3]), "the width of packed Q and K");
    shape.push_back(0);
    const auto part = [&](int64_t start, int64_t count, int64_t width) {
      shape[shape.size() - 2] = count;
      shape.back() = width;
      return graph.reshape(graph.slice(graph.input(kQuery), -1, start, start + count * width), shape);
    };
    return {part(0, heads, state[3]), part(heads * state[3], heads, state[3]),
            part(2 * heads * state[3], state[1], state[2])};
  }
  // Input i as [tokens, heads, some].
  static ValueId gate_input(Decomposer& graph, Input i, int64_t tokens, int64_t heads) {
    const int64_t size = graph.inputs()[i].size();
    const int64_t each =
        tokens == 0 ? 1 : int64_t{divide_evenly(size, checked_multiply(tokens, heads), "the size of a gate")};
    return graph.cast(graph.reshape(graph.input(i), {tokens, heads, each}), DType::f32);
  }
  ValueId log_decay(Decomposer& graph, int64_t tokens, int64_t heads) const {
    const ValueId given = gate_input(graph, kDecay, tokens, heads);
    if (gate == Gate::none) return given;
    require_shape(graph.inputs(), kLogRate, "a_log", {heads});
    const ValueId rate = graph.add("Exp", {graph.reshape(graph.input(kLogRate), {heads, 1})});
    const ValueId biased = graph.add("Add", {given, graph.reshape(required_input(graph, kDecayBias), {heads, -1})});
    if (gate == Gate::softplus) return graph.add("Neg", {graph.add("Mul", {rate, graph.add("Softplus", {biased})})});
    return with_scalar(graph, "Mul", graph.add("Sigmoid", {graph.add("Mul", {rate, biased})}), lower_bound);
  }
  // Where each request starts among the tokens, and where the last ends.
  static Ints request_bounds(const Inputs& inputs, const Shape& query, int64_t tokens) {
    if (inputs.has(kStarts)) {
      const Ints bounds = inputs[kStarts].to<int64_t>();
      if (bounds.size() < 2 || bounds.front() != 0 || bounds.back() != tokens || !std::ranges::is_sorted(bounds))
        throw ModelError("cu_seqlens must ascend from 0 to the {} tokens", tokens);
      return bounds;
    }
    const int64_t batch =
        query.size() == 4 ? query[0] : require_shape(inputs, kState, "initial_state", Shape(4, kAnySize))[0];
    Ints bounds = iota(batch + 1);
    for (int64_t& bound : bounds) bound *= divide_evenly(tokens, batch, "the number of tokens");
    return bounds;
  }

  ValueIds decompose(Decomposer& graph) const {
    const Inputs& inputs = graph.inputs();
    const ValueIds qkv = heads_of(graph);
    const Shape query = graph.shape(qkv[0]);
    const Shape value = graph.shape(qkv[2]);
    const int64_t rank = rank_of(query);
    if (rank < 3 || rank > 4 || graph.shape(qkv[1]) != query || rank_of(value) != rank ||
        !std::equal(query.begin(), query.end() - 2, value.begin()))
      throw ModelError("the query {}, key {} and value {} do not fit together", describe(query),
                       describe(graph.shape(qkv[1])), describe(value));
    const int64_t tokens = element_count(query, 0, rank - 2);
    LinearAttention op = attention;
    op.query_heads = op.key_heads = query[rank - 2];
    op.heads = require_at_least(1, value[rank - 2], "the number of value heads");
    divide_evenly(op.heads, op.key_heads, "the number of value heads");
    const Ints bounds = request_bounds(inputs, query, tokens);
    const int64_t batch = std::ssize(bounds) - 1;
    check_optional_shape(inputs, kState, "initial_state", {batch, op.heads, value.back(), query.back()});

    const auto by_token = [&](size_t i) {
      const Shape shape = graph.shape(qkv[i]);
      const ValueId x = graph.cast(graph.reshape(qkv[i], {tokens, shape[rank - 2], shape.back()}), DType::f32);
      if (i == 2 || !normalizes) return x;
      const ValueId squares = graph.add("ReduceSumSquare", {x, graph.ints({2})});
      return graph.add("Div", {x, graph.add("Sqrt", {with_scalar(graph, "Add", squares, kNormEpsilon)})});
    };
    const ValueId beta = op.delta ? gate_input(graph, kBeta, tokens, op.heads) : kNoValue;
    const ValueIds all{by_token(0),
                       by_token(1),
                       by_token(2),
                       kNoValue,
                       op.gated ? log_decay(graph, tokens, op.heads) : kNoValue,
                       op.delta && sigmoid_beta ? graph.add("Sigmoid", {beta}) : beta};

    // Neighbouring requests of one length run as one batch.
    ValueIds outputs;
    ValueIds states;
    for (int64_t first = 0, end = 0; first < batch; first = end) {
      const int64_t length = bounds[first + 1] - bounds[first];
      while (end < batch && bounds[end + 1] - bounds[end] == length) ++end;
      ValueIds operands = all;
      for (ValueId& x : operands)
        if (x != kNoValue)
          x = graph.reshape(graph.slice(x, 0, bounds[first], bounds[end]),
                            {end - first, length, element_count(graph.shape(x), 1, 3)});
      if (inputs.has(kState))
        operands[LinearAttention::kPast] =
            graph.transpose(graph.slice(graph.input(kState), 0, first, end), {0, 1, 3, 2});
      const ValueIds results = graph.add(make_op(op), operands, 2);
      outputs.push_back(graph.reshape(results[0], {(end - first) * length, op.heads, value.back()}));
      states.push_back(graph.transpose(results[1], {0, 1, 3, 2}));
    }
    const ValueId y = graph.reshape(graph.add("Concat", outputs, {{"axis", 0}}), value);
    return {graph.cast(y, inputs[kQuery].type()), graph.add("Concat", states, {{"axis", 0}})};
  }
};

// Channels-last, the input and the state may spread their channels over several axes.
struct ContribCausalConv {
  static constexpr std::string_view kName = "CausalConvWithState";
  OpPtr conv;
  bool channels_last;

  static ContribCausalConv bind(Attributes& attributes, int) {
    refuse_unless_zero(attributes, {"state_window", "state_update_capacity", "state_length", "input_channel_offset",
                                    "input_channels"});
    if (attributes.get<int64_t>("ndim", 1) != 1) throw UnsupportedError("only ndim = 1 is implemented");
    if (attributes.get<int64_t>("state_channels_last", -1) != -1)
      throw UnsupportedError("state_channels_last is not implemented");
    return {bind_delegate(kName, attributes), attributes.flag("channels_last")};
  }
  static Types types(const Types& inputs) {
    const DTypeSet real = leading_float(inputs);
    check_types(inputs, {real, real, real, real});
    return {inputs[0], inputs[0]};
  }
  ValueIds decompose(Decomposer& graph) const {
    const auto first = [&](size_t i) {
      if (!channels_last || !graph.inputs().has(i)) return graph.input(i);
      const Shape& shape = graph.inputs().shape(i);
      const int64_t rank = require_at_least(3, rank_of(shape), "the rank of the input and the state");
      return to_channels_first(graph,
                               graph.reshape(graph.input(i), {shape[0], shape[1], element_count(shape, 2, rank)}));
    };
    ValueIds results = graph.add(conv, {first(0), graph.input(1), graph.input(2), first(3)}, 2);
    if (!channels_last) return results;
    for (ValueId& result : results) {
      Shape shape = graph.inputs().shape(0);
      shape[1] = graph.shape(result)[2];
      result = graph.reshape(to_channels_last(graph, result), shape);
    }
    return results;
  }
};

}  // namespace

ORTX_OP(ContribLinearAttention, "LinearAttention", {1}, kMicrosoftDomain);
ORTX_OP(GatedDeltaNet, "GatedDeltaNet", {1}, kMicrosoftDomain);
ORTX_OP(ContribCausalConv, "CausalConvWithState", {1}, kMicrosoftDomain);

}  // namespace ortx
