#include "cli/common/devices.h"

#include <map>

#include "cli/report/terminal.h"
#include "cuda_ops/libraries/libraries.h"
#include "engine/support/parse.h"

namespace ortx::cli {
namespace {

std::map<std::string, DeviceFactory>& registered_devices() {
  static std::map<std::string, DeviceFactory> devices;
  return devices;
}

std::optional<int> gpu_index(std::string_view name) {
  if (!name.starts_with("cuda:")) return std::nullopt;
  const std::optional<int64_t> index = to_number<int64_t>(name.substr(name.find(':') + 1));
  return index && *index >= 0 && std::in_range<int>(*index) ? std::optional(static_cast<int>(*index)) : std::nullopt;
}

std::shared_ptr<Device> open_named(const std::string& name, const DeviceFlags& flags) {
  if (name == "cpu") return nullptr;
  cuda::DeviceOptions options = flags.device;
  options.warn = print_warning;
  if (const auto found = registered_devices().find(name); found != registered_devices().end())
    return found->second(options);
  const std::optional<int> index = gpu_index(name);
  if (!index && name != "auto" && name != "cuda" && name != "gpu")
    throw ModelError("--device: \"{}\" is not one of auto, cpu, cuda and cuda:N", flags.name);
  try {
    options.index = index ? *index : cuda::first_usable_gpu();
    return cuda::open_device(options);
  } catch (const MachineError& error) {
    if (name != "auto" || !flags.plan.cpu_fallback) throw;
    print_note(fmt::format("no GPU, so the CPU reference runs instead: {}", error.what()));
    return nullptr;
  }
}

}  // namespace

bool register_device(std::string name, DeviceFactory factory) {
  return registered_devices().emplace(std::move(name), std::move(factory)).second;
}

std::shared_ptr<Device> choose_device(const DeviceFlags& flags) {
  if (flags.device.prefers_libraries && !flags.device.allows_cudnn)
    throw ModelError("--prefer-cudnn and --no-cudnn contradict each other");
  std::shared_ptr<Device> device = open_named(lowercase(trimmed(flags.name)), flags);
  if (!device && is_lowered(flags.plan.precision))
    print_warning("--precision has no effect: the CPU reference computes in the model's own types");
  return device;
}

std::string device_id(const Device* device) { return device != nullptr ? device->id() : "cpu"; }

std::string describe_device(const Device* device) {
  return fmt::format("{} ({})", device_id(device), device != nullptr ? device->name() : "the reference");
}

Precision precision_on(const Device* device, const PlanOptions& options) {
  return device != nullptr || !is_lowered(options.precision) ? options.precision : Precision::model;
}

std::string_view name_of(Precision precision) { return kPrecisionNames[static_cast<size_t>(precision)]; }

void warn_of_placement(const RunStats& stats, const DeviceFlags& flags) {
  for (const Fallback& fallback : stats.fallbacks)
    print_warning(fmt::format("{} ran on the CPU: {}", describe(*fallback.node), fallback.reason));
  if (flags.device.prefers_libraries && !stats.libraries.contains(std::string(cuda::kCudnn)))
    print_warning("--prefer-cudnn: no node ran on cuDNN; ortx doctor, or -vv, says why");
}

}  // namespace ortx::cli
