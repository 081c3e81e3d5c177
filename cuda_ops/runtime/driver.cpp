#include "cuda_ops/runtime/driver.h"

#include <array>
#include <map>
#include <mutex>

#include "cuda_ops/cuda_device.h"
#include "cuda_ops/runtime/compiler.h"
#include "cuda_ops/runtime/digest.h"

namespace ortx::cuda {
namespace {

constexpr int kOldestArch = 80;

const Driver& functions() {
  static const Driver api;
  return api;
}

int read_attribute(CUdevice device, CUdevice_attribute which) {
  int value = 0;
  check(driver().cuDeviceGetAttribute(&value, which, device), "reading the GPU's properties");
  return value;
}

CUdevice device_at(int index) {
  const int count = gpu_count();
  if (index < 0 || index >= count) throw MachineError("there is no cuda:{}: this machine has {} GPU(s)", index, count);
  CUdevice device = 0;
  check(driver().cuDeviceGet(&device, index), "opening the GPU");
  return device;
}

std::string name_of(CUdevice device) {
  std::array<char, 256> name{};
  check(driver().cuDeviceGetName(name.data(), name.size(), device), "opening the GPU");
  return name.data();
}

int arch_of(CUdevice device) {
  return 10 * read_attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
         read_attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
}

class DriverBackend final : public Backend {
 public:
  explicit DriverBackend(int index) : index_(index), device_(device_at(index)), name_(name_of(device_)) {
    if (const Verdict usable = is_usable_gpu(index); !usable)
      throw MachineError("{}; pick another GPU, or use --device cpu", usable.reason);
    target_ = {.arch = arch_of(device_),
               .multiprocessors = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
               .shared_bytes = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)};
    // Clocks are in kHz, and memory moves data on both edges. The rates are those of sums in float32.
    target_.peak_bytes = 2e-3 * attribute(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE) *
                         attribute(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH) / 8;
    const int flops_in_cycle = target_.arch == 90 ? 4096 : target_.arch == 80 ? 2048 : 0;
    target_.peak_flops = 1e-3 * attribute(CU_DEVICE_ATTRIBUTE_CLOCK_RATE) * target_.multiprocessors * flops_in_cycle;
    check(driver().cuDevicePrimaryCtxRetain(&context_, device_), "creating a CUDA context");
    if (attribute(CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH) == 0) return;
    current();
    find_cluster_sizes(target_);
  }

  const Target& target() const override { return target_; }
  std::string id() const override { return fmt::format("cuda:{}", index_); }
  std::string name() const override { return name_; }

  std::byte* allocate(int64_t bytes) override {
    CUdeviceptr address = 0;
    const CUresult result = current().cuMemAlloc(&address, bytes);
    if (result != CUDA_ERROR_OUT_OF_MEMORY) check(result, "allocating GPU memory");
    return std::bit_cast<std::byte*>(address);
  }
  void release(std::byte* address) noexcept override { current().cuMemFree(std::bit_cast<CUdeviceptr>(address)); }
  int64_t free_bytes() const override {
    size_t free = 0;
    size_t total = 0;
    check(current().cuMemGetInfo(&free, &total), "asking how much GPU memory is free");
    return static_cast<int64_t>(free);
  }
  void make_current() const noexcept override { current(); }

  std::shared_ptr<std::byte> allocate_pinned(int64_t bytes) override {
    void* memory = nullptr;
    const CUresult result = current().cuMemHostAlloc(&memory, std::max<int64_t>(bytes, 1), CU_MEMHOSTALLOC_PORTABLE);
    if (result == CUDA_ERROR_OUT_OF_MEMORY) return nullptr;
    check(result, "allocating pinned memory");
    return {static_cast<std::byte*>(memory), [&api = api_, context = context_](std::byte* block) {
              api.cuCtxPushCurrent(context);
              api.cuMemFreeHost(block);
              api.cuCtxPopCurrent(nullptr);
            }};
  }
  bool can_reach(const std::byte* address, Place place) const override {
    const PointerInfo info = describe_pointer(address);
    if (info.managed || info.memory_type == CU_MEMORYTYPE_HOST) return true;
    if (info.memory_type != CU_MEMORYTYPE_DEVICE) return place == Place::host;
    return place == Place::device && info.device == index_;
  }
  uint64_t stream_id(void* stream) const override {
    constexpr std::string_view kDoing = "examining the caller's stream";
    CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
    check(current().cuStreamIsCapturing(static_cast<CUstream>(stream), &capture), kDoing);
    if (capture != CU_STREAM_CAPTURE_STATUS_NONE)
      throw ModelError("the stream is being captured, and a run cannot be part of the caller's CUDA graph");
    unsigned long long id = 0;
    check(api_.cuStreamGetId(static_cast<CUstream>(stream), &id), kDoing);
    return id;
  }

  // Modules are never unloaded, so each is loaded once, however many devices come and go over this backend.
  KernelHandle load(const KernelSource& source) override {
    if (const std::scoped_lock lock(mutex_); loaded_.contains(source.digest)) return loaded_[source.digest];
    return load_code(source, compile_kernel(source, target_.arch));
  }
  KernelHandle load_code(const KernelSource& source, const std::string& cubin) override {
    const Digest& key = source.digest;
    if (const std::scoped_lock lock(mutex_); loaded_.contains(key)) return loaded_[key];
    const Driver& api = current();
    CUmodule module = nullptr;
    CUfunction function = nullptr;
    int static_bytes = 0;
    constexpr std::string_view kDoing = "loading a kernel";
    check(api.cuModuleLoadData(&module, cubin.data()), kDoing);
    check(api.cuModuleGetFunction(&function, module, source.name.c_str()), kDoing);
    check(api.cuFuncGetAttribute(&static_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function), kDoing);
    check(api.cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                 static_cast<int>(target_.shared_bytes) - static_bytes),
          kDoing);
    if (target_.arch >= 90)
      check(api.cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1), kDoing);
    const std::scoped_lock lock(mutex_);
    return loaded_[key] = function;
  }

  void encode(const TensorMap& map, std::byte* address, std::byte* descriptor) override {
    current();
    encode_tensor_map(map, address, descriptor);
  }
  std::unique_ptr<Queue> open_queue() override { return open_driver_queue(context_, target_); }

 private:
  int attribute(CUdevice_attribute which) const { return read_attribute(device_, which); }
  const Driver& current() const noexcept {
    api_.cuCtxSetCurrent(context_);
    return api_;
  }

  const Driver& api_ = driver();
  int index_;
  CUdevice device_;
  CUcontext context_ = nullptr;
  std::string name_;
  Target target_;
  std::mutex mutex_;
  std::map<Digest, KernelHandle> loaded_;
};

}  // namespace

int driver_version() {
  int version = 0;
  check(functions().cuDriverGetVersion(&version), "reading the driver's version");
  return version;
}

const Driver& driver() {
  static const Driver& api = []() -> const Driver& {
    if (const int version = driver_version(); version < CUDA_VERSION / 1000 * 1000)
      throw MachineError(
          "the NVIDIA driver supports CUDA {}.{}, and ortx needs {}.0; update it to version 580 or later",
          version / 1000, version % 1000 / 10, CUDA_VERSION / 1000);
    check(functions().cuInit(0), "starting the NVIDIA driver");
    return functions();
  }();
  return api;
}

void check(CUresult result, std::string_view doing) {
  if (result == CUDA_SUCCESS) return;
  const char* text = nullptr;
  functions().cuGetErrorString(result, &text);
  throw MachineError("CUDA error {} while {}: {}", static_cast<int>(result), doing, text ? text : "unknown error");
}

PointerInfo describe_pointer(const std::byte* address) {
  PointerInfo info;
  std::array attributes{CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                        CU_POINTER_ATTRIBUTE_RANGE_SIZE};
  std::array<void*, attributes.size()> fields{&info.memory_type, &info.managed, &info.device, &info.start, &info.bytes};
  check(driver().cuPointerGetAttributes(attributes.size(), attributes.data(), fields.data(),
                                        std::bit_cast<CUdeviceptr>(address)),
        "examining an address");
  return info;
}

int gpu_count() {
  int count = 0;
  check(driver().cuDeviceGetCount(&count), "counting GPUs");
  return count;
}

Verdict is_usable_gpu(int index) {
  const CUdevice device = device_at(index);
  if (arch_of(device) >= kOldestArch) return yes();
  return no("{} is sm_{}, and ortx needs sm_{} (Ampere) or later", name_of(device), arch_of(device), kOldestArch);
}

int first_usable_gpu() {
  for (int index = 0; index < gpu_count(); ++index)
    if (is_usable_gpu(index)) return index;
  return 0;
}

std::shared_ptr<Backend> open_driver_backend(int index) { return std::make_shared<DriverBackend>(index); }

}  // namespace ortx::cuda
