#pragma once

#include "plugin/options.h"

namespace ortx::plugin {

// ortx within one session. Each group of nodes that it takes becomes a graph with its own Session.
class Provider : public OrtEp {
 public:
  Provider(std::shared_ptr<cuda::Backend> backend, const ProviderOptions& options);

 private:
  void compile(std::span<const OrtGraph* const> graphs, const OrtNode* const* fused,
               OrtNodeComputeInfo** results) const;

  std::shared_ptr<Device> device_;
  PlanOptions plan_;
};

}  // namespace ortx::plugin
