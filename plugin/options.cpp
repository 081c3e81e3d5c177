#include "plugin/options.h"

#include "engine/support/parse.h"
#include "session/options.h"

namespace ortx::plugin {
namespace {

void set_option(ProviderOptions& options, std::string_view name, std::string_view value) {
  if (name == "device_id") {
    // The memory that ONNX Runtime hands over is that of the device it was given, whatever the option says.
    if (parse_size(value) != options.device.index)
      throw ModelError(
          "it is {}, but the session was given the device for GPU {}; pick the one of get_ep_devices() with that "
          "device_id",
          value, options.device.index);
  } else if (!set_shared_option(options.device, options.plan, name, value)) {
    throw ModelError("there is no such option; there are device_id, {}", kSharedOptionNames);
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
  ProviderOptions options{.device = {.index = index, .warn = warn}};
  for (size_t i = 0; i < count; ++i) {
    if (!std::string_view(keys[i]).starts_with(prefix)) continue;
    const std::string_view name = keys[i] + prefix.size();
    with_context([&] { return fmt::format("ortx option \"{}\"", name); },
                 [&] { set_option(options, name, values[i]); });
  }
  cuda::require_compiler(options.device);
  return options;
}

}  // namespace ortx::plugin
