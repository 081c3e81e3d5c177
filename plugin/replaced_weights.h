#pragma once

#include <unordered_map>

#include "plugin/ort_api.h"

namespace ortx::plugin {

// The weights that SessionOptions.add_initializer replaces. ONNX Runtime shows a plugin only the model's own values,
// so the nodes that read these are left to it.
class ReplacedWeights {
 public:
  explicit ReplacedWeights(const OrtSessionOptions* session);

  bool contains(const std::string& name);  // It warns of the first that it finds.

 private:
  std::shared_ptr<OrtSessionOptions> options_;
  std::unordered_map<std::string, bool> answers_;
  float placeholder_element_ = 0;
  std::shared_ptr<OrtValue> placeholder_;
  bool warned_ = false;
};

}  // namespace ortx::plugin
