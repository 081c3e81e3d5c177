#include "cuda_ops/plan/lower.h"

#include <algorithm>

#include "cuda_ops/kernel.h"
#include "cuda_ops/plan/library_choice.h"
#include "cuda_ops/plan/recorder.h"
#include "cuda_ops/plan/storage.h"
#include "engine/check/tolerance.h"
#include "engine/support/log.h"
#include "registry/rewrites/fused.h"

namespace ortx::cuda {
namespace {

// The coarsest type that a node rounds to: in its results, between the parts of a fused node, or in its operands.
DType rounding_of(const Graph& graph, const Node& node, const std::vector<Array>& results, Precision precision) {
  std::vector<DType> types{DType::f64};
  for (const Array& result : results) types.push_back(result.type);
  for (const Type& type : graph.types(node.outputs)) types.push_back(type.element);
  if (const auto* fused = node.op->as<Fused>())
    for (const Node& inner : fused->body->nodes) types.push_back(fused->body->type(inner.outputs[0]).element);
  // TF32 has the digits of float16.
  if (precision != Precision::model) types.push_back(precision == Precision::bf16 ? DType::bf16 : DType::f16);
  return std::ranges::max(types, {}, unit_roundoff);
}

class Lowering {
 public:
  Lowering(const Graph& graph, const PlanOptions& options, StreamResources& stream, const Chooser& chooser,
           std::set<const Operator*>& declined)
      : graph_(graph),
        options_(options),
        device_options_(stream.device->options),
        chooser_(chooser),
        declined_(declined),
        gpu_(stream.device->backend->target(), stream.libraries, chooser),
        storage_(plan_storage(graph, options)),
        arrays_(graph.values.size()),
        packed_(graph.values.size()) {}

  Recording run() {
    for (size_t i = 0; i < graph_.inputs.size(); ++i) add_input(i);
    for (size_t i = 0; i < graph_.nodes.size(); ++i)
      with_context([&] { return describe(graph_.nodes[i]); }, [&] { add_node(graph_.nodes[i], storage_.nodes[i]); });
    for (size_t i = 0; i < graph_.outputs.size(); ++i) add_output(i);
    if (options_.stepwise) gpu_.recording().graph = std::make_shared<Graph>(graph_);
    return std::move(gpu_.recording());
  }

 private:
  void add_input(size_t index) {
    const ValueId id = graph_.inputs[index];
    const Tensor& tensor = graph_.tensor(id);
    const Buffer buffer{.role = Buffer::Role::input, .index = index};
    arrive(id, is_packed(tensor.type()) ? gpu_.add_buffer(buffer, DType::u8, Layout::dense({tensor.byte_size()}))
                                        : gpu_.add_buffer(buffer, tensor.type(), Layout::dense(tensor.shape())));
  }

  // Unpacking is a step of its own, so that it never runs for weights that their kernel takes packed.
  void arrive(ValueId id, const Array& bytes) {
    const Tensor& tensor = graph_.tensor(id);
    arrays_[id] = bytes;
    if (!is_packed(tensor.type())) return;
    packed_[id] = bytes;
    gpu_.record_step({}, [&] { arrays_[id] = gpu_.unpack(bytes, tensor.type(), tensor.shape()); });
  }

  Array array_of(ValueId id) {
    if (id == kNoValue) return {};
    if (!arrays_[id]) arrive(id, gpu_.constant_bytes(graph_.tensor(id)));
    return arrays_[id];
  }

  Recorder::Step step_for(const Node& node) {
    Recorder::Step step{node.origins, !node.op->traits().random, graph_.operands(node.inputs),
                        graph_.operands(node.outputs)};
    for (const ValueId id : node.inputs) {
      const Array& array = step.arrays.emplace_back(array_of(id));
      step.packed.push_back(array ? packed_[id] : Array{});
      step.constant &= !array || gpu_.is_constant(array);
    }
    for (const ValueId id : node.outputs)
      step.results.push_back(id == kNoValue
                                 ? Recorder::Result{}
                                 : Recorder::Result{storage_.values[id].type, storage_.values[id].row_major});
    step.epilogue = Expression::accumulator();
    return step;
  }

  void add_node(const Node& node, Precision precision) {
    Recorder::Step step = step_for(node);
    step.precision = precision;
    const size_t first_launch = gpu_.recording().launches.size();
    const Operator* op = node.op.get();
    if (const auto* fused = op->as<Fused>(); fused && fused->anchor()) op = open_anchor(*fused, step);
    const auto results = gpu_.record_step(std::move(step), [&] { launch(*op); });
    for (size_t i = 0; i < results.size(); ++i) {
      if (node.outputs[i] == kNoValue) continue;
      ensure(static_cast<bool>(results[i].array), "a kernel left an output out");
      arrays_[node.outputs[i]] = results[i].array;
      makers_.try_emplace(results[i].array.buffer, &node);
    }
    if (!options_.stepwise) return;
    RecordedStep& recorded = gpu_.recording().steps.emplace_back(first_launch, gpu_.recording().launches.size());
    for (const Recorder::Result& result : results) recorded.results.push_back(result.array);
    recorded.rounding = rounding_of(graph_, node, recorded.results, precision);
  }

  // Turns the step of a fused node into that of its Conv or MatMul, with the rest as the epilogue.
  const Operator* open_anchor(const Fused& fused, Recorder::Step& step) {
    const Graph& body = *fused.body;
    const Node& anchor = *fused.anchor();
    const std::vector<Array> arrays = std::exchange(step.arrays, {});
    step.epilogue = Expression::of(body, arrays, step.results[0].stored_type != step.outputs[0].type());
    step.inputs = body.operands(anchor.inputs);
    for (const ValueId id : anchor.inputs)
      step.arrays.push_back(id == kNoValue ? Array{}
                                           : arrays.at(std::ranges::find(body.inputs, id) - body.inputs.begin()));
    return anchor.op.get();
  }

  void launch(const Operator& op) {
    const Tensors& outputs = gpu_.outputs().all();
    if (std::ranges::all_of(outputs, [](const Tensor& t) { return t.type() == DType::undefined || t.size() == 0; })) {
      for (size_t i = 0; i < outputs.size(); ++i) gpu_.output(i);
    } else if (op.traits().is_view) {
      take_views(op);
    } else if (call_library(op)) {
      return;
    } else if (op.traits().has_decomposition) {
      declined_.insert(&op);
      for (size_t i = 0; i < outputs.size(); ++i) gpu_.output(i);
    } else {
      choose_kernel(op).launch(op, gpu_);
    }
  }

  bool call_library(const Operator& op) {
    const Recorder::Step& step = gpu_.step();
    const Kernel* kernel =
        step.constant || !step.inputs.has(0) ? nullptr : library_candidate(op, step.inputs[0].type(), device_options_);
    if (!kernel) return false;
    Verdict verdict = kernel->suits(op, gpu_);
    // For a decomposition, the choice was made when it was kept whole.
    if (verdict && !op.traits().has_decomposition) {
      const std::string form = fmt::format("precision={} order={} code={}", static_cast<int>(step.precision),
                                           describe(step.arrays[0].layout.order()), step.epilogue.statements.size());
      if (!chooses_library(*kernel, op, step.inputs, step.outputs, step.origins, form, device_options_, chooser_))
        return false;
    }
    if (!verdict) {
      log_detail("{} declines a {}: {}", kernel->name, op.name(), verdict.reason);
      return false;
    }
    verdict = gpu_.attempt([&] { kernel->launch(op, gpu_); });
    if (!verdict) log_info("no {} for a {}: {}", kernel->library, op.name(), verdict.reason);
    return verdict.ok;
  }

  void take_views(const Operator& op) {
    Array source = gpu_.stored_input(0);
    for (size_t i = 0; i < gpu_.outputs().size(); ++i) {
      if (!gpu_.outputs().has(i)) continue;
      std::optional<Layout> layout = op.view(gpu_.inputs(), source.layout, i);
      if (!layout) {
        source =
            gpu_.convert(source, gpu_.wants_row_major(i) ? gpu_.outputs()[i].type() : source.type, iota(source.rank()));
        layout = op.view(gpu_.inputs(), source.layout, i);
      }
      if (!layout) internal_error("a view refused a dense tensor");
      gpu_.set_output(i, source.with(*layout));
    }
  }

  const Kernel& choose_kernel(const Operator& op) const {
    Types types;
    for (const Tensor& input : gpu_.inputs().all()) types.emplace_back(input.type());
    const DType leading = gpu_.inputs().has(0) ? types[0].element : gpu_.outputs().all()[0].type();
    const Kernel* chosen = nullptr;
    for (const Kernel& kernel : kernels_for(op.kind())) {
      if ((chosen && kernel.name != device_options_.preferred_kernel) || (gpu_.target().arch == 0 && !kernel.portable))
        continue;
      Verdict verdict = kernel.takes(op, leading, types);
      if (verdict && kernel.suits) verdict = kernel.suits(op, gpu_);
      if (verdict)
        chosen = &kernel;
      else
        log_detail("{} declines a {}: {}", kernel.name, op.name(), verdict.reason);
    }
    if (!chosen) internal_error(fmt::format("no kernel takes a {} that was reported as covered", op.name()));
    return *chosen;
  }

  // A kernel writes straight into the caller's tensor whenever its result already has the right form.
  void add_output(size_t index) {
    const ValueId id = graph_.outputs[index];
    const Tensor& declared = graph_.tensor(id);
    Array result = array_of(id);
    std::vector<Buffer>& buffers = gpu_.recording().buffers;
    const auto maker = makers_.find(result.buffer);
    gpu_.record_step({.origins = maker == makers_.end() ? Origins{} : maker->second->origins}, [&] {
      if (is_packed(declared.type())) result = gpu_.pack(result);
      const DType type = is_packed(declared.type()) ? DType::u8 : declared.type();
      const Buffer& holder = buffers[result.buffer];
      if (holder.role != Buffer::Role::arena || holder.bytes != declared.byte_size() || result.type != type ||
          result.layout.offset != 0 || !result.layout.is_dense()) {
        const Array copy = gpu_.scratch(type, result.shape());
        gpu_.copy(result, copy);
        result = copy;
      }
    });
    buffers[result.buffer].role = Buffer::Role::output;
    buffers[result.buffer].index = index;
    gpu_.recording().outputs.push_back(Tensor::placeholder(declared.type(), declared.shape()));
  }

  const Graph& graph_;
  const PlanOptions& options_;
  const DeviceOptions& device_options_;
  const Chooser& chooser_;
  std::set<const Operator*>& declined_;
  Recorder gpu_;
  StoragePlan storage_;
  std::vector<Array> arrays_;
  std::vector<Array> packed_;
  std::unordered_map<BufferId, const Node*> makers_;
};

}  // namespace

Recording lower(const Graph& segment, const PlanOptions& options, StreamResources& stream, const Chooser& chooser,
                std::set<const Operator*>& declined) {
  return Lowering(segment, options, stream, chooser, declined).run();
}

}  // namespace ortx::cuda
