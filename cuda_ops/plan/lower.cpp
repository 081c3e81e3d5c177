#include "cuda_ops/plan/lower.h"

#include <algorithm>

#include "cuda_ops/fusion/taps.h"
#include "cuda_ops/kernel.h"
#include "cuda_ops/plan/library_choice.h"
#include "engine/support/log.h"
#include "registry/ops/internal/quantized.h"
#include "registry/ops/onnx/conv.h"
#include "registry/ops/onnx/matmul.h"
#include "registry/ops/onnx/views.h"
#include "registry/rewrites/fused.h"

namespace ortx::cuda {
namespace {

// Turns the work of a fused node into that of its Conv or MatMul, with the rest as the epilogue.
const Operator* open_anchor(const Fused& fused, Recorder::Work& work) {
  const Graph& body = *fused.body;
  const Node& anchor = *fused.anchor();
  const std::vector<Array> arrays = std::exchange(work.arrays, {});
  const DType result = work.results[0].stored_type;
  const bool coarse = is_half(result) || (kCodeTypes.contains(result) && is_lowered(work.precision));
  work.epilogue = Expression::of(body, arrays, coarse);
  work.inputs = body.operands(anchor.inputs);
  for (const ValueId id : anchor.inputs)
    work.arrays.push_back(id == kNoValue ? Array{}
                                         : arrays.at(std::ranges::find(body.inputs, id) - body.inputs.begin()));
  return anchor.op.get();
}

// A Reshape that must copy, and only merges axes of a channels-last image, as a channel shuffle does, leaves it so.
bool reshape_channels_last(const Operator& op, Recorder& gpu) {
  const Array source = gpu.stored_input(0);
  const Shape& shape = gpu.outputs().shape(0);
  if (!op.as<Reshape>() || gpu.wants_row_major(0) || shape.size() < 4 || source.rank() <= rank_of(shape) ||
      gpu.is_prepared(source))
    return false;
  const Layout target = Layout::dense(shape, channels_last_order(rank_of(shape)));
  const std::optional<Layout> split = target.reshaped(source.shape());
  if (!split || split->strides[source.layout.order().back()] >= shape[1]) return false;

  const auto splits = [&](const Array& array) { return array.layout.reshaped(source.shape()).has_value(); };
  const Array result = gpu.stored_output_type(0) == source.type
                           ? gpu.stored_output_if(0, channels_last_order(rank_of(shape)), splits)
                           : gpu.scratch(source.type, target);
  gpu.copy(source, result.reshaped(source.shape()));
  gpu.set_output(0, result);
  return true;
}

void take_views(const Operator& op, Recorder& gpu) {
  Array source = gpu.stored_input(0);
  auto layouts = op.views(gpu.inputs(), source.layout, gpu.outputs().size());
  for (size_t i = 0; i < gpu.outputs().size(); ++i) {
    if (!gpu.outputs().has(i)) continue;
    if (!layouts[i] && reshape_channels_last(op, gpu)) return;
    if (!layouts[i]) {
      source = gpu.convert(source, gpu.wants_row_major(i) ? gpu.outputs()[i].type() : source.type, iota(source.rank()));
      layouts = op.views(gpu.inputs(), source.layout, layouts.size());
    }
    if (!layouts[i]) internal_error("a view refused a dense tensor");
    gpu.set_output(i, source.with(*layouts[i]));
  }
}

void report_refusal(const Lowering& lowering, const Kernel& kernel, const Operator& op, const Verdict& verdict) {
  log_detail("{} declines a {}: {}", kernel.name, op.name(), verdict.reason);
  if (lowering.options.observer)
    lowering.options.observer->declined(kernel.name, lowering.gpu.work().origins, verdict.reason);
}

bool call_library(const Lowering& lowering, const Operator& op) {
  Recorder& gpu = lowering.gpu;
  const Recorder::Work& work = gpu.work();
  if (work.variability != Variability::per_run || !work.inputs.has(0)) return false;
  const Kernel* kernel = library_candidate(op, work.inputs[0].type(), lowering.device_options);
  if (!kernel) return false;

  // Asking whether a library suits may pin sizes, so that comes second, unless it spares tuning a round.
  if (lowering.options.tune && !kernel->suits(op, gpu)) return false;
  if (!op.traits().has_decomposition && !lowering.device_options.prefers_libraries) {
    if (!lowering.chooser) return false;
    const std::string form = fmt::format("precision={} order={} code={}", static_cast<int>(work.precision),
                                         describe(work.arrays[0].layout.order()), work.epilogue.statements.size());
    if (!chooses_library(*kernel, op, work.inputs, work.outputs, work.origins, form, lowering.device_options,
                         lowering.chooser))
      return false;
  }
  if (const Verdict verdict = kernel->suits(op, gpu); !verdict) {
    report_refusal(lowering, *kernel, op, verdict);
    return false;
  }
  const Verdict verdict = gpu.attempt([&] { kernel->launch(op, gpu); });
  if (!verdict) log_info("no {} for a {}: {}", kernel->library, op.name(), verdict.reason);
  return verdict.ok;
}

// False if no kernel takes it, which only an operator with a decomposition may meet.
bool launch_kernel(const Lowering& lowering, const Operator& op) {
  Recorder& gpu = lowering.gpu;
  Types types;
  for (const Tensor& input : gpu.inputs().all()) types.emplace_back(input.type());
  const DType leading = gpu.inputs().has(0) ? types[0].element : gpu.outputs().all()[0].type();

  const std::span<const Kernel> kernels = kernels_for(op.kind());
  const Kernel* chosen = nullptr;
  for (const Kernel& kernel : kernels) {
    if ((chosen && kernel.name != lowering.device_options.preferred_kernel) ||
        (gpu.target().arch == 0 && !kernel.portable))
      continue;
    Verdict verdict = kernel.takes(op, leading, types);
    if (verdict && kernel.claims) verdict = kernel.claims(op, gpu.inputs(), gpu.outputs(), gpu.target());
    if (verdict && kernel.suits) verdict = kernel.suits(op, gpu);
    if (verdict)
      chosen = &kernel;
    else
      report_refusal(lowering, kernel, op, verdict);
  }
  if (!chosen) return false;

  const size_t first_launch = gpu.launches().size();
  chosen->launch(op, gpu);
  for (RecordedLaunch& launch : std::span(gpu.launches()).subspan(first_launch))
    launch.info.general = chosen->is_general() && kernels.size() > 1;
  return true;
}

bool launch(const Lowering& lowering, const Operator& op) {
  Recorder& gpu = lowering.gpu;
  const Tensors& outputs = gpu.outputs().all();
  if (std::ranges::all_of(outputs, [](const Tensor& t) { return t.type() == DType::undefined || t.size() == 0; })) {
    for (size_t i = 0; i < outputs.size(); ++i) gpu.output(i);
    return true;
  }
  if (!op.traits().is_view) return call_library(lowering, op) || launch_kernel(lowering, op);
  take_views(op, gpu);
  return true;
}

// The kernel that claimed the node has declined these very operands, so its body runs, a node at a time.
std::vector<Array> lower_body(const Lowering& lowering, const Node& node, const Recorder::Work& outer) {
  const Graph& body = *node.subgraphs.front();
  std::vector<Array> arrays(body.values.size());
  for (size_t i = 0; i < body.inputs.size(); ++i) arrays[body.inputs[i]] = outer.arrays[node.own_inputs() + i];

  for (const Node& inner : body.nodes) {
    Recorder::Work work{.origins = outer.origins, .variability = outer.variability};
    const bool multiplies = inner.op->as<Conv>() || inner.op->as<MatMul>() || !inner.subgraphs.empty();
    work.precision = multiplies ? outer.precision : Precision::model;
    for (const ValueId id : inner.inputs) {
      if (id != kNoValue && !arrays[id])
        lowering.gpu.record_work({}, [&] { arrays[id] = lowering.gpu.constant(body.tensor(id)); });
      work.arrays.push_back(id == kNoValue ? Array{} : arrays[id]);
    }
    work.packed.resize(work.arrays.size());
    for (const Type& type : body.types(inner.outputs)) work.results.push_back({.stored_type = type.element});

    const std::vector<Array> results = lowering.lower(body, inner, std::move(work));
    for (size_t i = 0; i < results.size(); ++i)
      if (inner.outputs[i] != kNoValue) arrays[inner.outputs[i]] = results[i];
  }

  std::vector<Array> outputs;
  for (const ValueId id : body.outputs) outputs.push_back(id == kNoValue ? Array{} : arrays[id]);
  return outputs;
}

// The operator inside is launched as a node of one output, and may take on some of the quantiser's work.
std::vector<Recorder::Result> lower_with_quantizer(const Lowering& lowering, const WithQuantizer& both,
                                                   Recorder::Work work) {
  Recorder& gpu = lowering.gpu;
  PendingQuantizer pending{.op = both, .keeps_values = work.outputs.has(WithQuantizer::kValues)};
  Types input_types;
  for (const Tensor& input : work.inputs.all()) input_types.emplace_back(input.type());
  const DType type = both.types(input_types)[WithQuantizer::kValues].element;

  Recorder::Work inner = work;
  inner.outputs = Tensors{Tensor::placeholder(type, work.outputs.shape(WithQuantizer::kCodes))};
  inner.results = {pending.keeps_values ? work.results[0] : Recorder::Result{.stored_type = type}};
  const auto* fused = both.inner->as<Fused>();
  const Operator* op = fused ? open_anchor(*fused, inner) : both.inner.get();
  inner.epilogue.quantizer = &pending;
  const Array values =
      gpu.record_work(std::move(inner), [&] { ensure(launch(lowering, *op), "no kernel feeds a quantiser"); })[0].array;
  return gpu.record_work(std::move(work), [&] { finish_quantizing(pending, values, gpu); });
}

}  // namespace

std::vector<Array> Lowering::lower(const Graph& graph, const Node& node, Recorder::Work work) const {
  const std::optional<Recorder::Work> with_captures = node.subgraphs.empty() ? std::nullopt : std::optional(work);
  work.arrays.resize(node.own_inputs());
  work.inputs = graph.operands(std::span(node.inputs).first(node.own_inputs()));
  work.outputs = graph.operands(node.outputs);
  work.epilogue = Expression::accumulator();
  const Operator* op = node.op.get();
  if (const auto* fused = op->as<Fused>(); fused && fused->anchor()) op = open_anchor(*fused, work);

  bool launched = true;
  const auto* both = op->as<WithQuantizer>();
  const auto results = both ? lower_with_quantizer(*this, *both, std::move(work))
                            : gpu.record_work(std::move(work), [&] { launched = launch(*this, *op); });
  if (!launched && with_captures) return lower_body(*this, node, *with_captures);
  if (!launched) internal_error(fmt::format("no kernel takes a {} that was reported as covered", op->name()));

  std::vector<Array> arrays;
  for (size_t i = 0; i < results.size(); ++i) {
    ensure(node.outputs[i] == kNoValue || static_cast<bool>(results[i].array), "a kernel left an output out");
    arrays.push_back(results[i].array);
  }
  return arrays;
}

Claim claim_of(const Graph& graph, const Node& node, const Target& target, const DeviceOptions& device_options,
               const PlanOptions& options, const Chooser& chooser) {
  const auto inputs = std::span(node.inputs).first(node.own_inputs());
  const DType leading = leading_type(graph, node);
  for (const Kernel& kernel : kernels_for(node.op->kind())) {
    if (!kernel.claims || (target.arch == 0 && !kernel.portable)) continue;
    Verdict verdict = kernel.takes(*node.op, leading, graph.types(inputs));
    if (verdict) verdict = kernel.claims(*node.op, graph.operands(inputs), graph.operands(node.outputs), target);
    if (verdict) return Claim::certain;
    if (options.observer) options.observer->declined("decompose", node.origins, verdict.reason);
  }

  const Kernel* kernel = library_candidate(*node.op, leading, device_options);
  const bool calls =
      kernel && target.arch > 0 &&
      chooses_library(*kernel, *node.op, graph.operands(inputs), {}, node.origins,
                      fmt::format("precision={}", static_cast<int>(options.precision)), device_options, chooser);
  return calls ? Claim::tentative : Claim::none;
}

}  // namespace ortx::cuda
