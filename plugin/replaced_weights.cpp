#include "plugin/replaced_weights.h"

namespace ortx::plugin {

ReplacedWeights::ReplacedWeights(const OrtSessionOptions* session)
    : options_(get(api().CloneSessionOptions, session), api().ReleaseSessionOptions) {
  OrtMemoryInfo* host = nullptr;
  check(api().CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &host));
  const std::unique_ptr<OrtMemoryInfo, decltype(api().ReleaseMemoryInfo)> owner(host, api().ReleaseMemoryInfo);
  OrtValue* value = nullptr;
  check(api().CreateTensorWithDataAsOrtValue(host, &placeholder_element_, sizeof placeholder_element_, nullptr, 0,
                                             ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &value));
  placeholder_ = {value, api().ReleaseValue};
}

// The options cannot be asked for their initializers, but a copy of them refuses a name that it has already.
bool ReplacedWeights::contains(const std::string& name) {
  const auto [answer, is_new] = answers_.try_emplace(name);
  if (!is_new) return answer->second;
  OrtStatus* refusal = api().AddInitializer(options_.get(), name.c_str(), placeholder_.get());
  answer->second = refusal != nullptr;
  api().ReleaseStatus(refusal);

  if (answer->second && !std::exchange(warned_, true))
    warn(fmt::format(
        "ortx leaves the nodes that read \"{}\", or any other weight from add_initializer, since ONNX Runtime hides "
        "those values from a plugin; add_external_initializers keeps them on the GPU",
        name));
  return answer->second;
}

}  // namespace ortx::plugin
