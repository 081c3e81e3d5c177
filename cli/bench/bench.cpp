// ortx bench: latency, throughput, memory and where the time goes.
#include "cli/bench/bench.h"

#include "cli/bench/steps.h"
#include "cli/bench/streams.h"
#include "cli/bench/varying.h"
#include "cli/common/load_model.h"
#include "cli/report/profile.h"
#include "cli/report/run_header.h"
#include "cli/report/terminal.h"
#include "cuda_ops/runtime/compiler.h"
#include "engine/support/parse.h"

namespace ortx::cli {
namespace {

constexpr int64_t kWarmupRuns = 5;  // The third run is the first to replay a CUDA graph.
constexpr double kWarmupMs = 50;    // Lets the GPU's clocks rise.
constexpr int64_t kFewestRuns = 3;
constexpr double kEndToEndShare = 0.25;

struct Benchmark {
  RunHeader header;
  Timings latency;
  double end_to_end_ms = 0;
  double first_run_ms = 0;
  int64_t gpu_bytes = 0;
  std::optional<Profile> profile;
  std::optional<double> new_shape_ms;
  std::optional<ConcurrentRuns> concurrent;
  std::optional<VaryingRuns> varying;
  std::optional<TimedSteps> steps;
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
  const bool varies = !options.varied.empty();
  if (varies && options.streams) throw ModelError("--streams repeats one shape, so it cannot be combined with --vary");
  const Progress progress("reading the model");
  RunHeader header{options.model, load_model(options.model, options.import), choose_device(options.device)};
  check_kept_names(*header.model.graph, options.device.plan.keep_fp32);
  const Device* device = header.device.get();
  header.precision = precision_on(device, options.device.plan);
  const bool profiles = options.profile || !options.trace.empty();
  if (profiles && device == nullptr) print_warning("the profile is empty: the CPU reference launches no kernels");
  if (options.streams && device == nullptr) print_warning("--streams has no effect: the CPU reference has no streams");

  Progress::show(options.device.plan.tune ? "compiling and tuning" : "planning and compiling");
  if (options.steps.are_wanted()) {
    const TimedSteps timed = time_steps(header, options);
    warn_of_placement(header.stats, options.device);
    Benchmark result{header, timed.latency, timed.latency.median(), timed.first_run_ms, timed.gpu_bytes};
    if (profiles) result.profile = timed.profile;
    result.steps = timed;
    return result;
  }
  Session session(graph_to_run(header.model, options.device.plan.precision), header.device, options.device.plan,
                  varies ? Traffic::any_shapes : Traffic::few_shapes);
  RequestDrawer drawer(header.model, options);
  const int64_t compiled = cuda::kernels_compiled();
  double first_run_ms = 0;
  header.feed = feed_model(header.model, drawer.draw(), [&](const Values& inputs) {
    first_run_ms = Timings([&] { return session.run(inputs); }, 1, 0).min();
  });
  header.stats = session.stats();
  warn_of_placement(header.stats, options.device);

  Progress::show("measuring");
  if (varies) {
    VaryingRuns runs;
    if (cuda::kernels_compiled() > compiled) runs = {.compile_waits = 1, .compile_wait_ms = first_run_ms};
    time_varying_requests(header.model, options, drawer, session, runs);
    Benchmark result{header, runs.latency, runs.latency.median(), first_run_ms,
                     device != nullptr ? device->bytes_in_use() : 0};
    if (profiles) result.profile = session.profile(header.feed.inputs);
    result.varying = std::move(runs);
    return result;
  }

  const Values uploaded = session.upload(header.feed.inputs);
  const auto run = [&] { return session.run_uploaded(uploaded); };
  const bool warms_up = device != nullptr && !options.warmup;
  const Timings warmup(run, options.warmup.value_or(warms_up ? kWarmupRuns : 0), warms_up ? kWarmupMs : 0);
  const int64_t runs = options.runs.value_or(kFewestRuns);
  const double milliseconds = options.runs ? 0 : options.seconds * 1000;
  const Timings latency(run, runs, milliseconds);
  Benchmark result{header, latency, latency.median(), first_run_ms};
  if (device != nullptr) result.gpu_bytes = [&, outputs = run()] { return device->bytes_in_use(); }();
  if (profiles) result.profile = session.profile(uploaded);
  if (device != nullptr)
    result.end_to_end_ms =
        Timings([&] { return session.run(header.feed.inputs); }, runs, milliseconds * kEndToEndShare).median();
  if (device != nullptr && options.streams)
    result.concurrent =
        time_streams(header, session, *options.streams, options.warmup.value_or(kWarmupRuns), runs, milliseconds);
  result.new_shape_ms = time_new_shape(options, header.model, session);
  return result;
}

std::optional<double> tokens_per_second(const Benchmark& benchmark) {
  if (!benchmark.steps || benchmark.steps->report.tokens.empty()) return std::nullopt;
  return 1000 * static_cast<double>(benchmark.steps->report.tokens.size()) / benchmark.latency.mean();
}

void print_benchmark(const Benchmark& benchmark) {
  const Timings& latency = benchmark.latency;
  print_header(benchmark.header);
  if (const std::optional<VaryingRuns>& runs = benchmark.varying) {
    print_field("shapes", fmt::format("{} different ones from {}; {} plan(s)", runs->shapes,
                                      fmt::join(runs->ranges, ", "), runs->plans));
    print_field("latency",
                fmt::format("mean {:.3f} ms, median {:.3f} ms, p99 {:.3f} ms over {} runs, from host to host",
                            latency.mean(), latency.median(), latency.p99(), latency.count()));
    print_field("", fmt::format("{:.1f} ms for the first run; {} run(s) waited for the compiler, {:.0f} ms in all",
                                benchmark.first_run_ms, runs->compile_waits, runs->compile_wait_ms));
  } else if (const std::optional<TimedSteps>& timed = benchmark.steps) {
    print_field("steps", describe_steps(timed->report));
    print_field("latency",
                fmt::format("mean {:.3f} ms, p99 {:.3f} ms, min {:.3f} ms over {} steps; {:.3f} ms for the first step",
                            latency.mean(), latency.p99(), latency.min(), latency.count(), timed->first_step_ms));
    print_field("",
                fmt::format("on the first pass, {:.1f} ms for the first step and a mean of {:.3f} ms for the others",
                            benchmark.first_run_ms, timed->first_pass_step_ms));
  } else {
    print_field("shapes", "every run repeats this one; --vary changes them");
    print_field("latency", fmt::format("median {:.3f} ms, p99 {:.3f} ms, min {:.3f} ms over {} runs", latency.median(),
                                       latency.p99(), latency.min(), latency.count()));
    print_field("", fmt::format("{:.3f} ms from host to host; {:.1f} ms for the first run", benchmark.end_to_end_ms,
                                benchmark.first_run_ms));
  }
  if (benchmark.new_shape_ms)
    print_field("", fmt::format("{:.1f} ms for the first run at the new size", *benchmark.new_shape_ms));
  if (const std::optional<double> rate = tokens_per_second(benchmark))
    print_field("rate", fmt::format("{:.1f} tokens/s", *rate));
  else
    print_field("rate", fmt::format("{:.1f} runs/s", 1000 / latency.mean()));
  if (!benchmark.header.device) return;
  const auto size = [](int64_t bytes) { return format_bytes(static_cast<double>(bytes)); };
  const ArenaUse& arena = benchmark.header.stats.arena;
  print_field("memory", fmt::format("{} on the device; activations have {}, and need at least {}",
                                    size(benchmark.gpu_bytes), size(arena.bytes), size(arena.peak_live_bytes)));
  if (const std::optional<ConcurrentRuns>& all = benchmark.concurrent)
    print_field("streams", fmt::format("{} at once: {:.1f} runs/s, median {:.3f} ms, p99 {:.3f} ms; {} on the device",
                                       all->streams, all->runs_per_second, all->latency.median(), all->latency.p99(),
                                       size(all->gpu_bytes)));
}

Json benchmark_json(const Benchmark& benchmark) {
  Json json = header_json(benchmark.header);
  json.set("mean_ms", benchmark.latency.mean());
  json.set("median_ms", benchmark.latency.median());
  json.set("p99_ms", benchmark.latency.p99());
  json.set("min_ms", benchmark.latency.min());
  json.set("runs", benchmark.latency.count());
  json.set("runs_per_second", 1000 / benchmark.latency.mean());
  json.set("end_to_end_ms", benchmark.end_to_end_ms);
  json.set("first_run_ms", benchmark.first_run_ms);
  if (benchmark.new_shape_ms) json.set("new_shape_ms", *benchmark.new_shape_ms);
  json.set("shapes", benchmark.varying ? benchmark.varying->shapes : 1);
  if (const std::optional<VaryingRuns>& runs = benchmark.varying) {
    json.set("vary", runs->ranges);
    json.set("plans", runs->plans);
    json.set("compile_waits", runs->compile_waits);
    json.set("compile_wait_ms", runs->compile_wait_ms);
  }
  if (const std::optional<TimedSteps>& timed = benchmark.steps) {
    add_steps(json, timed->report);
    json.set("first_step_ms", timed->first_step_ms);
    json.set("first_pass_step_ms", timed->first_pass_step_ms);
  }
  if (const std::optional<double> rate = tokens_per_second(benchmark)) json.set("tokens_per_second", *rate);
  json.set("gpu_bytes", benchmark.gpu_bytes);
  json.set("arena_bytes", benchmark.header.stats.arena.bytes);
  json.set("peak_live_bytes", benchmark.header.stats.arena.peak_live_bytes);
  if (const std::optional<ConcurrentRuns>& all = benchmark.concurrent)
    json.set("streams", Json::object({{"count", all->streams},
                                      {"runs", all->latency.count()},
                                      {"runs_per_second", all->runs_per_second},
                                      {"median_ms", all->latency.median()},
                                      {"p99_ms", all->latency.p99()},
                                      {"gpu_bytes", all->gpu_bytes}}));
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
