// The plugin's two entry points, and the factory that they hand to ONNX Runtime.
#include <algorithm>

#include "plugin/machine.h"
#include "plugin/provider.h"

namespace ortx::plugin {
namespace {

class Factory : public OrtEpFactory {
 public:
  Factory() : OrtEpFactory{ORT_API_VERSION} {
    find_gpus();
    GetName = [](const OrtEpFactory*) noexcept { return kProviderName; };
    GetVendor = [](const OrtEpFactory*) noexcept { return "ortx"; };
    GetVendorId = [](const OrtEpFactory*) noexcept { return kNvidia; };
    GetVersion = [](const OrtEpFactory*) noexcept { return ORTX_VERSION; };
    IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
    GetSupportedDevices = [](OrtEpFactory* self, const OrtHardwareDevice* const*, size_t, OrtEpDevice** offered,
                             size_t room, size_t* count) noexcept {
      return guarded([&] { *count = of(self).offer_gpus({offered, room}); });
    };
    CreateEp = [](OrtEpFactory* self, const OrtHardwareDevice* const* devices, const OrtKeyValuePairs* const*,
                  size_t count, const OrtSessionOptions* session, const OrtLogger*, OrtEp** provider) noexcept {
      return guarded([&] { *provider = of(self).create_provider({devices, count}, session); });
    };
    ReleaseEp = [](OrtEpFactory*, OrtEp* provider) noexcept {
      api().ReleaseStatus(guarded([&] { delete static_cast<Provider*>(provider); }));
    };
    CreateAllocator = [](OrtEpFactory* self, const OrtMemoryInfo* memory, const OrtKeyValuePairs*,
                         OrtAllocator** allocator) noexcept {
      return guarded([&] {
        Gpu* gpu = memory ? of(self).gpus_.find(get(api().MemoryInfoGetId, memory)) : nullptr;
        *allocator = gpu ? std::make_unique<Allocator>(*gpu).release() : nullptr;
      });
    };
    ReleaseAllocator = [](OrtEpFactory*, OrtAllocator* allocator) noexcept {
      delete static_cast<Allocator*>(allocator);
    };
    // ONNX Runtime asks for the environment's as it registers the plugin, and then for one in each session.
    CreateDataTransfer = [](OrtEpFactory* self, OrtDataTransferImpl** transfer) noexcept {
      return guarded([&] { *transfer = std::make_unique<Transfer>(of(self).gpus_, of(self).has_sessions_).release(); });
    };
    CreateSyncStreamForDevice = [](OrtEpFactory*, const OrtMemoryDevice*, const OrtKeyValuePairs*,
                                   OrtSyncStreamImpl** stream) noexcept -> OrtStatus* {
      *stream = nullptr;
      return nullptr;
    };
  }

 private:
  static Factory& of(OrtEpFactory* self) { return *static_cast<Factory*>(self); }

  void find_gpus() {
    try {
      for (int index = 0, count = count_gpus(); index < count; ++index)
        if (const Verdict usable = can_use_gpu(index))
          gpus_.push_back(std::make_unique<Gpu>(index));
        else
          warn(fmt::format("ortx offers no device for GPU {}: {}", index, usable.reason));
    } catch (const MachineError& error) {
      warn(fmt::format("ortx offers no device: {}", error.what()));
    }
  }

  size_t offer_gpus(std::span<OrtEpDevice*> offered) {
    const size_t count = std::min(gpus_.size(), offered.size());
    for (size_t i = 0; i < count; ++i) {
      OrtKeyValuePairs* pairs = nullptr;
      api().CreateKeyValuePairs(&pairs);
      const std::unique_ptr<OrtKeyValuePairs, decltype(api().ReleaseKeyValuePairs)> owner(pairs,
                                                                                          api().ReleaseKeyValuePairs);
      api().AddKeyValuePair(pairs, "device_id", std::to_string(gpus_[i]->index()).c_str());
      check(ep_api().CreateEpDevice(this, gpus_[i]->hardware(), pairs, nullptr, &offered[i]));
      check(ep_api().EpDevice_AddAllocatorInfo(offered[i], gpus_[i]->memory_info()));
    }
    return count;
  }

  // Some programs pass every device that has the provider's name. ONNX Runtime then keeps tensors on the first.
  Provider* create_provider(std::span<const OrtHardwareDevice* const> devices, const OrtSessionOptions* session) {
    Gpu* gpu = devices.empty() ? nullptr : gpus_.find(api().HardwareDevice_DeviceId(devices[0]));
    if (!gpu) throw ModelError("ortx was given none of its devices");
    has_sessions_ = true;
    return new Provider(gpus_, *gpu, session);
  }

  Gpus gpus_;
  std::atomic<bool> has_sessions_ = false;
};

}  // namespace
}  // namespace ortx::plugin

extern "C" OrtStatus* CreateEpFactories(const char* /*registered_name*/, const OrtApiBase* base,
                                        const OrtLogger* logger, OrtEpFactory** factories, size_t room, size_t* count) {
  using namespace ortx::plugin;
  if (!connect(*base, logger))
    return base->GetApi(1)->CreateStatus(ORT_FAIL, "the ortx plugin needs ONNX Runtime 1.24 or later");
  return guarded([&] {
    *count = std::min<size_t>(room, 1);
    if (room > 0) factories[0] = new Factory();
  });
}

extern "C" OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) {
  return ortx::plugin::guarded([&] { delete static_cast<ortx::plugin::Factory*>(factory); });
}
