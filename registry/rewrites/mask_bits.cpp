// Gives attention its boolean mask as bits too. Every head of every layer reads the mask, and they all share one node.
#include "registry/ops/internal/mask_bits.h"

#include "registry/ops/internal/quantized_attention.h"
#include "registry/rewrites/passes.h"

namespace ortx {

std::optional<ValueId> pack_attention_mask(Editor& editor, const Node& node) {
  const ValueId mask = is_attention(*node.op) && node.inputs.size() > 3 ? node.inputs[3] : kNoValue;
  if (mask == kNoValue || editor.type(mask) != DType::boolean || editor.shape(mask).empty()) return std::nullopt;
  // One query has a kernel of its own, which reads each entry once.
  if (always_equal(editor.shape(node.inputs[0])[2], 1) || always_equal(editor.shape(mask).back(), 1))
    return std::nullopt;

  ValueIds inputs = node.inputs;
  inputs.resize(ScaledAttention::kMaskBits, kNoValue);
  inputs.push_back(editor.add_to_producer(make_op(MaskBits{}), {mask}));
  return editor.add(node.op, inputs);
}

}  // namespace ortx
