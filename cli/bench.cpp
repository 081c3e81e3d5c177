// ortx bench: latency, throughput, memory and where the time goes.
#include "cli/bench.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "cli/flags.h"
#include "cli/load_model.h"
#include "cli/report/profile.h"
#include "cli/report/run_header.h"
#include "cli/report/terminal.h"
#include "cli/stopwatch.h"

namespace ortx::cli {
namespace {

constexpr int64_t kWarmupRuns = 5;  // The third run is the first to replay a CUDA graph.
constexpr double kWarmupMs = 50;    // Lets the GPU's clocks rise.
constexpr int64_t kFewestRuns = 3;
constexpr double kEndToEndShare = 0.25;

class Timings {
 public:
  // Calls `run` at least `runs` times, and until `milliseconds` have passed. Its results are dropped outside the timed
  // part, and before the next call, so that every run finds the same memory free.
  Timings(const std::function<Values()>& run, int64_t runs, double milliseconds) {
    for (const Stopwatch total; count() < runs || total.milliseconds() < milliseconds;) {
      const Stopwatch stopwatch;
      const Values results = run();
      sorted_.push_back(stopwatch.milliseconds());
    }
    std::ranges::sort(sorted_);
  }

  int64_t count() const { return std::ssize(sorted_); }
  double min() const { return sorted_.front(); }
  double median() const { return std::midpoint(sorted_[(count() - 1) / 2], sorted_[count() / 2]); }
  double p99() const { return sorted_[ceil_div(count() * 99, 100) - 1]; }
  double mean() const { return std::accumulate(sorted_.begin(), sorted_.end(), 0.0) / static_cast<double>(count()); }

 private:
  std::vector<double> sorted_;
};

struct Benchmark {
  RunHeader header;
  Timings latency;
  double end_to_end_ms;
  double first_run_ms;
  RunStats stats;
  int64_t gpu_bytes;
  std::optional<Profile> profile;
  std::optional<double> new_shape_ms;
};

// The first run of a loaded model at other sizes, with its inputs already on the device.
std::optional<double> time_new_shape(const BenchOptions& options, const Model& model, Session& session) {
  if (options.later_dims.empty()) return std::nullopt;
  InputFlags flags = options.inputs;
  for (const std::string& dim : options.later_dims) {
    std::erase_if(flags.dims,
                  [&](const std::string& old) { return old.starts_with(dim.substr(0, dim.rfind('=') + 1)); });
    flags.dims.push_back(dim);
  }
  double milliseconds = 0;
  feed_model(model, flags, [&](const Values& inputs) {
    const Values uploaded = session.upload(inputs);
    milliseconds = Timings([&] { return session.run_uploaded(uploaded); }, 1, 0).min();
  });
  return milliseconds;
}

Benchmark measure(const BenchOptions& options) {
  const Progress progress("reading the model");
  RunHeader header{options.model, load_model(options.model, options.import), choose_device(options.device)};
  const Device* device = header.device.get();
  header.precision = precision_on(device, options.device.plan);
  const bool profiles = options.profile || !options.trace.empty();
  if (profiles && device == nullptr) print_warning("the profile is empty: the CPU reference launches no kernels");

  Progress::show(options.device.plan.tune ? "compiling and tuning" : "planning and compiling");
  Session session(header.model.graph, header.device, options.device.plan);
  double first_run_ms = 0;
  header.feed = feed_model(header.model, options.inputs, [&](const Values& inputs) {
    first_run_ms = Timings([&] { return session.run(inputs); }, 1, 0).min();
  });
  header.cpu_fallback = report_fallbacks(session.stats());

  Progress::show("measuring");
  const Values uploaded = session.upload(header.feed.inputs);
  const auto run = [&] { return session.run_uploaded(uploaded); };
  const bool warms_up = device != nullptr && !options.warmup;
  const Timings warmup(run, options.warmup.value_or(warms_up ? kWarmupRuns : 0), warms_up ? kWarmupMs : 0);
  const int64_t runs = options.runs.value_or(kFewestRuns);
  const double milliseconds = options.runs ? 0 : options.seconds * 1000;
  const Timings latency(run, runs, milliseconds);
  const RunStats stats = session.stats();
  if (device == nullptr)
    return {header,
            latency,
            latency.median(),
            first_run_ms,
            stats,
            0,
            profiles ? std::optional(Profile{}) : std::nullopt,
            time_new_shape(options, header.model, session)};

  const int64_t gpu_bytes = [&, outputs = run()] { return device->bytes_in_use(); }();
  std::optional<Profile> profile = profiles ? std::optional(session.profile(uploaded)) : std::nullopt;
  const Timings end_to_end([&] { return session.run(header.feed.inputs); }, runs, milliseconds * kEndToEndShare);
  return {header, latency,   end_to_end.median(), first_run_ms,
          stats,  gpu_bytes, std::move(profile),  time_new_shape(options, header.model, session)};
}

void print_benchmark(const Benchmark& benchmark) {
  const Timings& latency = benchmark.latency;
  print_header(benchmark.header);
  print_field("latency", fmt::format("median {:.3f} ms, p99 {:.3f} ms, min {:.3f} ms over {} runs", latency.median(),
                                     latency.p99(), latency.min(), latency.count()));
  print_field("", fmt::format("{:.3f} ms from host to host; {:.1f} ms for the first run", benchmark.end_to_end_ms,
                              benchmark.first_run_ms));
  if (benchmark.new_shape_ms)
    print_field("", fmt::format("{:.1f} ms for the first run at the new size", *benchmark.new_shape_ms));
  print_field("rate", fmt::format("{:.1f} runs/s", 1000 / latency.mean()));
  if (!benchmark.header.device) return;
  print_field("plan", fmt::format("{} kernels in {} segment(s)", benchmark.stats.launches, benchmark.stats.segments));
  print_field("memory", format_bytes(static_cast<double>(benchmark.gpu_bytes)) + " on the device");
}

Json benchmark_json(const Benchmark& benchmark) {
  Json json = header_json(benchmark.header);
  json.set("median_ms", benchmark.latency.median());
  json.set("p99_ms", benchmark.latency.p99());
  json.set("min_ms", benchmark.latency.min());
  json.set("runs", benchmark.latency.count());
  json.set("runs_per_second", 1000 / benchmark.latency.mean());
  json.set("end_to_end_ms", benchmark.end_to_end_ms);
  json.set("first_run_ms", benchmark.first_run_ms);
  if (benchmark.new_shape_ms) json.set("new_shape_ms", *benchmark.new_shape_ms);
  json.set("kernels", benchmark.stats.launches);
  json.set("segments", benchmark.stats.segments);
  json.set("gpu_bytes", benchmark.gpu_bytes);
  if (benchmark.profile) json.set("profile", profile_json(*benchmark.profile));
  return json;
}

}  // namespace

ExitCode bench_command(const BenchOptions& options) {
  const Benchmark benchmark = measure(options);
  if (benchmark.profile && !options.trace.empty()) write_trace(user_path(options.trace), *benchmark.profile);
  if (options.format == Format::json) {
    print_json(benchmark_json(benchmark));
  } else {
    print_benchmark(benchmark);
    if (options.profile && benchmark.profile && !benchmark.profile->empty()) print_profile(*benchmark.profile);
  }
  return ExitCode::fine;
}

}  // namespace ortx::cli
