#include "cuda_ops/runtime/compiler.h"

#include <nvrtc.h>

#include <algorithm>
#include <atomic>
#include <mutex>

#include "cuda_ops/runtime/disk_cache.h"
#include "cuda_ops/runtime/shared_library.h"
#include "engine/support/log.h"

namespace ortx {
std::span<const EmbeddedFile> device_sources();
}

namespace ortx::cuda {
namespace {

std::atomic<int64_t> compiled_count = 0;

struct Nvrtc {
  SharedLibrary library{"libnvrtc.so.13",
                        "install NVRTC 13 (conda: cuda-nvrtc, pip: nvidia-cuda-nvrtc) and add it to LD_LIBRARY_PATH"};
  ORTX_IMPORT(nvrtcVersion);
  ORTX_IMPORT(nvrtcCreateProgram);
  ORTX_IMPORT(nvrtcDestroyProgram);
  ORTX_IMPORT(nvrtcCompileProgram);
  ORTX_IMPORT(nvrtcGetProgramLogSize);
  ORTX_IMPORT(nvrtcGetProgramLog);
  ORTX_IMPORT(nvrtcGetCUBINSize);
  ORTX_IMPORT(nvrtcGetCUBIN);
  ORTX_IMPORT(nvrtcGetPTXSize);
  ORTX_IMPORT(nvrtcGetPTX);
  ORTX_IMPORT(nvrtcGetNumSupportedArchs);
  ORTX_IMPORT(nvrtcGetSupportedArchs);
  ORTX_IMPORT(nvrtcGetErrorString);
};

const Nvrtc& nvrtc() {
  static const Nvrtc api;
  return api;
}

void check(nvrtcResult result) {
  if (result != NVRTC_SUCCESS) throw MachineError("NVRTC failed: {}", nvrtc().nvrtcGetErrorString(result));
}

void collect_includes(std::string_view text, std::vector<EmbeddedFile>& found) {
  constexpr std::string_view kDirective = "#include \"";
  for (size_t at = text.find(kDirective); at != std::string_view::npos; at = text.find(kDirective, at)) {
    at += kDirective.size();
    const std::string_view path = text.substr(at, text.find('"', at) - at);
    if (std::ranges::find(found, path, &EmbeddedFile::path) != found.end()) continue;
    const auto file = std::ranges::find(device_sources(), path, &EmbeddedFile::path);
    if (file == device_sources().end()) internal_error(fmt::format("{} is not embedded", path));
    collect_includes(file->text, found);
    found.push_back(*file);
  }
}

std::string run_nvrtc(const KernelSource& source, const std::vector<EmbeddedFile>& headers, const Strings& options) {
  std::vector<const char*> texts;
  std::vector<const char*> paths;
  std::vector<const char*> flags;
  for (const EmbeddedFile& header : headers) {
    texts.push_back(header.text.begin());
    paths.push_back(header.path.begin());
  }
  for (const std::string& option : options) flags.push_back(option.c_str());

  const Nvrtc& api = nvrtc();
  nvrtcProgram program = nullptr;
  check(api.nvrtcCreateProgram(&program, source.text.c_str(), source.name.c_str(), static_cast<int>(headers.size()),
                               texts.data(), paths.data()));
  const std::unique_ptr<nvrtcProgram, decltype(api.nvrtcDestroyProgram)> owner(&program, api.nvrtcDestroyProgram);
  const nvrtcResult result = api.nvrtcCompileProgram(program, static_cast<int>(flags.size()), flags.data());
  size_t size = 0;
  check(api.nvrtcGetProgramLogSize(program, &size));
  std::string log(size, '\0');
  check(api.nvrtcGetProgramLog(program, log.data()));
  log.pop_back();
  if (result == NVRTC_ERROR_COMPILATION)
    internal_error(fmt::format("a kernel does not compile:\n{}\n{}", source.text, log));
  if (result != NVRTC_SUCCESS) throw MachineError("NVRTC failed: {}: {}", api.nvrtcGetErrorString(result), log);
  log_detail("compiled {}\n{}", source.name, log);
  check(api.nvrtcGetCUBINSize(program, &size));
  const bool is_ptx = size == 0;
  if (is_ptx) check(api.nvrtcGetPTXSize(program, &size));
  std::string image(size, '\0');
  check((is_ptx ? api.nvrtcGetPTX : api.nvrtcGetCUBIN)(program, image.data()));
  return image;
}

}  // namespace

std::vector<EmbeddedFile> included_files(std::string_view text) {
  std::vector<EmbeddedFile> found;
  collect_includes(text, found);
  return found;
}

int64_t kernels_compiled() { return compiled_count; }

std::string compiler_version() {
  int major = 0;
  int minor = 0;
  check(nvrtc().nvrtcVersion(&major, &minor));
  return fmt::format("{}.{}", major, minor);
}

std::string compiler_target(int arch) {
  int count = 0;
  check(nvrtc().nvrtcGetNumSupportedArchs(&count));
  std::vector<int> known(count);  // In ascending order.
  check(nvrtc().nvrtcGetSupportedArchs(known.data()));
  const auto newer = std::ranges::upper_bound(known, arch);
  if (newer == known.begin()) throw MachineError("NVRTC {} no longer compiles for sm_{}", compiler_version(), arch);

  // PTX runs on every later GPU. Hopper's matrix instructions exist only in the architecture-specific target.
  const int nearest = *std::prev(newer);
  return nearest < arch ? fmt::format("compute_{}", nearest) : fmt::format("sm_{}{}", arch, arch == 90 ? "a" : "");
}

std::string compile_kernel(const KernelSource& source, int arch) {
  const Strings options{"-arch=" + compiler_target(arch), "-std=c++20", "-default-device", "--ptxas-options=-v"};
  const std::vector<EmbeddedFile> headers = included_files(source.text);
  Digest key;
  key.add(compiler_version()).add(source.text);
  for (const std::string& option : options) key.add(option);
  for (const EmbeddedFile& header : headers) key.add(header.text);

  static const DiskCache cache;
  if (std::optional<std::string> cubin = cache.read(key)) return *std::move(cubin);
  static std::once_flag trimmed;
  std::call_once(trimmed, [] { cache.trim(); });
  std::string cubin = run_nvrtc(source, headers, options);
  ++compiled_count;
  cache.write(key, cubin);
  return cubin;
}

}  // namespace ortx::cuda
