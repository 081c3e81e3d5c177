#include "cuda_ops/plan/segment_recorder.h"

#include <algorithm>

#include "cuda_ops/plan/library_choice.h"
#include "cuda_ops/plan/lower.h"
#include "engine/plan/specialize.h"
#include "registry/rewrites/rewrites.h"

namespace ortx::cuda {

SegmentRecorder::SegmentRecorder(Graph segment, const PlanOptions& options, const Device& device,
                                 StreamResources& stream)
    : segment_(std::move(segment)),
      options_(options),
      device_(device),
      stream_(stream),
      has_compositions_(
          std::ranges::any_of(segment_.nodes, [](const Node& node) { return node.op->traits().has_decomposition; })) {
  if (!has_compositions_) rewrite(segment_);
}

Recording SegmentRecorder::record(const Chooser& chooser) {
  if (!has_compositions_) return lower(segment_, options_, stream_, chooser, declined_);
  const DeviceOptions& options = stream_.device->options;
  const std::string form = fmt::format("precision={}", static_cast<int>(options_.precision));
  Graph opened = open_compositions(segment_, device_, [&](const Graph& graph, const Node& node) {
    const Kernel* kernel = library_candidate(*node.op, leading_type(graph, node), options);
    return kernel && !declined_.contains(node.op.get()) &&
           chooses_library(*kernel, *node.op, graph.operands(node.inputs), {}, node.origins, form, options, chooser);
  });
  rewrite(opened);
  const size_t known_refusals = declined_.size();
  Recording recording = lower(opened, options_, stream_, chooser, declined_);
  if (declined_.size() > known_refusals) return record(chooser);
  return recording;
}

}  // namespace ortx::cuda
