#include "tests/support/variants.h"

#include <set>

#include "engine/graph/reference.h"
#include "engine/plan/execution.h"
#include "engine/support/parallel.h"
#include "engine/support/parse.h"

namespace ortx::test {
namespace {

Tolerance tolerance_of(Precision precision) {
  const double error = precision == Precision::model ? 5e-6 : precision == Precision::bf16 ? 3e-2 : 4e-3;
  return {error, error};
}

void check_is_wanted(const std::string& launch, const Wanted& wanted) {
  CHECK_MESSAGE(std::ranges::count(wanted.functions, launch.substr(0, launch.find('<'))) == 1, launch,
                " ran instead of ", wanted.kernel);
}

// racecheck takes a second or more for a launch, so with ORTX_TEST_EACH_FORM_ONCE a test case runs only the first
// variant of each kernel that splits its work among the blocks of a cluster, and the first that does not.
bool repeats_a_form(const Sketch& sketch, Precision precision, const cuda::DeviceOptions& options) {
  if (!std::getenv("ORTX_TEST_EACH_FORM_ONCE")) return false;
  static std::set<std::string> seen;
  const Strings words = split_list(planned_launch(sketch, precision, options), "<,");
  return !seen.insert(fmt::format("{} {}", words[0], words[0].ends_with("_gemm") && words[3] != "1")).second;
}

}  // namespace

Wanted warpgroup_gemm(std::string kernel) {
  return {.kernel = std::move(kernel),
          .functions = {"warpgroup_gemm", "persistent_gemm", "cooperative_gemm"},
          .precisions = {Precision::fp16, Precision::tf32, Precision::bf16},
          .needs_sm_90 = true};
}
Wanted warp_gemm(std::string kernel) { return {.kernel = std::move(kernel), .functions = {"warp_gemm", "simt_gemm"}}; }

const cuda::Target& target_of(const Device& device) { return cuda::backend_of(&device)->target(); }

std::string main_launch(const std::vector<LaunchInfo>& launches) {
  REQUIRE(!launches.empty());
  return std::ranges::max(launches, {}, &LaunchInfo::flops).kernel;
}

std::string planned_launch(const Sketch& sketch, Precision precision, const cuda::DeviceOptions& options) {
  const auto device = cuda::make_device(dry_backend(90, Compile::nothing), options);
  return main_launch(
      Execution(std::make_shared<const Graph>(sketch.graph), device, {precision}).profile(sketch.inputs));
}

// Nearly all of the time goes to the compiler, so the trials run on all cores.
void run_on_gpu(std::vector<Trial> trials) {
  const auto options_of = [](const Trial& trial) -> cuda::DeviceOptions {
    return {.separate_buffers = true, .preferred_kernel = trial.wanted.kernel, .variant = trial.variant};
  };
  std::erase_if(trials, [&](const Trial& one) { return repeats_a_form(*one.sketch, one.precision, options_of(one)); });

  std::vector<std::shared_ptr<Device>> devices;
  std::map<const Sketch*, Tensor> expected;
  for (const Trial& trial : trials) {
    devices.push_back(gpu_device(options_of(trial)));
    if (!expected.contains(trial.sketch))
      expected[trial.sketch] = run_reference(trial.sketch->graph, trial.sketch->inputs)[0].tensor();
  }

  parallel_for(std::ssize(trials), 1, [&](int64_t i, int64_t /*end*/) {
    const Trial& trial = trials[i];
    const Values& inputs = trial.sketch->inputs;
    Execution execution(std::make_shared<const Graph>(trial.sketch->graph), devices[i], {trial.precision});
    const Tensor actual = execution.run(inputs)[0].tensor();
    const std::string launch = main_launch(execution.profile(inputs));

    INFO(launch, " at precision ", kPrecisionNames[static_cast<size_t>(trial.precision)], ", variant ", trial.variant);
    check_is_wanted(launch, trial.wanted);
    CHECK_MESSAGE(launch.starts_with(trial.tile), "instead of ", trial.tile);
    check_close(actual, expected.at(trial.sketch), tolerance_of(trial.precision));
    CHECK(identical(execution.run(inputs)[0].tensor(), actual));
  });
}

void check_variants(const Sketch& sketch, const std::vector<Wanted>& kernels, Variants variants) {
  const auto graph = std::make_shared<const Graph>(sketch.graph);
  const std::shared_ptr<Device> gpu = gpu_device();
  std::vector<Trial> trials;
  for (const Precision precision : kEveryPrecision)
    for (const Wanted& wanted : kernels) {
      for (const auto& device : compiling_devices({.preferred_kernel = wanted.kernel}))
        if (wanted.applies(precision, target_of(*device).arch))
          check_is_wanted(main_launch(Execution(graph, device, {precision}).profile(sketch.inputs)), wanted);

      if (!gpu || !wanted.applies(precision, target_of(*gpu).arch)) continue;
      const bool all = variants.at_every_precision || precision == Precision::fp16 || precision == Precision::model;
      for (size_t variant = 0; variant < (all ? variants.count : 1); ++variant)
        trials.push_back({.sketch = &sketch, .precision = precision, .wanted = wanted, .variant = variant});
    }
  run_on_gpu(std::move(trials));
}

Sketch gemm_sketch(const Tensor& a, const Tensor& b, bool constant) {
  Sketch s;
  const ValueId product = s.add("MatMul", {s.input(a), constant ? s.constant(b) : s.input(b)});
  const ValueId biased = s.add("Add", {product, s.weights({b.rank() > 1 ? b.shape().back() : Size(1)})});
  s.graph.outputs = {s.add("LeakyRelu", {biased})};
  return s;
}

}  // namespace ortx::test
