#include "cuda_ops/runtime/shared_library.h"

#include <dlfcn.h>

#include "engine/support/error.h"

namespace ortx::cuda {

SharedLibrary::SharedLibrary(std::initializer_list<const char*> file_names, std::string advice)
    : advice_(std::move(advice)) {
  for (const char* name : file_names) {
    file_name_ = name;
    handle_ = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    if (handle_) return;
  }
  throw MachineError("{} could not be loaded; {}", *file_names.begin(), advice_);
}

void* SharedLibrary::symbol(const char* name) const {
  void* address = dlsym(handle_, name);
  if (!address) throw MachineError("{} is too old to have {}; {}", file_name_, name, advice_);
  return address;
}

}  // namespace ortx::cuda
