// The command line: flags in, one command called, an exit code out. Only this file includes CLI11.
#include <CLI/CLI.hpp>

#include <cmath>

#include "cli/bench.h"
#include "cli/coverage.h"
#include "cli/doctor.h"
#include "cli/help/manual.h"
#include "cli/merge.h"
#include "cli/ops.h"
#include "cli/report/terminal.h"
#include "cli/run.h"
#include "cli/test.h"
#include "engine/support/limits.h"
#include "engine/support/parse.h"

namespace ortx::cli {
namespace {

// A flag with one value, which `take` parses. It is not a template, because each of CLI11's costs seconds to compile.
CLI::Option* add_value(CLI::App& app, const std::string& name, const std::string& value_name, const std::string& help,
                       const std::function<void(const std::string&)>& take) {
  const auto take_each = [name, take](const CLI::results_t& texts) {
    for (const std::string& text : texts) with_context([&] { return name; }, [&] { take(text); });
    return true;
  };
  return app.add_option(name, take_each, help)->type_name(value_name)->take_all();
}

CLI::Option* add_text(CLI::App& app, const std::string& name, const std::string& value_name, const std::string& help,
                      std::string& target) {
  return add_value(app, name, value_name, help, [&target](const std::string& text) { target = text; });
}

// It may be given many times.
CLI::Option* add_list(CLI::App& app, const std::string& name, const std::string& value_name, const std::string& help,
                      Strings& target) {
  return add_value(app, name, value_name, help, [&target](const std::string& text) { target.push_back(text); });
}

void add_model(CLI::App& app, std::string& path) {
  add_text(app, "MODEL", "", "An .onnx file", path)->required()->multi_option_policy(CLI::MultiOptionPolicy::Throw);
}

void add_switch(CLI::App& app, const std::string& name, const std::string& help, bool& target, bool value = true) {
  app.add_flag_callback(name, [&target, value] { target = value; }, help);
}

double parse_amount(const std::string& text) {
  const std::optional<double> value = to_number<double>(text);
  if (!value || !std::isfinite(*value) || *value < 0) throw ModelError("\"{}\" is not a number of 0 or more", text);
  return *value;
}

int parse_count(const std::string& text) {
  const std::optional<int64_t> count = to_number<int64_t>(text);
  if (!count || *count < 1 || !std::in_range<int>(*count))
    throw ModelError("\"{}\" is not a whole number of 1 or more", text);
  return static_cast<int>(*count);
}

void add_machine_flags(CLI::App& app, DeviceFlags& flags) {
  app.option_defaults()->group("Device");
  add_text(app, "--device", "auto|cpu|cuda|cuda:N", "auto takes the GPU, or says why not and runs the CPU reference",
           flags.name);
  add_switch(app, "--no-cudnn", "Never open cuDNN", flags.device.allows_cudnn, false);
  add_switch(app, "--no-cublas", "Never open cuBLASLt", flags.device.allows_cublas, false);
}

void add_device_flags(CLI::App& app, DeviceFlags& flags) {
  add_machine_flags(app, flags);
  add_switch(app, "--prefer-cudnn", "Use cuDNN, and cuBLASLt, wherever they apply: a second opinion",
             flags.device.prefers_libraries);
  add_value(app, "--precision", fmt::to_string(fmt::join(kPrecisionNames, "|")),
            "Lower float32 arithmetic on the GPU, or with fp32 raise that of 16 bits (default: model)",
            [&flags](const std::string& text) { flags.plan.precision = parse_precision(text); });
  add_list(app, "--keep-fp32", "NODE|OP", "Hold this node, or all of this operator, in float32 under --precision",
           flags.plan.keep_fp32);
  add_switch(app, "--no-cpu-fallback", "Fail, naming the nodes, rather than run any on the CPU",
             flags.plan.cpu_fallback, false);
  add_value(app, "--memory-limit", "SIZE", "Cap on GPU memory, such as 4GiB",
            [&flags](const std::string& text) { flags.device.memory_limit = parse_bytes(text); });
  add_switch(app, "--tune", "Time the candidate kernels, and remember the best", flags.plan.tune);
  add_switch(app, "--separate-buffers", "One allocation for each tensor, so that compute-sanitizer sees overruns",
             flags.device.separate_buffers);
}

void add_input_flags(CLI::App& app, InputFlags& flags) {
  app.option_defaults()->group("Inputs");
  add_list(app, "--input", "NAME=FILE|VALUE", ".npy, .pb, .png, .jpg, or a literal such as 16000 or 1,2,3",
           flags.inputs);
  add_text(app, "--data", "PATH", "An .npz or a test_data_set_N folder, with inputs and expected outputs", flags.data);
  add_list(app, "--shape", "NAME=1x3x224x224", "The shape of a generated input", flags.shapes);
  add_list(app, "--dim", "NAME=SIZE", "The size of a named dimension, such as batch=8", flags.dims);
  add_list(app, "--range", "NAME=LO:HI", "Generate an input uniformly in this range", flags.ranges);
  add_value(app, "--seed", "N", "Seed of the generated inputs (default: 0)",
            [&flags](const std::string& text) { flags.seed = parse_size(text); });
  add_value(app, "--mean", "X|R,G,B",
            "An image input is (pixel - mean) * scale, with pixels from 0 to 255 (default: 0)",
            [&flags](const std::string& text) { flags.image.mean = parse_numbers(text); });
  add_value(app, "--scale", "X|R,G,B", "Default: 1/255, or 1 for an integer input",
            [&flags](const std::string& text) { flags.image.scale = parse_numbers(text); });
  add_switch(app, "--bgr", "Give an image's channels as blue, green, red", flags.image.bgr);
}

void add_tolerance_flags(CLI::App& app, std::optional<double>& rtol, std::optional<double>& atol) {
  app.option_defaults()->group("Comparison");
  add_value(app, "--rtol", "X", "Relative tolerance", [&rtol](const std::string& text) { rtol = parse_amount(text); });
  add_value(app, "--atol", "X", "Absolute tolerance", [&atol](const std::string& text) { atol = parse_amount(text); });
}

void add_limit_flags(CLI::App& app, ImportOptions& import) {
  app.option_defaults()->group("Limits on what a model may ask for");
  add_value(app, "--max-nodes", "N", fmt::format("Nodes, once functions are expanded (default: {})", import.max_nodes),
            [&import](const std::string& text) { import.max_nodes = parse_size(text); });
  add_value(app, "--max-nesting", "N",
            fmt::format("Depth of subgraphs and functions (default: {})", import.max_nesting),
            [&import](const std::string& text) { import.max_nesting = parse_size(text); });
  add_value(
      app, "--max-tensor-size", "SIZE",
      fmt::format("One tensor on the host (default: {})", format_bytes(static_cast<double>(limits().tensor_bytes))),
      [](const std::string& text) { limits().tensor_bytes = parse_bytes(text); });
  add_value(app, "--max-loop-iterations", "N", fmt::format("Of one Loop (default: {})", limits().loop_iterations),
            [](const std::string& text) { limits().loop_iterations = parse_size(text); });
}

void add_shard_flag(CLI::App& app, std::optional<Shard>& shard) {
  add_value(app, "--shard", "I/N", "Do only part I of N, counted from 1; ortx merge joins the JSON reports",
            [&shard](const std::string& text) { shard = parse_shard(text); });
}

CommandHelp help_of(const CLI::App& app) {
  CommandHelp help{app.get_name(), app.get_description(), app.get_footer()};
  for (const CLI::Option* option : app.get_options()) {
    FlagHelp& flag = help.flags.emplace_back(Strings{}, option->get_expected_max() > 0 ? option->get_type_name() : "",
                                             option->get_description());
    for (const std::string& name : option->get_snames()) flag.names.push_back("-" + name);
    for (const std::string& name : option->get_lnames()) flag.names.push_back("--" + name);
    if (flag.names.empty()) flag.value = option->get_name();
  }
  for (const CLI::App* command : app.get_subcommands({})) help.commands.push_back(help_of(*command));
  return help;
}

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "ortx " ORTX_VERSION);
    app_.require_subcommand(0, 1);
    app_.footer("Exit codes: 0 fine, 1 a finding, 2 bad usage or a bad file, 3 the machine.");
    add_common_flags(app_);
    add_run();
    add_coverage();
    add_test();
    add_bench();
    add_ops();
    add_merge();
    add_machine_flags(add_command("doctor", "Say what using the GPU needs, and what to do about what is missing",
                                  [this] { return doctor_command(doctor_, format_); }),
                      doctor_);
    CLI::App& manual = *app_.add_subcommand("manual", "Print the manual page, or a shell's completions");
    manual.callback([this] { command_ = [this] { return manual_command(help_of(app_), manual_kind_); }; });
    add_text(manual, "KIND", "", "man, bash, zsh or fish", manual_kind_)->required();
  }

  ExitCode run(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::Success& request) {
      app_.exit(request);
      return ExitCode::fine;
    } catch (const CLI::ParseError& error) {
      const std::vector<CLI::App*> chosen = app_.get_subcommands();
      throw ModelError("{} (see ortx {}--help)", error.what(), chosen.empty() ? "" : chosen.front()->get_name() + ' ');
    }
    if (!command_) {
      std::cerr << app_.help();
      return ExitCode::bad_input;
    }
    start_logging(quiet_ ? -1 : verbosity_);
    return command_();
  }

 private:
  static Strings all_formats() { return {"text", "json", "markdown", "junit", "html"}; }

  void add_common_flags(CLI::App& app, const Strings& formats = {"text", "json"}) {
    add_value(app, "--format", fmt::to_string(fmt::join(formats, "|")), "The report on stdout",
              [this, formats](const std::string& text) {
                format_ = static_cast<Format>(parse_choice(formats[parse_choice(text, formats)], all_formats()));
              });
    app.add_flag_function(
        "-v,--verbose", [this](int64_t count) { verbosity_ += static_cast<int>(count); }, "Log more; -vv logs all");
    add_switch(app, "-q,--quiet", "Log only errors", quiet_);
  }

  CLI::App& add_command(const std::string& name, const std::string& help, const std::function<ExitCode()>& command,
                        const Strings& formats = {"text", "json"}) {
    CLI::App& app = *app_.add_subcommand(name, help);
    app.callback([this, command] { command_ = command; });
    add_common_flags(app, formats);
    return app;
  }

  void add_run() {
    CLI::App& app = add_command("run", "Run a model, and compare every output with the CPU reference",
                                [this] {
                                  run_.format = format_;
                                  return run_command(run_);
                                },
                                {"text", "json", "html"});
    add_model(app, run_.model);
    add_text(app, "--save", "DIR", "Write each output to DIR/<output>.npy", run_.save);
    add_device_flags(app, run_.device);
    add_input_flags(app, run_.inputs);
    add_tolerance_flags(app, run_.rtol, run_.atol);
    add_switch(app, "--no-compare", "Only run the model", run_.no_compare);
    add_switch(app, "--per-node", "Check each kernel on its own inputs, to tell a wrong one from rounding",
               run_.per_node);
    add_text(app, "--save-failure", "DIR", "Write the first wrong step as a case for ortx test; implies --per-node",
             run_.save_failure);
    add_limit_flags(app, run_.import);
  }

  void add_coverage() {
    const auto command = [this] {
      coverage_.format = format_;
      coverage_.all |= verbosity_ > 0;
      return coverage_command(coverage_);
    };
    CLI::App& app = add_command("coverage", "Tell which nodes have a CUDA kernel, and why not; needs no GPU", command,
                                all_formats());
    add_list(app, "MODEL", "", ".onnx files, or folders to search", coverage_.paths)
        ->required()
        ->expected(1, -1)
        ->allow_extra_args();
    add_list(app, "--against", "onnxruntime[=VERSION]|FILE", "Judge another runtime; repeat it to compare",
             coverage_.against);
    add_value(app, "--opset", "N", "As if the model were exported at this opset",
              [this](const std::string& text) { coverage_.opset = parse_count(text); });
    add_switch(app, "--no-cudnn", "Judge the runtime without cuDNN", coverage_.no_cudnn);
    add_list(app, "--dim", "NAME=SIZE", "The size of a named dimension, for the bytes of copies", coverage_.dims);
    add_text(app, "--baseline", "FILE", "Fail only on gaps that this earlier JSON report lacks", coverage_.baseline);
    add_switch(app, "--all", "Name every node, not only the first few of each operator", coverage_.all);
    add_shard_flag(app, coverage_.shard);
    add_limit_flags(app, coverage_.import);
  }

  void add_ops() {
    const auto command = [this] {
      ops_.format = format_;
      return ops_command(ops_);
    };
    CLI::App& app = add_command("ops", "List the kernel table, or check it against ONNX's schemas", command,
                                {"text", "json", "markdown"});
    add_list(app, "OPERATOR", "", "Parts of names, or globs", ops_.patterns)->expected(1, -1)->allow_extra_args();
    add_list(app, "--against", "onnxruntime[=VERSION]|FILE", "Another runtime's table", ops_.against);
    add_switch(app, "--validate", "List the table's holes, overlaps and wrong types", ops_.validate);
    add_value(app, "--domain", "NAME", "Only this domain", [this](const std::string& text) { ops_.domain = text; });
    add_text(app, "--type", "TYPE", "Only kernels that take this element type", ops_.type);
    add_value(app, "--opset", "N", "Only the kernels used at this opset",
              [this](const std::string& text) { ops_.opset = parse_count(text); });
    add_value(app, "--device", "cuda|cpu", "Only this device's kernels", [this](const std::string& text) {
      ops_.device = parse_choice(text, {"cuda", "cpu"}) == 0 ? "cuda" : "cpu";
    });
  }

  void add_test() {
    CLI::App& app = add_command(
        "test", "Run folders in the ONNX test layout, found recursively",
        [this] {
          test_.format = format_;
          test_.verbose = verbosity_ > 0;
          return test_command(test_);
        },
        all_formats());
    add_list(app, "DIR", "", "Folders to search", test_.folders)->required()->expected(1, -1)->allow_extra_args();
    add_list(app, "--skip", "REGEX", "Skip the cases whose names match", test_.skip);
    add_list(app, "--skip-file", "FILE", "Skip by a list whose lines read: REGEX # reason", test_.skip_files);
    add_text(app, "--only", "REGEX", "Leave out every case whose name does not match", test_.only);
    add_shard_flag(app, test_.shard);
    add_value(app, "-j,--jobs", "N", "Cases to run at a time (default: one for each core)",
              [this](const std::string& text) { test_.jobs = parse_count(text); });
    add_text(app, "--junit", "FILE", "Also write the results as JUnit XML", test_.junit);
    add_device_flags(app, test_.device);
    add_tolerance_flags(app, test_.rtol, test_.atol);
    add_limit_flags(app, test_.import);
  }

  void add_bench() {
    CLI::App& app = add_command("bench", "Measure latency, throughput, memory and where the time goes", [this] {
      bench_.format = format_;
      return bench_command(bench_);
    });
    add_model(app, bench_.model);
    add_value(app, "--seconds", "X", "How long to measure (default: 0.3)",
              [this](const std::string& text) { bench_.seconds = parse_amount(text); });
    add_value(app, "--runs", "N", "Measure this many runs instead",
              [this](const std::string& text) { bench_.runs = parse_count(text); });
    add_value(app, "--warmup", "N", "Runs before measuring (default: 5, and 50 ms)",
              [this](const std::string& text) { bench_.warmup = parse_size(text); });
    add_value(app, "--then-dim", "NAME=SIZE", "Afterwards, time the first run with this dimension changed",
              [this](const std::string& text) { bench_.later_dims.push_back(text); });
    add_value(app, "--streams", "N", "Also measure N threads at once, each with its own stream",
              [this](const std::string& text) {
                constexpr int kMostStreams = 1024;
                bench_.streams = parse_count(text);
                if (bench_.streams > kMostStreams)
                  throw ModelError("{} is more than the limit of {}", text, kMostStreams);
              });
    add_switch(app, "--profile", "Time each kernel, with its nodes, TFLOP/s and GB/s", bench_.profile);
    add_text(app, "--trace", "FILE", "Write the profile as a trace for Perfetto", bench_.trace);
    add_device_flags(app, bench_.device);
    add_input_flags(app, bench_.inputs);
    add_limit_flags(app, bench_.import);
  }

  void add_merge() {
    const auto command = [this] {
      merge_.format = format_;
      merge_.verbose = verbosity_ > 0;
      return merge_command(merge_);
    };
    CLI::App& app = add_command("merge", "Join the JSON reports of test or of coverage, such as those of --shard",
                                command, all_formats());
    add_list(app, "REPORT", "", "JSON files", merge_.paths)->required()->expected(1, -1)->allow_extra_args();
    add_switch(app, "--partial", "Go on without shards that are missing, and exit with at least 1", merge_.partial);
  }

  CLI::App app_{"Runs ONNX models on NVIDIA GPUs, and checks them against a CPU reference.", "ortx"};
  std::function<ExitCode()> command_;
  Format format_ = Format::text;
  int verbosity_ = 0;
  bool quiet_ = false;
  RunOptions run_;
  CoverageOptions coverage_;
  OpsOptions ops_;
  TestOptions test_;
  BenchOptions bench_;
  MergeOptions merge_;
  DeviceFlags doctor_;
  std::string manual_kind_;
};

}  // namespace
}  // namespace ortx::cli

int main(int argc, char** argv) {
  using namespace ortx::cli;
  try {
    const ExitCode code = CommandLine().run(argc, argv);
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) throw ortx::MachineError("cannot write the report");
    return static_cast<int>(code);
  } catch (const std::exception& error) {
    const Failure failure = failure_of(error);
    print_error(failure.message);
    return static_cast<int>(failure.code);
  }
}
