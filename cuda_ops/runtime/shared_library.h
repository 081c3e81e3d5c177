#pragma once

#include <filesystem>
#include <string>

namespace ortx::cuda {

// A library opened at run time, and never closed. Failures are MachineErrors that end with `advice`.
class SharedLibrary {
 public:
  SharedLibrary(const std::string& file_name, std::string advice);

  std::filesystem::path path() const;  // Where the loader found it.

  template <class Function>
  Function* function(const char* name) const {
    return reinterpret_cast<Function*>(symbol(name));
  }

 private:
  void* symbol(const char* name) const;

  void* handle_ = nullptr;
  std::string file_name_;
  std::string advice_;
};

// A member that points to the function of its name. NVIDIA's headers rename some by macro, hence the two steps.
#define ORTX_QUOTE(name) #name
#define ORTX_IMPORT(name) decltype(::name)* const name = library.function<decltype(::name)>(ORTX_QUOTE(name))

}  // namespace ortx::cuda
