#pragma once

#include <algorithm>

#include "engine/values/tensor.h"

namespace ortx {

// A tensor over a file's bytes. Files may spell true as any byte but 0, and kernels expect 1, so those are copied.
inline Tensor borrow_tensor(DType type, const Shape& shape, std::shared_ptr<std::byte> data) {
  Tensor stored(type, shape, std::move(data));
  if (type != DType::boolean) return stored;
  Tensor truths(type, shape);
  std::transform(stored.bytes(), stored.bytes() + stored.size(), truths.bytes(),
                 [](std::byte byte) { return std::min(byte, std::byte{1}); });
  return truths;
}

}  // namespace ortx
