// ortx doctor: what using the GPU depends on, and what to do about whatever is missing.
#include "cli/doctor.h"

#include "cli/report/json.h"
#include "cli/report/terminal.h"
#include "cuda_ops/cuda_device.h"

namespace ortx::cli {
namespace {

bool can_use_gpu() {
  try {
    return cuda::open_device() != nullptr;
  } catch (const MachineError&) {
    return false;
  }
}

}  // namespace

ExitCode doctor_command(Format format) {
  std::vector<cuda::Diagnosis> findings = cuda::diagnose();
  findings.insert(findings.begin(), {"ortx", true, "version " ORTX_VERSION});
  const bool usable = can_use_gpu();
  if (format == Format::json) {
    Json checks = Json::array();
    for (const auto& [component, ok, detail] : findings)
      checks.push(Json::object({{"component", component}, {"ok", ok}, {"detail", detail}}));
    print_json(Json::object({{"version", ORTX_VERSION}, {"gpu_usable", usable}, {"checks", checks}}));
  } else {
    for (const auto& [component, ok, detail] : findings)
      print_line("{:<7} {:<12} {}", ok ? "ok" : "missing", component, detail);
    print_line(usable ? "Models run on the GPU." : "The GPU cannot be used, so models run on the CPU reference.");
  }
  return ExitCode::fine;
}

}  // namespace ortx::cli
