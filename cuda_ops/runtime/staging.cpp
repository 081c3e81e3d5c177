#include "cuda_ops/runtime/staging.h"

#include <bit>
#include <deque>
#include <mutex>

#include "cuda_ops/runtime/parallel_copy.h"

namespace ortx::cuda {
namespace {

constexpr std::string_view kDoing = "copying a tensor";
constexpr int64_t kBufferBytes = 1 << 20;

int64_t piece_bytes(int64_t bytes, int64_t offset) { return std::min<int64_t>(bytes - offset, kBufferBytes); }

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

// Pinned memory needs no staging. False, with nothing copied, for any other.
bool copy_directly(std::byte* to, const std::byte* from, const std::byte* on_host, int64_t bytes, CUstream stream) {
  if (bytes < kSmallestDirectCopy) return false;
  const PointerInfo info = describe_pointer(on_host);
  if (info.memory_type != CU_MEMORYTYPE_HOST || std::bit_cast<CUdeviceptr>(on_host + bytes) > info.start + info.bytes)
    return false;
  queue_copy(to, from, bytes, stream);
  check(driver().cuStreamSynchronize(stream), "running kernels");
  return true;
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

// In both directions, this thread talks to the driver about one piece while the workers copy another.
void Staging::upload(std::byte* to, const std::byte* from, int64_t bytes, CUstream stream) {
  if (copy_directly(to, from, from, bytes, stream)) return;
  std::optional<Piece> filled;
  const auto send = [&](int64_t offset) {
    queue_copy(to + offset, filled->pinned, piece_bytes(bytes, offset), stream);
    check(driver().cuEventRecord(filled->copied, stream), kDoing);
  };

  int64_t offset = 0;
  for (; offset < bytes; offset += kBufferBytes) {
    const Piece piece = take(piece_bytes(bytes, offset));
    const ParallelCopy filling(piece.pinned, from + offset, piece_bytes(bytes, offset));
    if (filled) send(offset - kBufferBytes);
    filled = piece;
  }
  if (filled) send(offset - kBufferBytes);
}

void Staging::download(std::byte* to, const std::byte* from, int64_t bytes, CUstream stream) {
  if (copy_directly(to, from, to, bytes, stream)) return;
  std::deque<Piece> on_their_way;
  int64_t asked = 0;
  const auto ask_for_more = [&] {
    // One buffer is left for the piece that is being emptied.
    for (; asked < bytes && on_their_way.size() + 1 < buffers_.size(); asked += kBufferBytes) {
      const Piece& piece = on_their_way.emplace_back(take(piece_bytes(bytes, asked)));
      queue_copy(piece.pinned, from + asked, piece_bytes(bytes, asked), stream);
      check(driver().cuEventRecord(piece.copied, stream), kDoing);
    }
  };

  ask_for_more();
  ParallelCopy::expect(bytes);  // The workers wake while the kernels still run.
  for (int64_t offset = 0; offset < bytes; offset += kBufferBytes) {
    const Piece piece = on_their_way.front();
    on_their_way.pop_front();
    check(driver().cuEventSynchronize(piece.copied), "running kernels");
    const ParallelCopy emptying(to + offset, piece.pinned, piece_bytes(bytes, offset));
    ask_for_more();
  }
}

}  // namespace ortx::cuda
