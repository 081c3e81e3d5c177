#include "plugin/provider.h"

#include "plugin/import.h"
#include "plugin/partition.h"
#include "session/session.h"

namespace ortx::plugin {
namespace {

class FusedNode : public OrtNodeComputeInfo {
 public:
  FusedNode(Graph graph, Gpu& gpu, const ActiveRuns& runs, const std::shared_ptr<Device>& device,
            const PlanOptions& options)
      : OrtNodeComputeInfo{ORT_API_VERSION},
        gpu_(gpu),
        runs_(runs),
        input_count_(graph.inputs.size()),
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
  Values read_inputs(const OrtKernelContext* context) {
    Values inputs;
    inputs.reserve(input_count_);
    for (size_t i = 0; i < input_count_; ++i) {
      const OrtValue* value = nullptr;
      check(api().KernelContext_GetInput(context, i, &value));
      if (!value) throw ModelError("input {} was not given", i);
      inputs.emplace_back(borrow(value));
    }
    gpu_.take_waiting_inputs(inputs);
    // All the GPU providers of a session share one stream, and ONNX Runtime expects that to order their nodes.
    gpu_.wait_for(get(api().KernelContext_GetGPUComputeStream, context));
    return inputs;
  }

  void run(OrtKernelContext* context) {
    const Session::Lease execution = session_.borrow();
    execution->observe_plans([this](const SizedPlan&) { runs_.throw_if_terminated(); });  // So each turn of a Loop.
    try {
      enqueue(context, *execution);
    } catch (const std::exception&) {
      execution->synchronize();  // ONNX Runtime is about to free what the queued work uses.
      throw;
    }
    execution->synchronize();
  }

  // A decoder has over a hundred tensors here, and the GPU is idle until they are looked up. All else comes later.
  void enqueue(OrtKernelContext* context, Execution& execution) {
    Ints sizes;
    const auto output_for = [&](size_t i, const Tensor& like) {
      sizes.assign(like.shape().begin(), like.shape().end());
      OrtValue* value = nullptr;  // The same one each time that it is asked for.
      check(api().KernelContext_GetOutput(context, i, sizes.data(), sizes.size(), &value));
      return borrow(value);
    };
    const Values results = execution.enqueue(read_inputs(context), output_for);
    for (size_t i = 0; i < results.size(); ++i) {
      Tensor output = output_for(i, results[i].tensor());
      execution.deliver(results[i].tensor(), output);
    }
  }

  Gpu& gpu_;
  const ActiveRuns& runs_;
  size_t input_count_;
  Session session_;
};

}  // namespace

Provider::Provider(const Gpus& gpus, Gpu& gpu, const OrtSessionOptions* session)
    : OrtEp25{{is_at_least(25) ? 25U : 24U}},
      gpus_(gpus),
      gpu_(gpu),
      options_(read_options(session, gpu.index())),
      kept_memory_(gpu.keep_memory()),
      device_(cuda::make_device(gpu.backend(), options_.device)),
      replaced_weights_(session) {
  GetName = [](const OrtEp*) noexcept { return kProviderName; };
  GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* support) noexcept {
    return guarded([&] { of(self).claim_nodes(graph, support); });
  };
  Compile = [](OrtEp* self, const OrtGraph** graphs, const OrtNode** fused, size_t count, OrtNodeComputeInfo** results,
               OrtNode**) noexcept { return guarded([&] { of(self).compile({graphs, count}, fused, results); }); };
  ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** nodes, size_t count) noexcept {
    api().ReleaseStatus(guarded([&] {
      for (OrtNodeComputeInfo* node : std::span(nodes, count)) delete static_cast<FusedNode*>(node);
    }));
  };
  CreateAllocator = [](OrtEp* self, const OrtMemoryInfo* memory, OrtAllocator** allocator) noexcept {
    return guarded([&] {
      Gpu* owner = of(self).gpus_.find(get(api().MemoryInfoGetId, memory));
      if (!owner) throw ModelError("ortx was asked for the memory of a GPU that it does not offer");
      *allocator =
          std::make_unique<Allocator>(*owner, owner == &of(self).gpu_ ? of(self).whole_model_ : nullptr).release();
    });
  };

  OnRunStart = [](OrtEp* self, const OrtRunOptions* options) noexcept {
    return guarded([&] { of(self).runs_.start(options); });
  };
  OnRunEnd = [](OrtEp* self, const OrtRunOptions*, bool) noexcept {
    return guarded([&] {
      of(self).runs_.end();
      of(self).gpu_.upload_untaken_inputs();
    });
  };
  Sync = [](OrtEp* self) noexcept { return guarded([&] { of(self).gpu_.wait_until_idle(); }); };
}

void Provider::claim_nodes(const OrtGraph* graph, OrtEpGraphSupportInfo* support) {
  const OrtNodeFusionOptions options{.ort_version_supported = ORT_API_VERSION, .drop_constant_initializers = true};
  const std::vector<NodeGroup> groups = partition(graph, replaced_weights_);
  for (const NodeGroup& group : groups)
    check(ep_api().EpGraphSupportInfo_AddNodesToFuse(support, group.data(), group.size(), &options));
  // ONNX Runtime may ask several times. The answer that counts is the last one that claims anything.
  if (!groups.empty()) *whole_model_ = is_whole_model(graph, groups);
}

void Provider::compile(std::span<const OrtGraph* const> graphs, const OrtNode* const* fused,
                       OrtNodeComputeInfo** results) const {
  std::vector<std::unique_ptr<FusedNode>> nodes;
  for (size_t i = 0; i < graphs.size(); ++i)
    nodes.push_back(
        std::make_unique<FusedNode>(import_graph(graphs[i], fused[i]), gpu_, runs_, device_, options_.plan));
  for (size_t i = 0; i < nodes.size(); ++i) results[i] = nodes[i].release();
}

}  // namespace ortx::plugin
