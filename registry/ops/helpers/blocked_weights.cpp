#include "registry/ops/helpers/blocked_weights.h"

#include <bit>

#include "registry/ops/helpers/operands.h"
#include "registry/ops/microsoft/quantized.h"

namespace ortx {
namespace {

constexpr DTypeSet kPackableTypes{DType::i2, DType::u2, DType::i4, DType::u4, DType::i8, DType::u8};
constexpr int64_t kFewestWeights = 1 << 16;  // Fewer are folded into floats.

// Rows of codes, made unsigned, in bytes from the low bits up.
ValueId packed_rows(Decomposer& graph, ValueId codes) {
  const DType type = graph.type(codes);
  const int bits = bits_of(type);
  const int64_t in_byte = 8 / bits;
  const int middle = is_signed_integer(type) ? 1 << (bits - 1) : 0;
  ValueId rows = graph.cast(with_scalar(graph, "Add", graph.cast(codes, DType::i32), middle), DType::u8);
  const Size length = graph.shape(rows)[1];
  if (length % in_byte != 0) rows = graph.add("Pad", {rows, graph.ints({0, 0, 0, round_up(length, in_byte) - length})});

  const Shape bytes{graph.shape(rows)[0], ceil_div(length, in_byte)};
  rows = graph.reshape(rows, {bytes[0], bytes[1], in_byte});
  ValueId sum = graph.slice(rows, 2, 0, 1);
  for (int i = 1; i < in_byte; ++i)
    sum = graph.add("Add", {sum, with_scalar(graph, "Mul", graph.slice(rows, 2, i, i + 1), 1 << (i * bits))});
  return graph.reshape(sum, bytes);
}

}  // namespace

std::optional<ValueId> expand_blocked_weights(Decomposer& graph, const Granularity& granularity) {
  const Inputs& inputs = graph.inputs();
  const Tensor& codes = inputs[0];
  const int64_t block = granularity.block_size;
  if (block < 16 || !std::has_single_bit(static_cast<uint64_t>(block)) || !kPackableTypes.contains(codes.type()) ||
      codes.rank() != 2 || !codes.shape().is_fixed() || codes.size() <= kFewestWeights ||
      !kFloatTypes.contains(inputs[1].type()))
    return std::nullopt;
  const int64_t axis = normalize_axis(granularity.axis, 2);
  Shape blocks = codes.shape();
  blocks[axis] = ceil_div(blocks[axis], block);
  if (inputs.shape(1) != blocks || (inputs.has(2) && inputs.shape(2) != blocks)) return std::nullopt;

  const auto as_rows = [&](ValueId x) { return axis == 0 ? graph.transpose(x, {1, 0}) : x; };
  ValueId zeros = kNoValue;  // Without them, ExpandCodes takes the middle code, as a signed type does.
  if (inputs.has(2) || !is_signed_integer(codes.type()))
    zeros = packed_rows(graph, as_rows(inputs.has(2) ? graph.input(2) : ortx::zeros(graph, codes.type(), blocks)));
  const ExpandCodes expand{.length = codes.shape()[axis], .bits = bits_of(codes.type()), .block_size = block};
  return as_rows(graph.add(make_op(expand),
                           {packed_rows(graph, as_rows(graph.input(0))), as_rows(graph.input(1)), zeros, kNoValue}));
}

}  // namespace ortx
