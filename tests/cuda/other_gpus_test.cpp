// The plans of GPUs other than the one at hand: a GeForce card's, and those of a MIG slice with small clusters.
#include <set>

#include "cuda_ops/runtime/planning_backend.h"
#include "engine/graph/reference.h"
#include "engine/plan/execution.h"
#include "engine/support/parallel.h"
#include "engine/support/parse.h"
#include "tests/support/devices.h"
#include "tests/support/sketch.h"
#include "tests/support/variants.h"

namespace ortx::test {
namespace {

// The real GPU, planned for as if it were a lesser one.
class DisguisedBackend final : public cuda::Backend {
 public:
  DisguisedBackend(std::shared_ptr<Backend> real, int arch) : real_(std::move(real)), target_(real_->target()) {
    target_.arch = arch;
    target_.shared_bytes = 99 << 10;
    if (arch < 90) target_.largest_cluster = 1;
  }

  const cuda::Target& target() const override { return target_; }
  std::string id() const override { return real_->id(); }
  std::string name() const override { return fmt::format("{} as sm_{}", real_->name(), target_.arch); }
  std::byte* allocate(int64_t bytes) override { return real_->allocate(bytes); }
  void release(std::byte* address) noexcept override { real_->release(address); }
  cuda::KernelHandle load(const cuda::KernelSource& source) override { return real_->load(source); }
  void encode(const cuda::TensorMap&, std::byte*, std::byte*) override { internal_error("it has no TMA"); }
  std::unique_ptr<cuda::Queue> open_queue() override { return real_->open_queue(); }

 private:
  std::shared_ptr<Backend> real_;
  cuda::Target target_;
};

std::vector<LaunchInfo> plan(const Sketch& sketch, const cuda::Target& target, size_t variant = 0) {
  const auto device = cuda::make_device(std::make_shared<cuda::PlanningBackend>(target), {.variant = variant});
  return Execution(std::make_shared<const Graph>(sketch.graph), device).profile(sketch.inputs);
}

Sketch product(int64_t m, int64_t n, int64_t k) {
  Sketch s;
  s.graph.outputs = {s.add("LeakyRelu", {s.linear(s.input({m, k}), k, n)})};
  return s;
}

Sketch convolution(const Shape& x, const Shape& weights, std::vector<Attribute> attributes) {
  Sketch s;
  s.graph.outputs = {s.add("Conv", {s.input(x), s.weights(weights), s.weights({weights[0]})}, std::move(attributes))};
  return s;
}

// Runs each tile that is among the first `variants`, once for each form of split-K.
void check_on_cuda_cores(const Sketch& sketch, int arch, size_t variants) {
  CHECK(main_launch(record_launches(sketch.graph, sketch.inputs, {}, arch)).starts_with("simt_gemm<"));
  const std::shared_ptr<Device> gpu = gpu_device();
  if (!gpu) return;

  const auto backend = std::make_shared<DisguisedBackend>(cuda::backend_of(gpu.get()), arch);
  std::set<std::string> tiles;
  std::vector<size_t> chosen;
  for (size_t variant = 0; variant < variants; ++variant)
    if (const std::string name = main_launch(plan(sketch, backend->target(), variant));
        tiles.insert(name.substr(0, name.rfind(','))).second)
      chosen.push_back(variant);

  const Tensor expected = run_reference(sketch.graph, sketch.inputs)[0].tensor();
  parallel_for(std::ssize(chosen), 1, [&](int64_t i, int64_t /*end*/) {
    Execution execution(std::make_shared<const Graph>(sketch.graph),
                        cuda::make_device(backend, {.separate_buffers = true, .variant = chosen[i]}));
    const Tensor actual = execution.run(sketch.inputs)[0].tensor();
    const std::string launch = main_launch(execution.profile(sketch.inputs));
    INFO(launch);
    CHECK(launch.starts_with("simt_gemm<"));
    check_close(actual, expected, Tolerance{5e-6, 5e-6});
  });
}

TEST_CASE("float32 takes the CUDA cores only where TF32 is slow") {
  const Sketch s = product(200, 200, 200);
  for (const cuda::Target& target : cuda::kKnownTargets) {
    const bool slow = target.arch == 86 || target.arch == 89 || target.arch == 120;
    CHECK(main_launch(plan(s, target)).starts_with(slow ? "simt_gemm<" : "warp_gemm<"));
  }
  for (const Precision precision : {Precision::tf32, Precision::fp16})
    CHECK(main_launch(record_launches(s.graph, s.inputs, {precision}, 89)).starts_with("warp_gemm<"));
}

TEST_CASE("GEMMs on the CUDA cores, with every tile") { check_on_cuda_cores(product(333, 250, 1100), 89, 24); }
TEST_CASE("GEMMs on the CUDA cores, with split-K and odd sizes") {
  check_on_cuda_cores(product(100, 131, 4103), 120, 5);
  check_on_cuda_cores(product(70, 29, 13), 89, 1);
}
TEST_CASE("convolutions on the CUDA cores") {
  check_on_cuda_cores(convolution({3, 24, 17, 20}, {136, 24, 3, 2},
                                  {{"pads", Ints{2, 0, 1, 3}}, {"strides", Ints{2, 3}}, {"dilations", Ints{1, 2}}}),
                      89, 4);
  check_on_cuda_cores(convolution({2, 96, 9, 9}, {72, 32, 3, 3}, {{"pads", Ints{1, 1, 1, 1}}, {"group", 3}}), 120, 1);
}

TEST_CASE("no launch asks for a larger cluster than the GPU allows") {
  cuda::Target slice = *std::ranges::find(cuda::kKnownTargets, 90, &cuda::Target::arch);
  const Sketch deep = product(64, 64, 8192);
  const auto widest_split = [&] {
    int64_t widest = 0;
    for (size_t variant = 0; variant < 24; ++variant)
      widest = std::max(widest, parse_size(split_list(main_launch(plan(deep, slice, variant)), "<,")[3]));
    return widest;
  };
  Sketch lstm;
  lstm.graph.outputs = {lstm.add("LSTM", {lstm.input({5, 2, 8}), lstm.weights({1, 256, 8}), lstm.weights({1, 256, 64})},
                                 {{"hidden_size", 64}})};
  const auto lstm_takes_a_cluster = [&] {
    return std::ranges::any_of(
        plan(lstm, slice), [](const LaunchInfo& launch) { return launch.kernel.starts_with("recurrence_in_cluster"); });
  };

  CHECK(widest_split() == 8);
  CHECK(lstm_takes_a_cluster());
  slice.largest_cluster = 2;
  CHECK(widest_split() == 2);
  CHECK(!lstm_takes_a_cluster());
}

}  // namespace
}  // namespace ortx::test
