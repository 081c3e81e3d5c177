#include "cli/bench/varying.h"

#include "cli/inputs/guess_shapes.h"
#include "cuda_ops/runtime/compiler.h"
#include "engine/support/parse.h"

namespace ortx::cli {
namespace {

constexpr int64_t kDefaultRequests = 200;

}  // namespace

RequestDrawer::RequestDrawer(const Model& model, const BenchOptions& options)
    : flags_(options.inputs), random_(options.inputs.seed) {
  const Strings names = InputSizes(model).dimension_names();
  for (const std::string& text : options.varied)
    with_context([&] { return "--vary " + text; },
                 [&] {
                   const auto [index, range] = split_assignment(text, names, "named dimension");
                   const size_t colon = range.find(':');
                   if (colon == std::string::npos) throw ModelError("expected LO:HI, but found \"{}\"", range);
                   const Range parsed{names[index], parse_size(range.substr(0, colon)),
                                      parse_size(range.substr(colon + 1))};
                   if (parsed.low > parsed.high) throw ModelError("{} is more than {}", parsed.low, parsed.high);
                   if (std::ranges::count(ranges_, parsed.name, &Range::name) > 0)
                     throw ModelError("\"{}\" is varied twice", parsed.name);
                   ranges_.push_back(parsed);
                 });
}

InputFlags RequestDrawer::draw() {
  InputFlags flags = flags_;
  for (const auto& [name, low, high] : ranges_)
    flags.dims.push_back(fmt::format("{}={}", name, std::uniform_int_distribution(low, high)(random_)));
  return flags;
}

Strings RequestDrawer::ranges() const {
  Strings texts;
  for (const auto& [name, low, high] : ranges_) texts.push_back(fmt::format("{}={}:{}", name, low, high));
  return texts;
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
