#pragma once

#include <map>

#include "engine/values/tensor.h"

namespace ortx {

// For each tensor on a device, what it would hold had the reference done all the work so far. Shadows go by address,
// so they follow tensors through loops, sequences and rows cut from them.
class Shadows {
 public:
  void set(const Tensor& on_device, const Tensor& shadow);
  // It shares its elements with the shadow that was set. A host tensor is its own shadow.
  Tensor of(const Tensor& tensor) const;

 private:
  struct Entry {
    std::weak_ptr<std::byte> owner;
    Tensor shadow;
  };
  std::map<const std::byte*, Entry> entries_;
  size_t entries_after_sweep_ = 0;
};

}  // namespace ortx
