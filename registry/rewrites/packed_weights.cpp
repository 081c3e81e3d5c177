// MatMul(x, Transpose(ExpandCodes(...))) to PackedMatMul, so that 4-bit weights take 4 bits on the device too.
#include <bit>

#include "registry/ops/internal/packed_matmul.h"
#include "registry/ops/onnx/matmul.h"
#include "registry/ops/onnx/views.h"
#include "registry/rewrites/passes.h"

namespace ortx {

std::optional<ValueId> keep_weights_packed(Editor& editor, const Node& node) {
  const Node* transpose = node.op->as<MatMul>() ? editor.match<Transpose>(node.inputs[1]) : nullptr;
  const Node* expansion = transpose ? editor.match<ExpandCodes>(transpose->inputs[0]) : nullptr;
  if (!expansion || editor.depends_only_on_constants(node.inputs[0])) return std::nullopt;

  const ExpandCodes& expand = *expansion->op->as<ExpandCodes>();
  if (editor.type(node.inputs[0]) == DType::f64) return editor.decline("the activations are float64");
  if (expansion->inputs[ExpandCodes::kBlocks] != kNoValue) return editor.decline("g_idx scatters the blocks");
  if (expand.block_size < 16 || !std::has_single_bit(static_cast<uint64_t>(expand.block_size)) ||
      expand.length % 8 != 0)
    return editor.decline("the blocks are not a power of two from 16 on, or K is not a multiple of 8");

  ValueIds inputs = expansion->inputs;
  inputs.resize(ExpandCodes::kBlocks);
  inputs.insert(inputs.begin(), node.inputs[0]);
  return editor.add(make_op(PackedMatMul{expand}), inputs);
}

}  // namespace ortx
