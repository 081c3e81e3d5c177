#include "engine/check/shadows.h"

#include "engine/support/error.h"

namespace ortx {

void Shadows::set(const Tensor& on_device, const Tensor& shadow) {
  if (on_device.size() == 0) return;
  // Whatever else starts inside it has been freed.
  entries_.erase(entries_.lower_bound(on_device.bytes()),
                 entries_.lower_bound(on_device.bytes() + on_device.byte_size()));
  entries_[on_device.bytes()] = {on_device.storage(), shadow};
  if (entries_.size() <= 2 * entries_after_sweep_) return;
  std::erase_if(entries_, [](const auto& entry) { return entry.second.owner.expired(); });
  entries_after_sweep_ = entries_.size();
}

Tensor Shadows::of(const Tensor& tensor) const {
  if (tensor.on_host()) return tensor;
  if (tensor.size() == 0) return {tensor.type(), tensor.shape()};
  auto found = entries_.upper_bound(tensor.bytes());
  ensure(found != entries_.begin(), "a device tensor has no shadow");
  const auto& [address, entry] = *--found;
  const int64_t offset = tensor.bytes() - address;
  ensure(offset + tensor.byte_size() <= entry.shadow.byte_size(), "a device tensor has no shadow");
  return {tensor.type(), tensor.shape(), {entry.shadow.storage(), entry.shadow.bytes() + offset}};
}

}  // namespace ortx
