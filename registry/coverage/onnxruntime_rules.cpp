#include "registry/coverage/onnxruntime_rules.h"

#include <strings.h>

#include <algorithm>

namespace ortx::coverage::onnxruntime {
namespace {

bool is_one_of(const Origin& node, std::initializer_list<std::string_view> ops) {
  return node.domain.empty() && std::ranges::find(ops, node.op) != ops.end();
}

bool is_reduction(const Origin& node) { return node.domain.empty() && node.op.starts_with("Reduce"); }

template <class T>
T attribute(const Origin& node, std::string_view name) {
  const auto found = std::ranges::find(node.attributes, name, &Attribute::name);
  const T* value = found == node.attributes.end() ? nullptr : std::get_if<T>(&found->value);
  return value ? *value : T{};
}

bool has_attribute(const Origin& node, std::string_view name) {
  return std::ranges::find(node.attributes, name, &Attribute::name) != node.attributes.end();
}

// cuDNN has only the textbook cells.
Verdict takes_recurrent(const Origin& node, const Signature& signature) {
  for (const std::string_view name : {"clip", "activation_alpha", "activation_beta"})
    if (has_attribute(node, name)) return no("the CUDA kernel does not take the attribute {}", name);
  const Strings usual = node.op == "LSTM"  ? Strings{"Sigmoid", "Tanh", "Tanh"}
                        : node.op == "GRU" ? Strings{"Sigmoid", "Tanh"}
                                           : Strings{"Tanh"};
  const auto activations = attribute<Strings>(node, "activations");
  for (size_t i = 0; i < activations.size(); ++i)
    if (strcasecmp(activations[i].c_str(), usual[i % usual.size()].c_str()) != 0)
      return no("the CUDA kernel takes only the activations {}", fmt::join(usual, ", "));
  if (node.op == "GRU" && attribute<int64_t>(node, "linear_before_reset") != 1)
    return no("the CUDA kernel does not take linear_before_reset=0");
  if (attribute<int64_t>(node, "input_forget") != 0) return no("the CUDA kernel does not take input_forget=1");
  constexpr size_t kPeepholes = 7;
  if (signature.inputs.size() > kPeepholes && signature.inputs[kPeepholes])
    return no("the CUDA kernel does not take peepholes");
  return yes();
}

Verdict takes_conv_transpose(const Origin& node) {
  if (const auto mode = attribute<std::string>(node, "auto_pad"); mode.starts_with("SAME"))
    return no("the CUDA kernel does not take auto_pad={}", mode);
  const auto pads = attribute<Ints>(node, "pads");
  if (!std::ranges::equal(std::span(pads).first(pads.size() / 2), std::span(pads).last(pads.size() / 2)))
    return no("the CUDA kernel does not take asymmetric pads");
  return yes();
}

}  // namespace

Verdict takes_attributes(const Origin& node, const Signature& signature) {
  if (is_one_of(node, {"RNN", "GRU", "LSTM"})) return takes_recurrent(node, signature);
  if (is_one_of(node, {"ConvTranspose"})) return takes_conv_transpose(node);
  if (is_one_of(node, {"ArgMax", "ArgMin"}) && attribute<int64_t>(node, "select_last_index") != 0)
    return no("the CUDA kernel does not take select_last_index=1");
  if (is_one_of(node, {"Cast"}) && attribute<int64_t>(node, "to") == static_cast<int64_t>(DType::string))
    return no("the CUDA kernel does not cast to strings");
  return yes();
}

Verdict opens(const Origin& node) {
  if (is_one_of(node, {"RNN", "GRU", "LSTM"}) && attribute<int64_t>(node, "layout") != 0)
    return no("no kernel takes layout=1");
  if (is_one_of(node, {"BatchNormalization"}) && attribute<int64_t>(node, "training_mode") != 0)
    return no("it is placed on CUDA, whose kernel refuses training_mode=1");
  return yes();
}

std::span<const size_t> inputs_on_cpu(const Origin& node) {
  static constexpr std::array<size_t, 5> kPositions{0, 1, 2, 3, 4};
  const auto positions = [](size_t first, size_t last) {
    return std::span(kPositions).subspan(first, last - first + 1);
  };
  if (is_one_of(node, {"ConstantOfShape", "If"})) return positions(0, 0);
  if (is_one_of(node, {"Loop"})) return positions(0, 1);
  if (is_one_of(node, {"Range"})) return positions(0, 2);
  if (is_reduction(node) || is_one_of(node, {"Reshape", "Expand", "Squeeze", "Unsqueeze", "Tile", "Split", "TopK",
                                             "Trilu", "Upsample", "OneHot", "CumSum", "SequenceAt", "SequenceErase"}))
    return positions(1, 1);
  if (is_one_of(node, {"Dropout", "DFT"})) return positions(1, 2);
  if (is_one_of(node, {"Pad", "Resize"})) return positions(1, 3);
  if (is_one_of(node, {"Slice"})) return positions(1, 4);
  if (is_one_of(node, {"SequenceInsert"})) return positions(2, 2);
  if (is_one_of(node, {"NonMaxSuppression"})) return positions(2, 4);
  if (is_one_of(node, {"RNN", "GRU", "LSTM"})) return positions(4, 4);
  return {};
}

bool outputs_on_cpu(const Origin& node) { return is_one_of(node, {"Shape", "Size", "SequenceLength"}); }

CudnnUse cudnn_use(const Origin& node) {
  if (is_one_of(node, {"Conv", "ConvTranspose", "BatchNormalization", "InstanceNormalization", "LRN",
                       "GlobalAveragePool", "GlobalMaxPool", "Einsum", "RNN", "LSTM", "GRU"}))
    return CudnnUse::always;
  if (is_one_of(node, {"AveragePool", "MaxPool", "ArgMax", "ArgMin"}) || (is_reduction(node) && node.op != "ReduceSum"))
    return CudnnUse::sometimes;
  return CudnnUse::never;
}

bool folds(const Origin& node) {
  return node.domain.empty() && !node.op.starts_with("Random") &&
         !is_one_of(node, {"DequantizeLinear", "Multinomial", "Bernoulli", "Dropout", "If", "Loop", "Scan"});
}

}  // namespace ortx::coverage::onnxruntime
