// What plans need from the machine. The CUDA driver is the one real backend; tests have others.
#pragma once

#include "cuda_ops/launcher.h"
#include "cuda_ops/runtime/digest.h"

namespace ortx::cuda {

inline constexpr int64_t kBufferAlignment = 256;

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
  virtual KernelHandle load(const KernelSource& source) = 0;
  virtual void encode(const TensorMap& map, std::byte* address, std::byte* descriptor) = 0;
  virtual std::unique_ptr<Queue> open_queue() = 0;
};

}  // namespace ortx::cuda
