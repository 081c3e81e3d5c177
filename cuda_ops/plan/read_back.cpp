#include "cuda_ops/plan/read_back.h"

#include "engine/values/packing.h"

namespace ortx::cuda {

Tensor read_back(const Array& array, const std::byte* address, DType declared, Queue& queue) {
  if (array.size() == 0) return {declared, array.shape()};
  int64_t end = array.layout.offset + 1;
  for (int64_t axis = 0; axis < array.rank(); ++axis)
    end += (array.shape()[axis] - 1) * std::max<int64_t>(array.layout.strides[axis], 0);
  const Tensor buffer(is_packed(array.type) ? DType::u8 : array.type, {end});
  queue.copy(buffer.bytes(), Place::host, address, Place::device, buffer.byte_size());
  const Tensor stored = gather_strided(buffer, array.layout);
  if (is_packed(declared)) return pack_codes(declared, stored.shape(), stored.bytes());
  return stored.type() == declared ? stored : Tensor::of(declared, stored.shape(), stored.to<double>());
}

}  // namespace ortx::cuda
