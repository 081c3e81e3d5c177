#include "cli/bench/varying.h"

#include "cuda_ops/runtime/compiler.h"

namespace ortx::cli {
namespace {

constexpr int64_t kDefaultRequests = 200;

}  // namespace

RequestDrawer::RequestDrawer(const Model& model, const BenchOptions& options)
    : flags_(options.inputs), ranges_(parse_size_ranges(model, options.varied)), random_(options.inputs.seed) {}

InputFlags RequestDrawer::draw() {
  InputFlags flags = flags_;
  for (const SizeRange& range : ranges_) {
    const int64_t index = std::uniform_int_distribution<int64_t>(0, range.last_index())(random_);
    flags.dims.push_back(fmt::format("{}={}", range.name, range.at(index)));
  }
  return flags;
}

void time_varying_requests(const Model& model, const BenchOptions& options, RequestDrawer& drawer, Session& session,
                           VaryingRuns& runs) {
  std::set<Strings> shapes;
  const int64_t warmup = options.warmup.value_or(0);
  for (int64_t request = 0; request < warmup + options.runs.value_or(kDefaultRequests); ++request) {
    const InputFlags flags = drawer.draw();
    feed_model(model, flags, [&](const Values& inputs) {
      const int64_t compiled = cuda::kernels_compiled();
      const Timings one([&] { return session.run(inputs); }, 1, 0);
      if (cuda::kernels_compiled() > compiled) {
        ++runs.compile_waits;
        runs.compile_wait_ms += one.min();
      }
      if (request < warmup) return;
      runs.latency.add(one);
      shapes.insert(flags.dims);
    });
  }
  runs.ranges = drawer.ranges();
  runs.shapes = std::ssize(shapes);
  runs.plans = session.plans_compiled();
}

}  // namespace ortx::cli
