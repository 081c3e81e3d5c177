// The two stateful layers of linear-attention and state-space models.
#include "registry/ops/onnx/linear_attention.h"

#include <cmath>

#include "engine/support/parallel.h"
#include "registry/ops/helpers/operands.h"

namespace ortx {
namespace {

// One of the `parts` equal pieces of the last axis, for one token. A single value is shared by all parts.
Doubles piece(const Tensor& x, int64_t token, int64_t part, int64_t parts) {
  const int64_t size = x.shape()[2];
  if (size == 1) return {x.at<double>(token)};
  Doubles values(size / parts);
  x.read<double>(token * size + part * (size / parts), values);
  return values;
}

// The row vector times the matrix.
Doubles recall(const Doubles& vector, const Doubles& state) {
  Doubles result(state.size() / vector.size());
  for (size_t i = 0; i < state.size(); ++i) result[i % result.size()] += vector[i / result.size()] * state[i];
  return result;
}

void absorb(const LinearAttention& op, const Inputs& inputs, int64_t token, int64_t head, Doubles& state) {
  const auto input = [&](LinearAttention::Input i) { return piece(inputs[i], token, head, op.heads); };
  const Doubles key = piece(inputs[LinearAttention::kKey], token, head / (op.heads / op.key_heads), op.key_heads);
  Doubles value = input(LinearAttention::kValue);
  const size_t width = value.size();
  if (op.gated) {
    Doubles kept = input(LinearAttention::kDecay);
    for (double& share : kept) share = std::exp(share);
    for (size_t i = 0; i < state.size(); ++i) state[i] *= kept[i / width % kept.size()];
  }
  if (op.delta) {
    const double beta = input(LinearAttention::kBeta)[0];
    const Doubles recalled = recall(key, state);
    for (size_t j = 0; j < width; ++j) value[j] = beta * (value[j] - recalled[j]);
  }
  for (size_t i = 0; i < state.size(); ++i) state[i] += key[i / width] * value[i % width];
}

// A gate that the update rule may need has `narrow` or `wide` values for each token.
void check_gate(const Inputs& inputs, size_t i, std::string_view name, bool needed, int64_t narrow, int64_t wide) {
  if (!needed && inputs.has(i)) throw ModelError("{} is given, but the update rule does not use it", name);
  if (!needed) return;
  const Shape& query = inputs.shape(0);
  const int64_t size = require_shape(inputs, i, name, {query[0], query[1], kAnySize})[2];
  if (size != narrow && size != wide)
    throw ModelError("{} has {} values for each token, but must have {} or {}", name, size, narrow, wide);
}

struct CausalConvWithState {
  static constexpr std::string_view kName = "CausalConvWithState";
  bool silu;
  int64_t dilation;

  static CausalConvWithState bind(Attributes& attributes, int version) {
    return {attributes.choice<bool>("activation", {"none", "silu", "swish"}),
            version >= 29 ? require_at_least(1, attributes.get<int64_t>("dilation", 1), "dilation") : Size(1)};
  }
  Types types(const Types& inputs) const { return {type_of(inputs, 0), type_of(inputs, 0)}; }
  ValueIds decompose(Decomposer& graph) const {
    const Inputs& inputs = graph.inputs();
    const Shape x = require_shape(inputs, 0, "input", Shape(3, kAnySize));
    const int64_t taps =
        require_at_least(1, require_shape(inputs, 1, "weight", {x[1], 1, kAnySize})[2], "the kernel size");
    const Shape state{x[0], x[1], checked_multiply(taps - 1, dilation)};
    check_optional_shape(inputs, 3, "past_state", state);
    const ValueId past = inputs.has(3) ? graph.input(3) : zeros(graph, inputs[0].type(), state);
    if (inputs[0].size() == 0) return {graph.input(0), past};

    const ValueId history = graph.add("Concat", {past, graph.input(0)}, {{"axis", 2}});
    ValueId y =
        graph.add("Conv", {widened(graph, history), widened(graph, graph.input(1)), widened(graph, graph.input(2))},
                  {{"group", x[1]}, {"dilations", Ints{dilation}}});
    if (silu) y = graph.add("Mul", {y, graph.add("Sigmoid", {y})});
    return {graph.cast(y, inputs[0].type()), graph.slice(history, 2, x[2], INT64_MAX)};
  }
};

}  // namespace

LinearAttention LinearAttention::bind(Attributes& attributes, int version) {
  enum class Rule : uint8_t { gated_delta, linear, gated, delta };
  const auto rule = attributes.choice<Rule>("update_rule", {"gated_delta", "linear", "gated", "delta"});
  attributes.ignore("chunk_size");
  const auto count = [&](std::string_view name) {
    return require_at_least(1, attributes.require<int64_t>(name), name);
  };
  LinearAttention op{.query_heads = count("q_num_heads"),
                     .key_heads = count("kv_num_heads"),
                     .heads = version >= 29 ? attributes.get<int64_t>("v_num_heads", 0) : 0,
                     .gated = rule == Rule::gated || rule == Rule::gated_delta,
                     .delta = rule == Rule::delta || rule == Rule::gated_delta,
                     .scale = attributes.get<double>("scale", 0)};
  divide_evenly(op.query_heads, op.key_heads, "q_num_heads");
  divide_evenly(require_at_least(0, op.heads, "v_num_heads"), op.key_heads, "v_num_heads");
  if (op.heads > 0 && op.query_heads != op.key_heads)
    throw ModelError("with v_num_heads, q_num_heads and kv_num_heads must be equal");
  if (op.heads == 0) op.heads = op.key_heads;
  return op;
}

double LinearAttention::scale_for(int64_t key_width) const { return scale != 0 ? scale : 1 / std::sqrt(key_width); }

Types LinearAttention::types(const Types& inputs) const {
  const bool has_past = inputs.size() > kPast && inputs[kPast] != Type{};
  const Type state = type_of(inputs, has_past ? kPast : kQuery);
  return {type_of(inputs, kQuery), state, state};
}

Shapes LinearAttention::shapes(const Inputs& inputs) const {
  const Shape query = require_shape(inputs, kQuery, "query", Shape(3, kAnySize));
  const Shape value = require_shape(inputs, kValue, "value", {query[0], query[1], kAnySize});
  const int64_t key_width =
      require_at_least(1, divide_evenly(query[2], query_heads, "the query's width"), "the head size");
  const int64_t value_width = divide_evenly(value[2], heads, "the value's width");
  require_shape(inputs, kKey, "key", {query[0], query[1], checked_multiply(key_heads, key_width)});
  const Shape state{query[0], heads, key_width, value_width};
  check_optional_shape(inputs, kPast, "past_state", state);
  check_gate(inputs, kDecay, "decay", gated, heads, checked_multiply(heads, key_width));
  check_gate(inputs, kBeta, "beta", delta, 1, heads);
  return {{query[0], query[1], checked_multiply(output_heads(), value_width)},
          state,
          {query[0], query[1], heads, key_width, value_width}};
}

void LinearAttention::reference(const Inputs& inputs, Outputs& outputs) const {
  const Shape shape = shapes(inputs)[1];
  const int64_t length = inputs.shape(kQuery)[1];
  const int64_t group = output_heads() / heads;
  if (element_count(shape) == 0) return;
  parallel_for(shape[0] * heads, 1, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t head = i % heads;
      Doubles state(shape[2] * shape[3]);
      if (inputs.has(kPast)) inputs[kPast].read<double>(i * std::ssize(state), state);
      for (int64_t token = i / heads * length; token < (i / heads + 1) * length; ++token) {
        absorb(*this, inputs, token, head, state);
        for (int64_t reader = head * group; outputs.has(0) && reader < (head + 1) * group; ++reader) {
          Doubles y = recall(piece(inputs[kQuery], token, reader / (output_heads() / query_heads), query_heads), state);
          for (double& element : y) element *= scale_for(shape[2]);
          outputs[0].write<double>((token * output_heads() + reader) * shape[3], y);
        }
        if (outputs.has(2)) outputs[2].write<double>((token * heads + head) * std::ssize(state), state);
      }
      if (outputs.has(1)) outputs[1].write<double>(i * std::ssize(state), state);
    }
  });
}

ORTX_OP(LinearAttention, "LinearAttention", {27, 29});
ORTX_OP(CausalConvWithState, "CausalConvWithState", {27, 29});

}  // namespace ortx
