#pragma once

#include "cuda_ops/plan/choice.h"
#include "cuda_ops/plan/resources.h"

namespace ortx::cuda {

// Rewrites and lowers a segment, as often as tuning asks. A decomposition that a library might take arrives whole, and
// is opened here if it is to run on ortx's own kernels.
class SegmentRecorder {
 public:
  SegmentRecorder(Graph segment, const PlanOptions& options, const Device& device, StreamResources& stream);

  Recording record(const Chooser& chooser);

 private:
  Graph segment_;
  const PlanOptions& options_;
  const Device& device_;
  StreamResources& stream_;
  bool has_compositions_;
  std::set<const Operator*> declined_;
};

}  // namespace ortx::cuda
