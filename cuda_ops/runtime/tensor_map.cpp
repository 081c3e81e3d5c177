#include <cstring>

#include "cuda_ops/runtime/driver.h"

namespace ortx::cuda {
namespace {

// The driver lists axes from the innermost out.
template <class T>
std::vector<T> innermost_first(const Ints& values) {
  return {values.rbegin(), values.rend()};
}

CUtensorMapDataType element_type(const TensorMap& map) {
  if (map.rounds_to_tf32) return CU_TENSOR_MAP_DATA_TYPE_TFLOAT32;
  if (map.array.element_bytes() == 1) return CU_TENSOR_MAP_DATA_TYPE_UINT8;
  return map.array.element_bytes() == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16 : CU_TENSOR_MAP_DATA_TYPE_UINT32;
}

CUtensorMapSwizzle swizzle_of(int bytes) {
  switch (bytes) {
    case 32: return CU_TENSOR_MAP_SWIZZLE_32B;
    case 64: return CU_TENSOR_MAP_SWIZZLE_64B;
    case 128: return CU_TENSOR_MAP_SWIZZLE_128B;
    default: return CU_TENSOR_MAP_SWIZZLE_NONE;
  }
}

}  // namespace

void encode_tensor_map(const TensorMap& map, std::byte* address, std::byte* descriptor) {
  const Layout& layout = map.array.layout;
  const auto rank = static_cast<cuuint32_t>(layout.rank());
  const auto sizes = innermost_first<cuuint64_t>(layout.shape);
  std::vector<cuuint64_t> strides;
  int64_t extent = layout.shape.back() * map.array.element_bytes();
  for (int64_t axis = layout.rank() - 2; axis >= 0; --axis) {
    // An axis of size 1 may have any stride in a Layout, but must have a valid one here.
    const int64_t stride =
        layout.shape[axis] == 1 ? Size(round_up(extent, 16)) : layout.strides[axis] * map.array.element_bytes();
    strides.push_back(stride);
    extent += (layout.shape[axis] - 1) * stride;
  }
  std::vector<cuuint32_t> steps(rank, 1);
  std::copy(map.window_strides.rbegin(), map.window_strides.rend(), steps.begin() + 1);

  CUtensorMap result{};
  const CUresult status =
      map.lower_corner.empty()
          ? driver().cuTensorMapEncodeTiled(&result, element_type(map), rank, address, sizes.data(), strides.data(),
                                            innermost_first<cuuint32_t>(map.box).data(), steps.data(),
                                            CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle_of(map.swizzle),
                                            CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE)
          : driver().cuTensorMapEncodeIm2col(&result, element_type(map), rank, address, sizes.data(), strides.data(),
                                             innermost_first<int>(map.lower_corner).data(),
                                             innermost_first<int>(map.upper_corner).data(), map.box[1], map.box[0],
                                             steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle_of(map.swizzle),
                                             CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  check(status, "describing a tensor to TMA");
  // Drivers up to CUDA 13.1 set a bit that lets TMA read past a tensor under 128 KiB. CUTLASS clears it too.
  static const bool needs_workaround = driver_version() <= 13010;
  if (needs_workaround && extent < (128 << 10)) result.opaque[1] &= ~(cuuint64_t{1} << 21);
  std::memcpy(descriptor, &result, sizeof result);
}

}  // namespace ortx::cuda
