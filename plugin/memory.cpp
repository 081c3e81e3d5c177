#include "plugin/memory.h"

#include "cuda_ops/runtime/callers_context.h"

namespace ortx::plugin {

Allocator::Allocator(Gpu& gpu, WholeModelFlag whole_model)
    : OrtAllocator{ORT_API_VERSION}, gpu(gpu), whole_model(std::move(whole_model)) {
  Alloc = Reserve = [](OrtAllocator* self, size_t bytes) {
    return static_cast<Allocator*>(self)->allocate(bytes, nullptr);
  };
  AllocOnStream = [](OrtAllocator* self, size_t bytes, OrtSyncStream* stream) {
    return static_cast<Allocator*>(self)->allocate(bytes, stream);
  };
  Free = [](OrtAllocator* self, void* address) {
    const cuda::CallersContext callers;
    static_cast<Allocator*>(self)->gpu.release(address);
  };
  Info = [](const OrtAllocator* self) { return static_cast<const Allocator*>(self)->gpu.memory_info(); };
}

// An allocator has no status to return, so the cause is logged, and whoever is given no memory refuses it.
void* Allocator::allocate(size_t bytes, const OrtSyncStream* stream) noexcept {
  const cuda::CallersContext callers;
  const Access access = stream ? Access::on_stream : whole_model && *whole_model ? Access::only_ortx : Access::anyone;
  try {
    return gpu.allocate(bytes, access);
  } catch (const std::exception& error) {
    warn(error.what());
    return nullptr;
  }
}

Transfer::Transfer(const Gpus& gpus, bool for_session)
    : OrtDataTransferImpl{ORT_API_VERSION}, gpus(gpus), for_session(for_session) {
  Release = [](OrtDataTransferImpl* self) noexcept { delete static_cast<Transfer*>(self); };
  CanCopy = [](const OrtDataTransferImpl* self, const OrtMemoryDevice* from, const OrtMemoryDevice* to) noexcept {
    const Gpu* source = static_cast<const Transfer*>(self)->find(from);
    const Gpu* target = static_cast<const Transfer*>(self)->find(to);
    const auto is_host = [](const OrtMemoryDevice* memory) {
      return ep_api().MemoryDevice_GetDeviceType(memory) == OrtMemoryInfoDeviceType_CPU;
    };
    return (source || target) && (source || is_host(from)) && (target || is_host(to));
  };
  CopyTensors = [](OrtDataTransferImpl* self, const OrtValue** from, OrtValue** to, OrtSyncStream** streams,
                   size_t count) noexcept {
    return guarded([&] {
      for (size_t i = 0; i < count; ++i)
        static_cast<Transfer*>(self)->copy(from[i], to[i], streams ? streams[i] : nullptr);
    });
  };
}

Gpu* Transfer::find(const OrtMemoryDevice* memory) const {
  const bool is_cuda = ep_api().MemoryDevice_GetDeviceType(memory) == OrtMemoryInfoDeviceType_GPU &&
                       ep_api().MemoryDevice_GetVendorId(memory) == kNvidia &&
                       ep_api().MemoryDevice_GetMemoryType(memory) == OrtDeviceMemoryType_DEFAULT;
  return is_cuda ? gpus.find(ep_api().MemoryDevice_GetDeviceId(memory)) : nullptr;
}

void Transfer::copy(const OrtValue* from, const OrtValue* to, OrtSyncStream* stream) const {
  const Tensor source = borrow(from);
  Gpu* gpu = find(ep_api().Value_GetMemoryDevice(source.on_host() ? to : from));
  if (stream) gpu->wait_for(api().SyncStream_GetHandle(stream));
  gpu->copy(source, borrow(to), for_session && !stream);
}

}  // namespace ortx::plugin
