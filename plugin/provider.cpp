#include "plugin/provider.h"

#include "plugin/import.h"
#include "plugin/partition.h"
#include "session/session.h"

namespace ortx::plugin {
namespace {

class FusedNode : public OrtNodeComputeInfo {
 public:
  FusedNode(Graph graph, const std::shared_ptr<Device>& device, const PlanOptions& options)
      : OrtNodeComputeInfo{ORT_API_VERSION},
        input_count_(graph.inputs.size()),
        output_count_(graph.outputs.size()),
        session_(graph_to_run({.graph = std::make_shared<Graph>(std::move(graph))}, options.precision), device, options,
                 Traffic::any_shapes) {
    CreateState = [](OrtNodeComputeInfo*, OrtNodeComputeContext*, void** state) -> OrtStatus* {
      *state = nullptr;
      return nullptr;
    };
    ReleaseState = [](OrtNodeComputeInfo*, void*) {};
    Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* context) {
      return guarded([&] { static_cast<FusedNode*>(self)->run(context); });
    };
  }

 private:
  void run(OrtKernelContext* context) {
    Values inputs;
    for (size_t i = 0; i < input_count_; ++i) {
      const OrtValue* value = nullptr;
      check(api().KernelContext_GetInput(context, i, &value));
      if (!value) throw ModelError("input {} was not given", i);
      inputs.emplace_back(borrow(value));
    }
    const Session::Lease execution = session_.borrow();
    try {
      std::vector<std::optional<Tensor>> outputs(output_count_);
      const auto output_for = [&](size_t i, const Tensor& like) -> Tensor& {
        if (!outputs[i]) outputs[i] = request_output(context, i, like.shape());
        return *outputs[i];
      };
      const Values results = execution->enqueue(inputs, output_for);
      for (size_t i = 0; i < results.size(); ++i)
        execution->deliver(results[i].tensor(), output_for(i, results[i].tensor()));
    } catch (const std::exception&) {
      execution->synchronize();  // ONNX Runtime is about to free what the queued work uses.
      throw;
    }
    execution->synchronize();
  }

  static Tensor request_output(OrtKernelContext* context, size_t index, const Ints& shape) {
    OrtValue* value = nullptr;
    check(api().KernelContext_GetOutput(context, index, shape.data(), shape.size(), &value));
    return borrow(value);
  }

  size_t input_count_;
  size_t output_count_;
  Session session_;
};

void claim_nodes(const OrtGraph* graph, OrtEpGraphSupportInfo* support) {
  const OrtNodeFusionOptions options{.ort_version_supported = ORT_API_VERSION, .drop_constant_initializers = true};
  for (const NodeGroup& group : partition(graph))
    check(ep_api().EpGraphSupportInfo_AddNodesToFuse(support, group.data(), group.size(), &options));
}

}  // namespace

Provider::Provider(std::shared_ptr<cuda::Backend> backend, const ProviderOptions& options)
    : OrtEp{ORT_API_VERSION}, device_(cuda::make_device(std::move(backend), options.device)), plan_(options.plan) {
  GetName = [](const OrtEp*) noexcept { return kProviderName; };
  GetCapability = [](OrtEp*, const OrtGraph* graph, OrtEpGraphSupportInfo* support) noexcept {
    return guarded([&] { claim_nodes(graph, support); });
  };
  Compile = [](OrtEp* self, const OrtGraph** graphs, const OrtNode** fused, size_t count, OrtNodeComputeInfo** results,
               OrtNode**) noexcept {
    return guarded([&] { static_cast<Provider*>(self)->compile({graphs, count}, fused, results); });
  };
  ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** nodes, size_t count) noexcept {
    for (OrtNodeComputeInfo* node : std::span(nodes, count)) delete static_cast<FusedNode*>(node);
  };
}

void Provider::compile(std::span<const OrtGraph* const> graphs, const OrtNode* const* fused,
                       OrtNodeComputeInfo** results) const {
  std::vector<std::unique_ptr<FusedNode>> nodes;
  for (size_t i = 0; i < graphs.size(); ++i)
    nodes.push_back(std::make_unique<FusedNode>(import_graph(graphs[i], fused[i]), device_, plan_));
  for (size_t i = 0; i < nodes.size(); ++i) results[i] = nodes[i].release();
}

}  // namespace ortx::plugin
