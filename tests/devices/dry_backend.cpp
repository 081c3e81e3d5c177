#include <atomic>
#include <bit>
#include <cstring>
#include <mutex>
#include <set>

#include "cuda_ops/runtime/compiler.h"
#include "tests/devices/backends.h"

namespace ortx::test {
namespace {

class DryQueue final : public cuda::Queue {
  struct Replay final : cuda::Replay {
    void enqueue() override {}
  };

 public:
  void copy(std::byte* to, Place to_place, const std::byte*, Place, int64_t bytes) override {
    if (to_place == Place::host) std::memset(to, 0, bytes);
  }
  void launch(std::span<const cuda::BoundLaunch>) override {}
  std::unique_ptr<cuda::Replay> capture(std::span<const cuda::BoundLaunch>) override {
    return std::make_unique<Replay>();
  }
  void synchronize() override {}
  uint64_t* fault_flag() override { return &fault_; }

 private:
  uint64_t fault_ = 0;
};

class DryBackend final : public cuda::Backend {
 public:
  // The A100, the H100 and the RTX 5090.
  DryBackend(int arch, Compile compile)
      : target_(arch == 80   ? cuda::Target{arch, 108, 163 << 10}
                : arch == 90 ? cuda::Target{arch, 132, 227 << 10}
                             : cuda::Target{arch, 170, 99 << 10}),
        compile_(compile) {}

  const cuda::Target& target() const override { return target_; }
  std::string id() const override { return fmt::format("dry:{}", target_.arch); }
  std::string name() const override { return fmt::format("plans for sm_{} that never run", target_.arch); }
  std::byte* allocate(int64_t bytes) override {
    return std::bit_cast<std::byte*>(next_address_.fetch_add(round_up(bytes, cuda::kBufferAlignment)));
  }
  void release(std::byte*) noexcept override {}

  cuda::KernelHandle load(const cuda::KernelSource& source) override {
    if (compile_ == Compile::everything || (compile_ == Compile::each_function_once && is_new(source.name)))
      cuda::compile_kernel(source, target_.arch);
    return nullptr;
  }

  // What the driver would refuse.
  void encode(const cuda::TensorMap& map, std::byte* address, std::byte*) override {
    const cuda::Array& array = map.array;
    ensure(target_.arch >= 90 && std::bit_cast<uintptr_t>(address) % 16 == 0, "a tensor map is misaligned");
    ensure(array.layout.strides.back() == 1 || array.shape().back() == 1, "a tensor map's rows are not contiguous");
    for (int64_t axis = 0; axis < array.rank() - 1; ++axis)
      ensure(array.shape()[axis] == 1 ||
                 (array.layout.strides[axis] > 0 && array.layout.strides[axis] * array.element_bytes() % 16 == 0),
             "a tensor map's stride is not a multiple of 16 bytes");
    ensure(map.swizzle == 0 || map.box.back() * array.element_bytes() <= map.swizzle,
           "a box is wider than its swizzle");
  }
  std::unique_ptr<cuda::Queue> open_queue() override { return std::make_unique<DryQueue>(); }

 private:
  bool is_new(const std::string& name) {
    const std::scoped_lock lock(mutex_);
    return compiled_.insert(name).second;
  }

  cuda::Target target_;
  Compile compile_;
  std::atomic<int64_t> next_address_ = int64_t{1} << 50;  // Never mapped.
  std::mutex mutex_;
  std::set<std::string> compiled_;
};

}  // namespace

std::shared_ptr<cuda::Backend> dry_backend(int arch, Compile compile) {
  return std::make_shared<DryBackend>(arch, compile);
}

}  // namespace ortx::test
