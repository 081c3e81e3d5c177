// The allocator and the copier that ONNX Runtime is given.
#pragma once

#include <atomic>

#include "plugin/gpu.h"

namespace ortx::plugin {

// Set once ortx has taken every node of a session. The session's allocator may outlive it.
using WholeModelFlag = std::shared_ptr<std::atomic<bool>>;

struct Allocator : OrtAllocator {
  explicit Allocator(Gpu& gpu, WholeModelFlag whole_model = nullptr);

  void* allocate(size_t bytes, const OrtSyncStream* stream) noexcept;

  Gpu& gpu;
  WholeModelFlag whole_model;
};

struct Transfer : OrtDataTransferImpl {
  Transfer(const Gpus& gpus, bool for_session);

  Gpu* find(const OrtMemoryDevice* memory) const;
  void copy(const OrtValue* from, const OrtValue* to, OrtSyncStream* stream) const;

  const Gpus& gpus;
  bool for_session;  // Otherwise it serves the program's own copies.
};

}  // namespace ortx::plugin
