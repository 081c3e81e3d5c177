#include "cuda_ops/libraries/cudnn.h"

#include "cuda_ops/libraries/cudnn_graph.h"
#include "engine/support/log.h"
#include "registry/op.h"

namespace ortx::cuda {
namespace {

constexpr size_t kMajorVersion = 9;
static_assert(CUDNN_MAJOR == kMajorVersion, "the headers must be those of the library that is opened");
constexpr const char* kAdvice =
    "ortx's own kernels run instead; for a second opinion, install all of cuDNN 9 for CUDA 13";

SharedLibrary open_main_library() {
  try {
    return {"libcudnn.so.9", kAdvice};
  } catch (const MachineError&) {
    // Another version is worth naming, since its owner believes that cuDNN is installed.
    for (const char* other : {"libcudnn.so", "libcudnn.so.8", "libcudnn.so.10"}) try {
        return {other, kAdvice};
      } catch (const MachineError&) {
        continue;
      }
    throw;
  }
}

// cuDNN loads its parts on first use, and aborts the process if one is missing. So they are loaded here first, from
// where it looks: beside itself, and then on the loader's path.
void open_parts(const std::filesystem::path& folder) {
  for (const char* part : {"graph", "ops", "cnn", "heuristic", "engines_precompiled", "engines_runtime_compiled"}) {
    const std::string name = fmt::format("libcudnn_{}.so.{}", part, kMajorVersion);
    SharedLibrary(std::filesystem::exists(folder / name) ? (folder / name).string() : name, kAdvice);
  }
}

CudnnApi open_cudnn() {
  SharedLibrary library = open_main_library();
  // The major version counts in ten thousands from 9 on, and counted in thousands before.
  const size_t version = library.function<decltype(cudnnGetVersion)>("cudnnGetVersion")();
  const size_t unit = version < 10000 ? 1000 : 10000;
  const std::string found =
      fmt::format("{}.{}.{} at {}", version / unit, version % unit / 100, version % 100, library.path().string());
  if (version / unit != kMajorVersion)
    throw MachineError("found cuDNN {}, but only version {} will do; {}", found, kMajorVersion, kAdvice);
  open_parts(library.path().parent_path());
  for (const char* check : {"cudnnGraphVersionCheck", "cudnnOpsVersionCheck", "cudnnCnnVersionCheck"})
    if (library.function<decltype(cudnnGraphVersionCheck)>(check)() != CUDNN_STATUS_SUCCESS)
      throw MachineError("the parts of cuDNN {} differ in version; {}", found, kAdvice);
  log_info("opened cuDNN {}", found);
  return {std::move(library), found};
}

Handle create_handle(void* stream) {
  const CudnnApi& api = cudnn_api();
  Shared<cudnnHandle_t> handle = create_cudnn_object(api.cudnnCreate, api.cudnnDestroy, "creating a handle");
  check_cudnn(api.cudnnSetStream(handle.get(), static_cast<cudaStream_t>(stream)), "binding a stream");
  return handle;
}

std::string describe_cudnn(Libraries* libraries) {
  std::string found = cudnn_api().description;
  const Array image{0, DType::f32, Layout::dense({1, 8, 8, 8})};
  const Array weights{0, DType::f32, Layout::dense({8, 8, 1, 1})};
  if (libraries) plan_convolution(libraries->cudnn(), {image, weights, image, {1, 1}, {1, 1}, {0, 0}, {0, 0}});
  return found;
}

ORTX_AT_START(register_adapter(kCudnn, {.create_handle = create_handle, .describe = describe_cudnn}));

}  // namespace

const CudnnApi& cudnn_api() {
  static const CudnnApi api = open_cudnn();
  return api;
}

void check_cudnn(cudnnStatus_t status, std::string_view doing) {
  if (status != CUDNN_STATUS_SUCCESS)
    throw MachineError("cuDNN failed while {}: {}", doing, cudnn_api().cudnnGetErrorString(status));
}

cudnnDataType_t cudnn_type(DType type) {
  return type == DType::f32 ? CUDNN_DATA_FLOAT : type == DType::f16 ? CUDNN_DATA_HALF : CUDNN_DATA_BFLOAT16;
}

}  // namespace ortx::cuda
