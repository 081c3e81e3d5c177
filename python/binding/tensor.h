// An ortx_tensor in Python, and its ways in and out through DLPack.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "binding/status.h"

namespace ortx::python {

class Tensor {
 public:
  explicit Tensor(ortx_tensor* handle, nb::object owner = {});
  static Tensor wrap(uintptr_t address, size_t bytes, int32_t device, int32_t type, const std::vector<int64_t>& shape,
                     nb::object owner);

  // These two give nothing for a tensor with gaps, or in another order.
  // Through the table of C functions that some frameworks have, which is many times faster. Nothing if there is none.
  static std::optional<Tensor> from_exchange(nb::handle object);
  static std::optional<Tensor> from_capsule(nb::handle capsule);  // What __dlpack__ gave.

  nb::object to_exchange(nb::handle like) const;  // A tensor of that one's framework, or None if it has no such table.
  nb::object to_capsule(bool versioned) const;

  ortx_tensor* handle() const { return handle_.get(); }
  const ortx_tensor_info& info() const { return *info_; }
  uintptr_t stream() const { return stream_; }  // After from_exchange: its framework's current one.

 private:
  std::shared_ptr<ortx_tensor> handle_;  // Exports share it, and may end on a thread that has no GIL.
  const ortx_tensor_info* info_ = nullptr;
  nb::object owner_;  // Of borrowed memory.
  uintptr_t stream_ = 0;
};

}  // namespace ortx::python
