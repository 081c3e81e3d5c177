#include "cuda_ops/plan/read_back.h"

namespace ortx::cuda {
namespace {

Tensor pack(const Tensor& one_to_a_byte, DType type) {
  Tensor packed(type, one_to_a_byte.shape());
  const int bits = bits_of(type);
  const auto mask = static_cast<std::byte>((1 << bits) - 1);
  for (int64_t i = 0; i < packed.size(); ++i)
    packed.bytes()[i * bits / 8] |= (one_to_a_byte.bytes()[i] & mask) << (i * bits % 8);
  return packed;
}

}  // namespace

Tensor read_back(const Array& array, const std::byte* address, DType declared, Queue& queue) {
  if (array.size() == 0) return {declared, array.shape()};
  const int64_t end = extent_in_bytes(array.layout, array.type) / array.element_bytes();
  const Tensor buffer(is_packed(array.type) ? DType::u8 : array.type, {end});
  queue.copy(buffer.bytes(), Place::host, address, Place::device, buffer.byte_size());
  const Tensor stored = gather_strided(buffer, array.layout);
  if (is_packed(declared)) return pack(stored, declared);
  return stored.type() == declared ? stored : Tensor::of(declared, stored.shape(), stored.to<double>());
}

}  // namespace ortx::cuda
