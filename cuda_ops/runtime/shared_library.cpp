#include "cuda_ops/runtime/shared_library.h"

#include <dlfcn.h>
#include <link.h>

#include "engine/support/error.h"

namespace ortx::cuda {

SharedLibrary::SharedLibrary(const std::string& file_name, std::string advice)
    : handle_(dlopen(file_name.c_str(), RTLD_NOW | RTLD_LOCAL)), file_name_(file_name), advice_(std::move(advice)) {
  if (handle_) return;
  // The loader's words matter only if they are about more than this file being absent.
  const std::string_view cause = dlerror();
  const bool absent = cause.starts_with(file_name + ": cannot open");
  throw MachineError("{} could not be loaded{}; {}", file_name, absent ? "" : fmt::format(" ({})", cause), advice_);
}

std::filesystem::path SharedLibrary::path() const {
  link_map* entry = nullptr;
  ensure(dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&entry)) == 0, "an open library has no path");
  return entry->l_name;
}

void* SharedLibrary::symbol(const char* name) const {
  void* address = dlsym(handle_, name);
  if (!address) throw MachineError("{} is too old to have {}; {}", file_name_, name, advice_);
  return address;
}

}  // namespace ortx::cuda
