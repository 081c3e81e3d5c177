#pragma once

#include "plugin/memory.h"
#include "plugin/options.h"
#include "plugin/replaced_weights.h"
#include "plugin/termination.h"

namespace ortx::plugin {

// What release 1.25 appends to OrtEp. The plugin is built with the headers of the oldest release that it serves.
struct OrtEp25 : OrtEp {
  static_assert(ORT_API_VERSION == 24, "newer headers have these members themselves");
  OrtStatus* (*Sync)(OrtEp*) noexcept = nullptr;
  void* CreateProfiler = nullptr;
};

// ortx within one session. Each group of nodes that it takes becomes a graph with its own Session.
class Provider : public OrtEp25 {
 public:
  Provider(const Gpus& gpus, Gpu& gpu, const OrtSessionOptions* session);

 private:
  static Provider& of(OrtEp* self) { return *static_cast<Provider*>(self); }
  void claim_nodes(const OrtGraph* graph, OrtEpGraphSupportInfo* support);
  void compile(std::span<const OrtGraph* const> graphs, const OrtNode* const* fused,
               OrtNodeComputeInfo** results) const;

  const Gpus& gpus_;
  Gpu& gpu_;
  ProviderOptions options_;
  std::shared_ptr<void> kept_memory_;
  std::shared_ptr<Device> device_;
  ReplacedWeights replaced_weights_;
  WholeModelFlag whole_model_ = std::make_shared<std::atomic<bool>>();
  ActiveRuns runs_;
};

}  // namespace ortx::plugin
