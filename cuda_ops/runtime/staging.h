#pragma once

#include <array>

#include "cuda_ops/runtime/driver.h"

namespace ortx::cuda {

// An asynchronous copy. Either side is on the device, or pinned.
void queue_copy(std::byte* to, const std::byte* from, int64_t bytes, CUstream stream);

// Copies between the device and the host. Ordinary memory goes through a ring of pinned buffers. Several cores fill or
// empty one while the GPU works on another, and a buffer is reused only once the event after its last copy has passed.
class Staging {
 public:
  void upload(std::byte* to, const std::byte* from, int64_t bytes, CUstream stream);    // `from` is then free.
  void download(std::byte* to, const std::byte* from, int64_t bytes, CUstream stream);  // `to` is then filled.

 private:
  struct Buffer {
    std::shared_ptr<std::byte> memory;
    Owned<CUevent> last_copy{nullptr, driver().cuEventDestroy};
    int64_t used = 0;
  };
  struct Piece {
    std::byte* pinned;
    CUevent copied;
  };

  Piece take(int64_t bytes);

  std::array<Buffer, 4> buffers_;
  size_t current_ = 0;
};

}  // namespace ortx::cuda
