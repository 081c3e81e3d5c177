#include "session/options.h"

#include "engine/support/parse.h"

namespace ortx {

bool parse_switch(std::string_view text) { return parse_choice(text, {"0", "1", "false", "true"}) % 2 == 1; }

bool set_shared_option(cuda::DeviceOptions& device, PlanOptions& plan, std::string_view name, std::string_view value) {
  if (name == "enable_cudnn") {
    device.allows_cudnn = parse_switch(value);
  } else if (name == "prefer_cudnn") {
    device.prefers_libraries = parse_switch(value);
  } else if (name == "gpu_mem_limit") {
    // ONNX Runtime's CUDA provider spells "no limit" as the largest size_t.
    device.memory_limit = to_number<uint64_t>(value) > uint64_t{INT64_MAX / 2} ? 0 : parse_bytes(value);
  } else if (name == "kernels") {
    device.kernel_file = user_path(value);
  } else if (name == "precision") {
    plan.precision = parse_precision(value);
  } else if (name == "keep_fp32") {
    plan.keep_fp32 = split_list(value);
  } else if (name == "tune") {
    plan.tune = parse_switch(value);
  } else {
    return false;
  }
  return true;
}

}  // namespace ortx
