#include "cuda_ops/libraries/cudnn.h"

#include "engine/support/log.h"

namespace ortx::cuda {
namespace {

constexpr size_t kMajorVersion = 9;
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
  const size_t version = library.function<size_t()>("cudnnGetVersion")();
  const size_t unit = version < 10000 ? 1000 : 10000;
  const std::string found =
      fmt::format("{}.{}.{} at {}", version / unit, version % unit / 100, version % 100, library.path().string());
  if (version / unit != kMajorVersion)
    throw MachineError("found cuDNN {}, but only version {} will do; {}", found, kMajorVersion, kAdvice);
  open_parts(library.path().parent_path());
  for (const char* check : {"cudnnGraphVersionCheck", "cudnnOpsVersionCheck", "cudnnCnnVersionCheck"})
    if (library.function<int()>(check)() != 0)
      throw MachineError("the parts of cuDNN {} differ in version; {}", found, kAdvice);
  log_info("opened cuDNN {}", found);
  return {std::move(library), found};
}

}  // namespace

const CudnnApi& cudnn_api() {
  static const CudnnApi api = open_cudnn();
  return api;
}

void check_cudnn(int status, std::string_view doing) {
  if (status != 0) throw MachineError("cuDNN failed while {}: {}", doing, cudnn_api().cudnnGetErrorString(status));
}

Handle create_cudnn_object(int (*create)(void**), int (*destroy)(void*), std::string_view doing) {
  void* object = nullptr;
  check_cudnn(create(&object), doing);
  return {object, destroy};
}

Handle create_cudnn_handle(void* stream) {
  const CudnnApi& api = cudnn_api();
  Handle handle = create_cudnn_object(api.cudnnCreate, api.cudnnDestroy, "creating a handle");
  check_cudnn(api.cudnnSetStream(handle.get(), stream), "binding a stream");
  return handle;
}

int cudnn_type(DType type) {
  constexpr int kFloat = 0;
  constexpr int kHalf = 2;
  constexpr int kBfloat16 = 9;
  return type == DType::f32 ? kFloat : type == DType::f16 ? kHalf : kBfloat16;
}

}  // namespace ortx::cuda
