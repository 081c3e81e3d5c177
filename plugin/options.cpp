#include "plugin/options.h"

#include "engine/support/parse.h"

namespace ortx::plugin {
namespace {

bool parse_switch(std::string_view text) { return parse_choice(text, {"0", "1", "false", "true"}) % 2 == 1; }

void set_option(ProviderOptions& options, std::string_view name, std::string_view value) {
  if (name == "device_id") {
    // The memory that ONNX Runtime hands over is that of the device it was given, whatever the option says.
    if (parse_size(value) != options.device.index)
      throw ModelError(
          "it is {}, but the session was given the device for GPU {}; pick the one of get_ep_devices() with that "
          "device_id",
          value, options.device.index);
  } else if (name == "enable_cudnn") {
    options.device.allows_cudnn = parse_switch(value);
  } else if (name == "prefer_cudnn") {
    options.device.prefers_libraries = parse_switch(value);
  } else if (name == "gpu_mem_limit") {
    // ONNX Runtime's CUDA provider spells "no limit" as the largest size_t.
    options.device.memory_limit = to_number<uint64_t>(value) > uint64_t{INT64_MAX / 2} ? 0 : parse_bytes(value);
  } else if (name == "precision") {
    options.plan.precision = parse_precision(value);
  } else if (name == "keep_fp32") {
    options.plan.keep_fp32 = split_list(value);
  } else if (name == "tune") {
    options.plan.tune = parse_switch(value);
  } else {
    throw ModelError(
        "there is no such option; there are device_id, enable_cudnn, prefer_cudnn, gpu_mem_limit, precision, keep_fp32 "
        "and tune");
  }
}

}  // namespace

ProviderOptions read_options(const OrtSessionOptions* session, int index) {
  const std::unique_ptr<OrtKeyValuePairs, decltype(api().ReleaseKeyValuePairs)> entries(
      get(api().GetSessionOptionsConfigEntries, session), api().ReleaseKeyValuePairs);
  const char* const* keys = nullptr;
  const char* const* values = nullptr;
  size_t count = 0;
  api().GetKeyValuePairs(entries.get(), &keys, &values, &count);
  const std::string prefix = fmt::format("ep.{}.", lowercase(kProviderName));
  ProviderOptions options{.device = {.index = index}};
  for (size_t i = 0; i < count; ++i) {
    if (!std::string_view(keys[i]).starts_with(prefix)) continue;
    const std::string_view name = keys[i] + prefix.size();
    with_context([&] { return fmt::format("ortx option \"{}\"", name); },
                 [&] { set_option(options, name, values[i]); });
  }
  return options;
}

}  // namespace ortx::plugin
