// Operators as the simpler ones that exporters wrote before ONNX had them, which runtimes still recognise and fuse.
#include <numbers>

#include "registry/coverage/opsets/writer.h"

namespace ortx::opsets {
namespace {

FileValue with_number(Writer& writer, const std::string& op, const FileValue& x, double number) {
  return writer.apply(op, {x, number_like(x, number)});
}

void open_gelu(Writer& writer, FileNode& node) {
  constexpr double kCubic = 0.044715;
  const FileValue x = node.inputs[0];
  FileValue curve;
  if (attribute_or<std::string>(node, "approximate", "none") == "tanh") {
    const FileValue cubic = with_number(writer, "Mul", with_number(writer, "Pow", x, 3), kCubic);
    const FileValue sum = writer.apply("Add", {x, cubic});
    curve = writer.apply("Tanh", {with_number(writer, "Mul", sum, std::numbers::sqrt2 * std::numbers::inv_sqrtpi)});
  } else {
    curve = writer.apply("Erf", {with_number(writer, "Div", x, std::numbers::sqrt2)});
  }
  const FileValue gate = with_number(writer, "Add", curve, 1);
  writer.replace(node, {writer.apply("Mul", {with_number(writer, "Mul", x, 0.5), gate})});
}

void open_swish(Writer& writer, FileNode& node) {
  const FileValue x = node.inputs[0];
  const auto alpha = attribute_or<double>(node, "alpha", 1);
  const FileValue gate = writer.apply("Sigmoid", {alpha == 1 ? x : with_number(writer, "Mul", x, alpha)});
  writer.replace(node, {writer.apply("Mul", {x, gate})});
}

void open_hard_swish(Writer& writer, FileNode& node) {
  const FileValue x = node.inputs[0];
  const FileValue gate = writer.apply("HardSigmoid", {x}, {{"alpha", 1.0 / 6}, {"beta", 0.5}});
  writer.replace(node, {writer.apply("Mul", {x, gate})});
}

void open_mish(Writer& writer, FileNode& node) {
  const FileValue x = node.inputs[0];
  writer.replace(node, {writer.apply("Mul", {x, writer.apply("Tanh", {writer.apply("Softplus", {x})})})});
}

void open_celu(Writer& writer, FileNode& node) {
  const auto alpha = attribute_or<double>(node, "alpha", 1);
  if (alpha < 0) throw UnsupportedError("its alpha is negative");
  const FileValue elu = writer.apply("Elu", {with_number(writer, "Div", node.inputs[0], alpha)});
  writer.replace(node, {with_number(writer, "Mul", elu, alpha)});
}

void open_cast_like(Writer& writer, FileNode& node) {
  const DType type = element_type(node.inputs[1]);
  FileNode cast = node;
  cast.op = "Cast";
  cast.inputs.resize(1);
  set_attribute(cast, {"to", static_cast<int64_t>(type)});
  writer.add(std::move(cast));
}

void open_comparison(Writer& writer, FileNode& node) {
  const FileValue strict = writer.apply(node.op == "LessOrEqual" ? "Less" : "Greater", node.inputs);
  writer.replace(node, {writer.apply("Or", {strict, writer.apply("Equal", node.inputs)})});
}

// The statistics of a norm over `axis` and all later axes, in the type that the node asks for.
class Statistics {
 public:
  Statistics(Writer& writer, const FileNode& node)
      : writer_(writer), epsilon_(attribute_or<double>(node, "epsilon", 1e-5F)) {
    const FileValue& x = node.inputs[0];
    auto axis = attribute_or<int64_t>(node, "axis", -1);
    if (axis >= 0) axis -= known_rank(x);
    constexpr int64_t kHighestRank = 64;
    if (axis < -kHighestRank) throw ModelError("axis {} is out of range", axis);
    for (; axis < 0; ++axis) axes_.push_back(axis);
    const DType stash = dtype_from_onnx(attribute_or<int64_t>(node, "stash_type", 1));
    input = writer.cast(x, element_type(x) == DType::f64 ? DType::f64 : stash);
  }

  FileValue mean(const FileValue& x) const { return writer_.apply("ReduceMean", {x}, {{"axes", axes_}}); }
  FileValue root_mean_square(const FileValue& x) const {
    return writer_.apply("Sqrt", {with_number(writer_, "Add", mean(with_number(writer_, "Pow", x, 2)), epsilon_)});
  }

  FileValue input;

 private:
  Writer& writer_;
  double epsilon_;
  Ints axes_;
};

void open_rms_norm(Writer& writer, FileNode& node) {
  const Statistics statistics(writer, node);
  const FileValue scale = node.inputs[1];
  const FileValue normal = writer.apply("Div", {statistics.input, statistics.root_mean_square(statistics.input)});
  writer.replace(node, {writer.apply("Mul", {writer.cast(normal, element_type(scale)), scale})});
}

void open_layer_norm(Writer& writer, FileNode& node) {
  const Statistics statistics(writer, node);
  const FileValue mean = statistics.mean(statistics.input);
  const FileValue centred = writer.apply("Sub", {statistics.input, mean});
  const FileValue deviation = statistics.root_mean_square(centred);
  const FileValue normal = writer.cast(writer.apply("Div", {centred, deviation}), element_type(node.inputs[0]));

  FileValue y = writer.apply("Mul", {normal, node.inputs[1]});
  if (input_of(node, 2).is_given()) y = writer.apply("Add", {y, node.inputs[2]});
  std::vector<FileValue> results{y};
  const DType stash = dtype_from_onnx(attribute_or<int64_t>(node, "stash_type", 1));
  if (node.outputs.size() > 1) results.push_back(writer.cast(mean, stash));
  if (node.outputs.size() > 2) results.push_back(writer.cast(writer.apply("Reciprocal", {deviation}), stash));
  writer.replace(node, results);
}

// Version 18 has a scale and a bias for each group, and version 21 for each channel.
void open_group_norm(Writer& writer, FileNode& node) {
  constexpr int kByChannel = 21;
  const FileValue x = node.inputs[0];
  const auto groups = attribute_or<int64_t>(node, "num_groups", 1);
  const auto filled = [&](double number) {
    Tensor values(element_type(x), {groups});
    for (int64_t i = 0; i < groups; ++i) values.set(i, number);
    return constant(values);
  };
  const bool by_channel = node.opset >= kByChannel;
  const FileValue grouped = writer.apply("Reshape", {x, ints({0, groups, -1})});
  FileValue y =
      writer.apply("InstanceNormalization",
                   {grouped, by_channel ? filled(1) : node.inputs[1], by_channel ? filled(0) : node.inputs[2]},
                   {{"epsilon", attribute_or<double>(node, "epsilon", 1e-5F)}});
  if (by_channel) {
    const FileValue shape =
        writer.apply("Concat", {ints({0}), writer.size(node.inputs[1], 0), ints({-1})}, {{"axis", int64_t{0}}});
    y = writer.apply("Reshape", {y, shape});
    y = writer.apply("Mul", {y, writer.apply("Unsqueeze", {node.inputs[1], ints({1})})});
    y = writer.apply("Add", {y, writer.apply("Unsqueeze", {node.inputs[2], ints({1})})});
  }
  writer.replace(node, {writer.apply("Reshape", {y, writer.apply("Shape", {x})})});
}

}  // namespace

const Opener* find_opener(std::string_view op) {
  static const std::vector<Opener> kOpeners{
      {"Attention",
       {"is_causal", "kv_num_heads", "q_num_heads", "qk_matmul_output_mode", "scale", "softcap", "softmax_precision"},
       open_attention},
      {"CastLike", {"round_mode", "saturate"}, open_cast_like},
      {"Celu", {"alpha"}, open_celu},
      {"Gelu", {"approximate"}, open_gelu},
      {"GreaterOrEqual", {}, open_comparison},
      {"GroupNormalization", {"epsilon", "num_groups", "stash_type"}, open_group_norm},
      {"HardSwish", {}, open_hard_swish},
      {"LayerNormalization", {"axis", "epsilon", "stash_type"}, open_layer_norm},
      {"LessOrEqual", {}, open_comparison},
      {"Mish", {}, open_mish},
      {"RMSNormalization", {"axis", "epsilon", "stash_type"}, open_rms_norm},
      {"RotaryEmbedding", {"interleaved", "num_heads", "rotary_embedding_dim"}, open_rotary_embedding},
      {"Swish", {"alpha"}, open_swish},
  };
  const auto found = std::ranges::find(kOpeners, op, &Opener::op);
  return found == kOpeners.end() ? nullptr : &*found;
}

}  // namespace ortx::opsets
