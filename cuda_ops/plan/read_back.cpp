#include "cuda_ops/plan/read_back.h"

#include "engine/values/packing.h"

namespace ortx::cuda {

Tensor read_back(const Array& array, const std::byte* address, DType declared, Queue& queue) {
  if (array.size() == 0) return {declared, array.shape()};
  const int64_t end = extent_in_bytes(array.layout, array.type) / array.element_bytes();
  const Tensor buffer(is_packed(array.type) ? DType::u8 : array.type, {end});
  queue.copy(buffer.bytes(), Place::host, address, Place::device, buffer.byte_size());
  const Tensor stored = gather_strided(buffer, array.layout);
  if (is_packed(declared)) return pack_codes(declared, stored.shape(), stored.bytes());
  return stored.type() == declared ? stored : Tensor::of(declared, stored.shape(), stored.to<double>());
}

}  // namespace ortx::cuda
