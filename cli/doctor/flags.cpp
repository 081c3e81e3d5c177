#include "cli/common/shared_flags.h"
#include "cli/doctor/doctor.h"

namespace ortx::cli {

void add_doctor_command(CommandLine& commands) {
  const auto flags = std::make_shared<DeviceFlags>();
  Flags line =
      commands.add_command("doctor", "Say what using the GPU needs, and what to do about what is missing",
                           [flags](const ReportFlags& report) { return doctor_command(*flags, report.format); });
  add_machine_flags(line, *flags);
}

}  // namespace ortx::cli
