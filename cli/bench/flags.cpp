#include "cli/bench/bench.h"
#include "cli/common/shared_flags.h"
#include "engine/support/parse.h"

namespace ortx::cli {

void add_bench_command(CommandLine& commands) {
  const auto options = std::make_shared<BenchOptions>();
  const auto action = [options](const ReportFlags& report) {
    options->format = report.format;
    return bench_command(*options);
  };
  Flags line = commands.add_command("bench", "Measure latency, throughput, memory and where the time goes", action);
  line.add_model(options->model);
  line.add_value("--seconds", "X", "How long to measure (default: 0.3)",
                 [options](const std::string& text) { options->seconds = parse_amount(text); });
  line.add_value("--runs", "N", "Measure this many runs instead",
                 [options](const std::string& text) { options->runs = parse_count(text); });
  line.add_value("--warmup", "N", "Runs before measuring (default: 5, and 50 ms)",
                 [options](const std::string& text) { options->warmup = parse_size(text); });
  line.add_value("--then-dim", "NAME=SIZE", "Afterwards, time the first run with this dimension changed",
                 [options](const std::string& text) { options->later_dims.push_back(text); });
  line.add_list("--vary", "NAME=LO:HI", "Draw this dimension anew for each of 200 requests, or of --runs",
                options->varied);
  line.add_value("--streams", "N", "Also measure N threads at once, each with its own stream",
                 [options](const std::string& text) {
                   constexpr int kMostStreams = 1024;
                   options->streams = parse_count(text);
                   if (options->streams > kMostStreams)
                     throw ModelError("{} is more than the limit of {}", text, kMostStreams);
                 });
  line.add_switch("--profile", "Time each kernel, with its nodes, TFLOP/s and GB/s", options->profile);
  line.add_text("--trace", "FILE", "Write the profile as a trace for Perfetto", options->trace);
  add_device_flags(line, options->device);
  add_input_flags(line, options->inputs);
  add_step_flags(line, options->steps);
  add_limit_flags(line, options->import);
}

}  // namespace ortx::cli
