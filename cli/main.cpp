// The commands, in the order of --help. Each has a folder with its flags.
#include "cli/bench/bench.h"
#include "cli/compare/compare.h"
#include "cli/compile/compile.h"
#include "cli/coverage/coverage.h"
#include "cli/doctor/doctor.h"
#include "cli/explain/explain.h"
#include "cli/fix/fix.h"
#include "cli/manual/manual.h"
#include "cli/merge/merge.h"
#include "cli/ops/ops.h"
#include "cli/report/terminal.h"
#include "cli/run/run.h"
#include "cli/test/test.h"

int main(int argc, char** argv) {
  using namespace ortx::cli;
  try {
    CommandLine commands;
    add_run_command(commands);
    add_compare_command(commands);
    add_coverage_command(commands);
    add_fix_command(commands);
    add_test_command(commands);
    add_bench_command(commands);
    add_explain_command(commands);
    add_compile_command(commands);
    add_ops_command(commands);
    add_merge_command(commands);
    add_doctor_command(commands);
    add_manual_command(commands);

    const ExitCode code = commands.run(argc, argv);
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) throw ortx::MachineError("cannot write the report");
    return static_cast<int>(code);
  } catch (const std::exception& error) {
    const Failure failure = failure_of(error);
    print_error(failure.message);
    return static_cast<int>(failure.code);
  }
}
