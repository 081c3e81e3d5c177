#include "cuda_ops/runtime/staging.h"

#include <bit>
#include <cstring>
#include <deque>
#include <mutex>

namespace ortx::cuda {
namespace {

constexpr std::string_view kDoing = "copying a tensor";
constexpr int64_t kBufferBytes = 1 << 20;

// Pinning memory is slow, and freeing it waits for every stream, so a buffer is kept for the next stream.
std::shared_ptr<std::byte> borrow_pinned_buffer() {
  struct Spares {
    std::mutex mutex;
    std::vector<void*> buffers;
  };
  static const auto spares = std::make_shared<Spares>();
  void* memory = nullptr;
  if (const std::scoped_lock lock(spares->mutex); !spares->buffers.empty()) {
    memory = spares->buffers.back();
    spares->buffers.pop_back();
  }
  if (!memory)
    check(driver().cuMemHostAlloc(&memory, kBufferBytes, CU_MEMHOSTALLOC_PORTABLE), "allocating pinned memory");
  return {static_cast<std::byte*>(memory), [home = spares](std::byte* buffer) {
            const std::scoped_lock lock(home->mutex);
            home->buffers.push_back(buffer);
          }};
}

}  // namespace

void queue_copy(std::byte* to, const std::byte* from, int64_t bytes, CUstream stream) {
  check(driver().cuMemcpyAsync(std::bit_cast<CUdeviceptr>(to), std::bit_cast<CUdeviceptr>(from), bytes, stream),
        kDoing);
}

// Small copies share a buffer, so that a model with many inputs does not wait between them.
Staging::Piece Staging::take(int64_t bytes) {
  if (buffers_[current_].used + bytes > kBufferBytes) {
    current_ = (current_ + 1) % buffers_.size();
    if (buffers_[current_].last_copy) check(driver().cuEventSynchronize(buffers_[current_].last_copy.get()), kDoing);
    buffers_[current_].used = 0;
  }
  Buffer& buffer = buffers_[current_];
  if (!buffer.last_copy) {
    buffer.memory = borrow_pinned_buffer();
    CUevent event = nullptr;
    check(driver().cuEventCreate(&event, CU_EVENT_DISABLE_TIMING), "creating an event");
    buffer.last_copy.reset(event);
  }
  const Piece piece{buffer.memory.get() + buffer.used, buffer.last_copy.get()};
  buffer.used += round_up(bytes, kBufferAlignment);
  return piece;
}

void Staging::upload(std::byte* to, const std::byte* from, int64_t bytes, CUstream stream) {
  for (int64_t offset = 0; offset < bytes; offset += kBufferBytes) {
    const int64_t size = std::min(bytes - offset, kBufferBytes);
    const Piece piece = take(size);
    std::memcpy(piece.pinned, from + offset, size);
    queue_copy(to + offset, piece.pinned, size, stream);
    check(driver().cuEventRecord(piece.copied, stream), kDoing);
  }
}

void Staging::download(std::byte* to, const std::byte* from, int64_t bytes, CUstream stream) {
  std::deque<Piece> on_their_way;
  for (int64_t asked = 0, arrived = 0; arrived < bytes; arrived += kBufferBytes) {
    for (; asked < bytes && on_their_way.size() < buffers_.size(); asked += kBufferBytes) {
      const int64_t size = std::min(bytes - asked, kBufferBytes);
      const Piece& piece = on_their_way.emplace_back(take(size));
      queue_copy(piece.pinned, from + asked, size, stream);
      check(driver().cuEventRecord(piece.copied, stream), kDoing);
    }
    check(driver().cuEventSynchronize(on_their_way.front().copied), "running kernels");
    std::memcpy(to + arrived, on_their_way.front().pinned, std::min(bytes - arrived, kBufferBytes));
    on_their_way.pop_front();
  }
}

}  // namespace ortx::cuda
