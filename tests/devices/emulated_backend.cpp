#include <dlfcn.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <fstream>
#include <sstream>

#include "cuda_ops/runtime/compiler.h"
#include "cuda_ops/runtime/disk_cache.h"
#include "tests/devices/backends.h"

namespace ortx {
std::span<const EmbeddedFile> host_shim();
}

namespace ortx::test {
namespace {

namespace fs = std::filesystem;
using cuda::BoundLaunch;

// A file that is gone at the end of the scope.
struct TemporaryFile {
  TemporaryFile(const std::string& name, std::string_view content)
      : path(fs::temp_directory_path() / fmt::format("ortx-{}-{}", syscall(SYS_gettid), name)) {
    std::ofstream(path, std::ios::binary) << content;
  }
  ~TemporaryFile() { unlink(path.c_str()); }
  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile& operator=(const TemporaryFile&) = delete;

  fs::path path;
};

// One translation unit, with the kernel's struct passed by address.
std::string host_source(const cuda::KernelSource& source) {
  std::stringstream parts;
  for (const EmbeddedFile& file : cuda::included_files(source.text)) parts << file.text << '\n';
  parts << source.text;
  std::string text(host_shim().front().text);
  for (std::string line; std::getline(parts, line);)
    if (!line.starts_with("#include") && line != "#pragma once") text += line + '\n';
  return text + fmt::format(
                    "extern \"C\" void run(const void* bytes) {{ ortx::device::Arguments a; "
                    "__builtin_memcpy(&a, bytes, sizeof a); ortx::device::{}(a); }}\n",
                    source.name);
}

std::string compile_for_host(const std::string& text, const Strings& flags) {
  const TemporaryFile input("kernel.cpp", text);
  const TemporaryFile output("kernel.so", "");
  Strings command{ORTX_HOST_COMPILER, input.path, "-o", output.path};
  command.insert(command.end(), flags.begin(), flags.end());
  std::vector<char*> arguments;
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  std::array<char*, 1> environment{};  // So that a preloaded sanitizer stays out of the compiler.
  pid_t child = 0;
  int status = 1;
  if (posix_spawn(&child, arguments[0], nullptr, nullptr, arguments.data(), environment.data()) == 0)
    waitpid(child, &status, 0);
  if (status != 0)
    internal_error(fmt::format("a portable kernel does not compile as host code:\n{}",
                               text.substr(text.rfind("namespace ortx::device {"))));
  return (std::stringstream() << std::ifstream(output.path, std::ios::binary).rdbuf()).str();
}

class EmulatedQueue final : public cuda::Queue {
  struct Replay final : cuda::Replay {
    explicit Replay(std::span<const BoundLaunch> launches) : launches(launches.begin(), launches.end()) {}
    void enqueue() override { run(launches); }
    std::vector<BoundLaunch> launches;
  };
  static void run(std::span<const BoundLaunch> launches) {
    for (const BoundLaunch& one : launches) {
      ensure(!one.call, "no library runs as host code");
      reinterpret_cast<void (*)(const void*)>(one.kernel)(one.arguments.data());
    }
  }

 public:
  void copy(std::byte* to, Place, const std::byte* from, Place, int64_t bytes) override {
    std::memcpy(to, from, bytes);
  }
  void launch(std::span<const BoundLaunch> launches) override { run(launches); }
  std::unique_ptr<cuda::Replay> capture(std::span<const BoundLaunch> launches) override {
    return std::make_unique<Replay>(launches);
  }
  void synchronize() override {}
  uint64_t* fault_flag() override { return &fault_; }

 private:
  uint64_t fault_ = 0;
};

class EmulatedBackend final : public cuda::Backend {
 public:
  const cuda::Target& target() const override { return target_; }
  std::string id() const override { return "emulated"; }
  std::string name() const override { return "portable kernels as host code"; }

  std::byte* allocate(int64_t bytes) override {
    void* block = nullptr;
    if (posix_memalign(&block, cuda::kBufferAlignment, bytes) != 0) return nullptr;
    std::memset(block, 0xFF, bytes);  // NaN in every float type, so that an unwritten element shows.
    return static_cast<std::byte*>(block);
  }
  void release(std::byte* address) noexcept override { std::free(address); }
  std::shared_ptr<std::byte> allocate_pinned(int64_t bytes) override {
    std::byte* block = allocate(bytes);
    return block ? std::shared_ptr<std::byte>(block, std::free) : nullptr;
  }

  cuda::KernelHandle load(const cuda::KernelSource& source) override {
    // A misaligned access is fatal on a GPU, so it traps here too.
    Strings flags{"-std=c++20",
                  "-Og",
                  "-w",
                  "-shared",
                  "-fPIC",
                  "-nostdlib",
                  "-fno-strict-aliasing",
                  "-fwrapv",
                  "-pipe",
                  "-fsanitize=alignment",
                  "-fsanitize-trap=alignment"};
    if (dlsym(RTLD_DEFAULT, "__asan_init")) flags.emplace_back("-fsanitize=address");
    const std::string text = host_source(source);
    const cuda::Digest key = cuda::Digest{}.add(text).add(fmt::to_string(fmt::join(flags, " ")));
    std::optional<std::string> library = cache_.read(key);
    if (!library) cache_.write(key, library.emplace(compile_for_host(text, flags)));
    const TemporaryFile file(key.hex() + ".so", *library);
    void* handle = dlopen(file.path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (!handle) internal_error(dlerror());
    return dlsym(handle, "run");
  }

  void encode(const cuda::TensorMap&, std::byte*, std::byte*) override {
    internal_error("tensor maps are not portable");
  }
  std::unique_ptr<cuda::Queue> open_queue() override { return std::make_unique<EmulatedQueue>(); }

 private:
  cuda::Target target_;
  cuda::DiskCache cache_;
};

}  // namespace

std::shared_ptr<cuda::Backend> emulated_backend() { return std::make_shared<EmulatedBackend>(); }

}  // namespace ortx::test
