// What plans need from the machine. The CUDA driver is the one real backend; tests have others.
#pragma once

#include "cuda_ops/launcher.h"
#include "cuda_ops/runtime/digest.h"

namespace ortx::cuda {

inline constexpr int64_t kBufferAlignment = 256;
// From this size on, pinned host memory is copied where it lies. Less goes as fast through a staging buffer.
inline constexpr int64_t kSmallestDirectCopy = 128 << 10;

// A translation unit with one `extern "C"` kernel, which takes one struct.
struct KernelSource {
  std::string name;
  std::string text;
  Digest digest;  // Of the text.
};

using KernelHandle = void*;

// A launch with every size and address filled in.
struct BoundLaunch {
  KernelHandle kernel = nullptr;
  Grid grid;
  std::vector<std::byte> arguments;
  LibraryCall call;  // In place of a kernel. The arguments are then the addresses of its arrays.
};

class Replay {
 public:
  virtual ~Replay() = default;
  virtual void enqueue() = 0;
};

// Work runs in the order in which it is queued.
class Queue {
 public:
  virtual ~Queue() = default;
  // Between any two places. The host's side may be reused, or read, as soon as this returns.
  virtual void copy(std::byte* to, Place to_place, const std::byte* from, Place from_place, int64_t bytes) = 0;
  virtual void launch(std::span<const BoundLaunch> launches) = 0;
  virtual std::unique_ptr<Replay> capture(std::span<const BoundLaunch> launches) = 0;
  virtual void synchronize() = 0;
  virtual uint64_t* fault_flag() = 0;  // Both the host and kernels can reach it.
  virtual void* native_stream() { return nullptr; }
  virtual bool is_idle(void* /*stream*/) { return false; }
  // Order this queue and a caller's CUstream, without the host waiting for either.
  virtual void wait_for(void* /*stream*/) {}
  virtual void make_wait(void* /*stream*/) {}
};

// Safe to use from several threads.
class Backend {
 public:
  virtual ~Backend() = default;
  virtual const Target& target() const = 0;
  virtual std::string id() const = 0;
  virtual std::string name() const = 0;
  virtual std::byte* allocate(int64_t bytes) = 0;  // Null if there is no room.
  virtual void release(std::byte* address) noexcept = 0;
  virtual int64_t free_bytes() const { return INT64_MAX; }
  virtual void make_current() const noexcept {}  // For this thread, before it calls a library.
  virtual std::shared_ptr<std::byte> allocate_pinned(int64_t /*bytes*/) { return nullptr; }  // Null if it cannot.
  // False for a caller's address that certainly cannot be used as memory of the host, or of this device.
  virtual bool can_reach(const std::byte* /*address*/, Place /*place*/) const { return true; }
  // Unlike its handle, this is never that of another CUstream. Throws ModelError if the stream is being captured.
  virtual uint64_t stream_id(void* stream) const { return reinterpret_cast<uintptr_t>(stream); }
  virtual KernelHandle load(const KernelSource& source) = 0;
  virtual KernelHandle load_code(const KernelSource& source, const std::string& /*cubin*/) { return load(source); }
  virtual void encode(const TensorMap& map, std::byte* address, std::byte* descriptor) = 0;
  virtual std::unique_ptr<Queue> open_queue() = 0;
};

}  // namespace ortx::cuda
