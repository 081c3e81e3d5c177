// ortx doctor: what using the GPU depends on, and what to do about whatever is missing.
#include "cli/doctor/doctor.h"

#include "cli/report/json.h"
#include "cli/report/terminal.h"
#include "cuda_ops/cuda_device.h"

namespace ortx::cli {
namespace {

// Null if it cannot be used. The findings say why.
std::shared_ptr<Device> try_device(DeviceFlags flags) {
  flags.plan.cpu_fallback = false;
  try {
    return choose_device(flags);
  } catch (const MachineError&) {
    return nullptr;
  }
}

std::string conclusion(const Device* device, const DeviceFlags& flags, const std::vector<cuda::Diagnosis>& findings) {
  if (device_id(device).starts_with("cuda"))
    return cuda::gpu_count() > 1 ? fmt::format("Models run on the GPU {}.", device->id()) : "Models run on the GPU.";
  if (std::ranges::find(findings, "GPU", &cuda::Diagnosis::component)->ok)
    return fmt::format("A GPU can be used, but not with --device {}.", flags.name);
  return "The GPU cannot be used, so models run on the CPU reference.";
}

}  // namespace

ExitCode doctor_command(const DeviceFlags& flags, Format format) {
  const std::shared_ptr<Device> device = try_device(flags);
  const bool usable = device_id(device.get()).starts_with("cuda");
  std::vector<cuda::Diagnosis> findings = cuda::diagnose();
  findings.insert(findings.begin(), {"ortx", true, "version " ORTX_VERSION});
  for (const cuda::Diagnosis& library : cuda::diagnose_libraries(device.get(), flags.device))
    findings.push_back(library);
  if (format == Format::json) {
    Json checks = Json::array();
    for (const auto& [component, ok, detail, optional] : findings)
      checks.push(Json::object({{"component", component}, {"ok", ok}, {"detail", detail}, {"optional", optional}}));
    print_json(Json::object({{"version", ORTX_VERSION}, {"gpu_usable", usable}, {"checks", checks}}));
  } else {
    for (const auto& [component, ok, detail, optional] : findings)
      print_line("{:<7} {:<12} {}", ok ? "ok" : optional ? "absent" : "missing", component, detail);
    print_line("{}", conclusion(device.get(), flags, findings));
  }
  return ExitCode::fine;
}

}  // namespace ortx::cli
