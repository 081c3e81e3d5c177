#include <bit>
#include <mutex>
#include <set>

#include "cuda_ops/runtime/compiler.h"
#include "cuda_ops/runtime/planning_backend.h"
#include "tests/devices/backends.h"

namespace ortx::test {
namespace {

class DryBackend final : public cuda::PlanningBackend {
 public:
  DryBackend(int arch, Compile compile)
      : PlanningBackend(*std::ranges::find(cuda::kKnownTargets, arch, &cuda::Target::arch)), compile_(compile) {}

  std::string id() const override { return fmt::format("dry:{}", target().arch); }

  cuda::KernelHandle load(const cuda::KernelSource& source) override {
    if (compile_ == Compile::everything || (compile_ == Compile::each_function_once && is_new(source.name)))
      cuda::compile_kernel(source, target().arch);
    return nullptr;
  }

  // What the driver would refuse.
  void encode(const cuda::TensorMap& map, std::byte* address, std::byte*) override {
    const cuda::Array& array = map.array;
    ensure(target().arch >= 90 && std::bit_cast<uintptr_t>(address) % 16 == 0, "a tensor map is misaligned");
    ensure(array.layout.strides.back() == 1 || array.shape().back() == 1, "a tensor map's rows are not contiguous");
    for (int64_t axis = 0; axis < array.rank() - 1; ++axis)
      ensure(array.shape()[axis] == 1 ||
                 (array.layout.strides[axis] > 0 && array.layout.strides[axis] * array.element_bytes() % 16 == 0),
             "a tensor map's stride is not a multiple of 16 bytes");
    ensure(map.swizzle == 0 || map.box.back() * array.element_bytes() <= map.swizzle,
           "a box is wider than its swizzle");
  }

 private:
  bool is_new(const std::string& name) {
    const std::scoped_lock lock(mutex_);
    return compiled_.insert(name).second;
  }

  Compile compile_;
  std::mutex mutex_;
  std::set<std::string> compiled_;
};

}  // namespace

std::shared_ptr<cuda::Backend> dry_backend(int arch, Compile compile) {
  return std::make_shared<DryBackend>(arch, compile);
}

}  // namespace ortx::test
