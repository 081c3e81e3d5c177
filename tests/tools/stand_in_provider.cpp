// An execution provider that, like ONNX Runtime's CUDA provider, returns while its work is still queued on a stream.
// It takes the node named "slow", and after a pause copies that node's first input to its output. Both are int64.
#include <cuda.h>
#include <dlfcn.h>
#include <onnxruntime_c_api.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <vector>

#define QUOTE(name) #name
#define DRIVER(name) reinterpret_cast<decltype(&(name))>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), QUOTE(name)))

namespace {

constexpr const char* kName = "StandInExecutionProvider";
constexpr uint32_t kNvidia = 0x10DE;
constexpr useconds_t kPause = 30'000;

const OrtApi* api = nullptr;
OrtMemoryInfo* memory_info = nullptr;

void check(const OrtStatus* status) {
  if (status) std::abort();
}
void check(CUresult result) {
  if (result != CUDA_SUCCESS) std::abort();
}

void make_current() {
  CUcontext context = nullptr;
  check(DRIVER(cuInit)(0));
  check(DRIVER(cuDevicePrimaryCtxRetain)(&context, 0));
  check(DRIVER(cuCtxSetCurrent)(context));
}

struct Notification : OrtSyncNotificationImpl {
  explicit Notification(CUstream source) : OrtSyncNotificationImpl{ORT_API_VERSION}, stream(source) {
    Release = [](OrtSyncNotificationImpl* self) noexcept { delete static_cast<Notification*>(self); };
    Activate = [](OrtSyncNotificationImpl*) noexcept -> OrtStatus* { return nullptr; };
    WaitOnDevice = [](OrtSyncNotificationImpl* self, OrtSyncStream*) noexcept { return self->WaitOnHost(self); };
    WaitOnHost = [](OrtSyncNotificationImpl* self) noexcept -> OrtStatus* {
      check(DRIVER(cuStreamSynchronize)(static_cast<Notification*>(self)->stream));
      return nullptr;
    };
  }
  CUstream stream;
};

struct Stream : OrtSyncStreamImpl {
  Stream() : OrtSyncStreamImpl{ORT_API_VERSION} {
    make_current();
    check(DRIVER(cuStreamCreate)(&stream, CU_STREAM_NON_BLOCKING));
    Release = [](OrtSyncStreamImpl* self) noexcept { delete static_cast<Stream*>(self); };
    GetHandle = [](OrtSyncStreamImpl* self) noexcept -> void* { return static_cast<Stream*>(self)->stream; };
    CreateNotification = [](OrtSyncStreamImpl* self, OrtSyncNotificationImpl** made) noexcept -> OrtStatus* {
      *made = new (std::nothrow) Notification(static_cast<Stream*>(self)->stream);
      return nullptr;
    };
    Flush = [](OrtSyncStreamImpl* self) noexcept -> OrtStatus* {
      check(DRIVER(cuStreamSynchronize)(static_cast<Stream*>(self)->stream));
      return nullptr;
    };
    OnSessionRunEnd = [](OrtSyncStreamImpl*) noexcept -> OrtStatus* { return nullptr; };
  }
  CUstream stream = nullptr;
};

OrtStatus* copy_slowly(OrtNodeComputeInfo* /*node*/, void* /*state*/, OrtKernelContext* context) {
  const OrtValue* input = nullptr;
  ONNXTensorElementDataType type{};
  const int64_t* shape = nullptr;
  size_t rank = 0;
  check(api->KernelContext_GetInput(context, 0, &input));
  check(api->GetTensorElementTypeAndShapeDataReference(input, &type, &shape, &rank));
  OrtValue* output = nullptr;
  check(api->KernelContext_GetOutput(context, 0, shape, rank, &output));

  const void* from = nullptr;
  void* to = nullptr;
  size_t bytes = 0;
  void* stream = nullptr;
  check(api->GetTensorData(input, &from));
  check(api->GetTensorMutableData(output, &to));
  check(api->GetTensorSizeInBytes(input, &bytes));
  check(api->KernelContext_GetGPUComputeStream(context, &stream));
  make_current();
  check(DRIVER(cuLaunchHostFunc)(static_cast<CUstream>(stream), [](void*) { usleep(kPause); }, nullptr));
  check(DRIVER(cuMemcpyAsync)(reinterpret_cast<CUdeviceptr>(to), reinterpret_cast<CUdeviceptr>(from), bytes,
                              static_cast<CUstream>(stream)));
  return nullptr;
}

OrtStatus* claim_slow_node(OrtEp* /*provider*/, const OrtGraph* graph, OrtEpGraphSupportInfo* support) noexcept {
  size_t count = 0;
  check(api->Graph_GetNumNodes(graph, &count));
  std::vector<const OrtNode*> nodes(count);
  check(api->Graph_GetNodes(graph, nodes.data(), count));
  const OrtNodeFusionOptions options{.ort_version_supported = ORT_API_VERSION, .drop_constant_initializers = true};
  for (const OrtNode* node : nodes) {
    const char* name = nullptr;
    check(api->Node_GetName(node, &name));
    if (std::strcmp(name, "slow") == 0)
      check(api->GetEpApi()->EpGraphSupportInfo_AddNodesToFuse(support, &node, 1, &options));
  }
  return nullptr;
}

OrtEp make_provider() {
  static OrtNodeComputeInfo node{.ort_version_supported = ORT_API_VERSION,
                                 .CreateState = [](auto*, auto*, void**) -> OrtStatus* { return nullptr; },
                                 .Compute = copy_slowly,
                                 .ReleaseState = [](auto*, void*) {}};
  OrtEp provider{ORT_API_VERSION};
  provider.GetName = [](const OrtEp*) noexcept { return kName; };
  provider.GetCapability = claim_slow_node;
  provider.Compile = [](auto*, auto**, auto**, size_t, OrtNodeComputeInfo** made, auto**) noexcept -> OrtStatus* {
    *made = &node;
    return nullptr;
  };
  provider.ReleaseNodeComputeInfos = [](auto*, auto**, size_t) noexcept {};
  return provider;
}

// It never frees, so no block is reused while the stream is busy.
OrtAllocator make_allocator() {
  OrtAllocator allocator{ORT_API_VERSION};
  allocator.Alloc = allocator.Reserve = [](OrtAllocator*, size_t bytes) {
    CUdeviceptr address = 0;
    make_current();
    check(DRIVER(cuMemAlloc)(&address, bytes));
    return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
  };
  allocator.Free = [](OrtAllocator*, void*) {};
  allocator.Info = [](const OrtAllocator*) -> const OrtMemoryInfo* { return memory_info; };
  return allocator;
}

OrtStatus* offer_device(OrtEpFactory* factory, const OrtHardwareDevice* const* /*found*/, size_t /*found_count*/,
                        OrtEpDevice** offered, size_t /*room*/, size_t* count) noexcept {
  const OrtEpApi& ep_api = *api->GetEpApi();
  OrtHardwareDevice* hardware = nullptr;
  check(ep_api.CreateHardwareDevice(OrtHardwareDeviceType_GPU, kNvidia, 0, "NVIDIA", nullptr, &hardware));
  check(api->CreateMemoryInfo_V2("StandIn", OrtMemoryInfoDeviceType_GPU, kNvidia, 0, OrtDeviceMemoryType_DEFAULT, 0,
                                 OrtDeviceAllocator, &memory_info));
  check(ep_api.CreateEpDevice(factory, hardware, nullptr, nullptr, offered));
  *count = 1;
  return ep_api.EpDevice_AddAllocatorInfo(*offered, memory_info);
}

OrtEpFactory make_factory() {
  static OrtEp provider = make_provider();
  static OrtAllocator allocator = make_allocator();
  OrtEpFactory factory{ORT_API_VERSION};
  factory.GetName = factory.GetVendor = [](const OrtEpFactory*) noexcept { return kName; };
  factory.GetVendorId = [](const OrtEpFactory*) noexcept { return kNvidia; };
  factory.GetVersion = [](const OrtEpFactory*) noexcept { return "1.0.0"; };
  factory.GetSupportedDevices = offer_device;
  factory.CreateEp = [](auto*, auto*, auto*, size_t, auto*, auto*, OrtEp** made) noexcept -> OrtStatus* {
    *made = &provider;
    return nullptr;
  };
  factory.ReleaseEp = [](auto*, auto*) noexcept {};
  factory.CreateAllocator = [](auto*, auto*, auto*, OrtAllocator** made) noexcept -> OrtStatus* {
    *made = &allocator;
    return nullptr;
  };
  factory.ReleaseAllocator = [](auto*, auto*) noexcept {};
  factory.CreateDataTransfer = [](auto*, OrtDataTransferImpl** made) noexcept -> OrtStatus* {
    *made = nullptr;  // So that the plugin's copies are used.
    return nullptr;
  };
  factory.IsStreamAware = [](const OrtEpFactory*) noexcept { return true; };
  factory.CreateSyncStreamForDevice = [](auto*, auto*, auto*, OrtSyncStreamImpl** made) noexcept -> OrtStatus* {
    *made = new (std::nothrow) Stream();
    return nullptr;
  };
  return factory;
}

}  // namespace

extern "C" OrtStatus* CreateEpFactories(const char* /*name*/, const OrtApiBase* base, const OrtLogger* /*logger*/,
                                        OrtEpFactory** factories, size_t /*room*/, size_t* count) {
  static OrtEpFactory factory = make_factory();
  api = base->GetApi(ORT_API_VERSION);
  *factories = &factory;
  *count = 1;
  return nullptr;
}

extern "C" OrtStatus* ReleaseEpFactory(OrtEpFactory* /*factory*/) { return nullptr; }
