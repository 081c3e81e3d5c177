#include "cli/common/shared_flags.h"
#include "cli/merge/merge.h"

namespace ortx::cli {

void add_merge_command(CommandLine& commands) {
  const auto options = std::make_shared<MergeOptions>();
  const auto action = [options](const ReportFlags& report) {
    options->format = report.format;
    options->verbose = report.verbose;
    return merge_command(*options);
  };
  Flags line = commands.add_command("merge", "Join the JSON reports of test, coverage or compare, as from --shard",
                                    action, all_formats());
  line.add_arguments("REPORT", "JSON files", options->paths);
  line.add_switch("--partial", "Go on without shards that are missing, and exit with at least 1", options->partial);
}

}  // namespace ortx::cli
