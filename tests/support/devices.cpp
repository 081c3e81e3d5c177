#include "tests/support/devices.h"

#include <cstdlib>
#include <map>

#include "tests/devices/backends.h"

namespace ortx::test {
namespace {

bool is_selected(std::string_view kind) {
  const char* selection = std::getenv("ORTX_TEST_DEVICES");
  return !selection || std::string_view(selection).find(kind) != std::string_view::npos;
}

// Devices are kept, since each holds its loaded kernels.
std::shared_ptr<Device> device_over(const std::shared_ptr<cuda::Backend>& backend, cuda::DeviceOptions options) {
  options.separate_buffers |= std::getenv("ORTX_TEST_SEPARATE_BUFFERS") != nullptr;
  static std::map<std::string, std::shared_ptr<Device>> devices;
  std::shared_ptr<Device>& device =
      devices[fmt::format("{} {} {} {} {} {}", backend->id(), options.prefers_libraries, options.preferred_kernel,
                          options.separate_buffers, options.memory_limit, options.variant.value_or(SIZE_MAX))];
  if (!device) device = cuda::make_device(backend, options);
  return device;
}

std::shared_ptr<cuda::Backend> find_gpu() {
  try {
    return cuda::open_driver_backend(0);
  } catch (const MachineError& error) {
    fmt::print("GPU tests are skipped: {}\n", error.what());
    return nullptr;
  }
}

}  // namespace

CaseState& case_state() {
  static CaseState state;
  return state;
}

std::map<std::string, int>& library_runs() {
  static std::map<std::string, int> runs;
  return runs;
}

std::shared_ptr<Device> selected_gpu(const cuda::DeviceOptions& options) {
  if (!is_selected("gpu") || (options.prefers_libraries && !is_selected("libraries"))) return nullptr;
  static const std::shared_ptr<cuda::Backend> gpu = find_gpu();
  case_state().skipped_gpu |= !gpu;
  return gpu ? device_over(gpu, options) : nullptr;
}

std::shared_ptr<Device> gpu_device(const cuda::DeviceOptions& options) {
  std::shared_ptr<Device> gpu = selected_gpu(options);
  case_state().skipped_gpu |= !gpu;
  return gpu;
}

std::vector<std::shared_ptr<Device>> running_devices(const cuda::DeviceOptions& options) {
  static const std::shared_ptr<cuda::Backend> emulated = emulated_backend();
  std::vector<std::shared_ptr<Device>> devices;
  if (is_selected("emulated")) devices.push_back(device_over(emulated, options));
  if (std::shared_ptr<Device> gpu = selected_gpu(options)) devices.push_back(std::move(gpu));
  return devices;
}

std::vector<std::shared_ptr<Device>> compiling_devices(const cuda::DeviceOptions& options) {
  static const std::vector backends{
      dry_backend(80, Compile::each_function_once),
      dry_backend(90, std::getenv("ORTX_TEST_COMPILE_ALL") ? Compile::everything : Compile::each_function_once),
      dry_backend(120, Compile::each_function_once)};
  std::vector<std::shared_ptr<Device>> devices;
  for (const auto& backend : backends)
    if (is_selected("dry")) devices.push_back(device_over(backend, options));
  return devices;
}

}  // namespace ortx::test
