#include "cli/common/shared_flags.h"
#include "cli/test/test.h"

namespace ortx::cli {

void add_test_command(CommandLine& commands) {
  const auto options = std::make_shared<TestOptions>();
  const auto action = [options](const ReportFlags& report) {
    options->format = report.format;
    options->verbose = report.verbose;
    return test_command(*options);
  };
  Flags line =
      commands.add_command("test", "Run folders in the ONNX test layout, found recursively", action, all_formats());
  line.add_arguments("DIR", "Folders to search", options->folders);
  line.add_list("--skip", "REGEX", "Skip the cases whose names match", options->skip);
  line.add_list("--skip-file", "FILE", "Skip by a list whose lines read: REGEX # reason", options->skip_files);
  line.add_text("--only", "REGEX", "Leave out every case whose name does not match", options->only);
  add_shard_flag(line, options->shard);
  line.add_value("-j,--jobs", "N", "Cases to run at a time (default: one for each core)",
                 [options](const std::string& text) { options->jobs = parse_count(text); });
  line.add_text("--junit", "FILE", "Also write the results as JUnit XML", options->junit);
  add_device_flags(line, options->device);
  add_tolerance_flags(line, options->rtol, options->atol);
  add_limit_flags(line, options->import);
}

}  // namespace ortx::cli
