// cuDNN and cuBLASLt, which are optional. Neither is opened before a plan asks for it.
// The files named cudnn* and cublas* need their library's headers, and a build without those leaves them out.
#pragma once

#include <map>

#include "cuda_ops/runtime/backend.h"

namespace ortx::cuda {

inline constexpr std::string_view kCudnn = "cuDNN";
inline constexpr std::string_view kCublas = "cuBLASLt";

// A library's handle, or one of its descriptors. It is destroyed with its last copy.
template <class Pointer>
using Shared = std::shared_ptr<std::remove_pointer_t<Pointer>>;
using Handle = Shared<void*>;

struct CublasHandle {
  Handle handle;
  void* stream = nullptr;
};

// A library's work for one problem. It takes the addresses of the problem's arrays, and then that of its workspace.
struct LibraryPlan {
  LibraryCall call;
  int64_t workspace_bytes = 0;
};

class Libraries;

// All that the rest of ortx knows of a library, besides its kernels. Both functions throw MachineError.
struct LibraryAdapter {
  Handle (*create_handle)(void* stream);
  std::string (*describe)(Libraries* libraries);  // Its version and its path. Given handles, it also tries a plan.
};
bool register_adapter(std::string_view library, LibraryAdapter adapter);
const LibraryAdapter& adapter_for(std::string_view library);  // Throws MachineError if the build has left it out.

// One stream's handles. Each getter throws MachineError, with the cause, if its library cannot be used.
class Libraries {
 public:
  Libraries(std::shared_ptr<Backend> backend, void* stream) : backend_(std::move(backend)), stream_(stream) {}

  Handle cudnn();
  CublasHandle cublas();
  // A plan can take a second to build, and layers repeat. `problem` names all that it depends on.
  LibraryPlan plan_for(const std::string& problem, const std::function<LibraryPlan()>& build);

 private:
  // Tried once.
  struct Slot {
    Handle handle;
    std::string failure;
  };
  Handle open(Slot& slot, std::string_view library);

  std::shared_ptr<Backend> backend_;
  void* stream_;
  Slot cudnn_;
  Slot cublas_;
  std::map<std::string, LibraryPlan> plans_;
};

}  // namespace ortx::cuda
