// Predicts ONNX Runtime's partitioner, with the CUDA provider first and the CPU provider after it.
#include <algorithm>

#include "registry/coverage/onnxruntime_rules.h"
#include "registry/runtimes/table_files.h"

namespace ortx::coverage {
namespace {

constexpr int64_t kSmallConstant = 100;  // Elements. A larger one never draws a node to the CPU.

bool satisfies(const Schema& schema, const Signature& signature, const TypeConstraint& constraint) {
  const Type type = bound_type(schema, signature, constraint.name);
  return type.element == DType::undefined || constraint.types.contains(type);
}

bool is_low_precision(const Type& type) { return is_float(type.element) && bits_of(type.element) < 32; }

Signature widen_halves(Signature signature) {
  for (auto* types : {&signature.inputs, &signature.outputs})
    for (std::optional<Type>& type : *types)
      if (type == Type(DType::f16)) type = DType::f32;
  return signature;
}

int64_t size_of_constant(const Origin& node) {
  for (const Attribute& attribute : node.attributes) {
    if (const auto* tensor = std::get_if<Tensor>(&attribute.value)) return tensor->size();
    if (const auto* ints = std::get_if<Ints>(&attribute.value)) return std::ssize(*ints);
    if (const auto* floats = std::get_if<Doubles>(&attribute.value)) return std::ssize(*floats);
  }
  return 1;
}

// Follows shape arithmetic through one graph. The partitioner starts at results that CUDA kernels leave in the CPU's
// memory, and keeps on the CPU each consumer that needs nothing from the GPU.
class CpuPreference {
 public:
  explicit CpuPreference(const std::vector<Facts>& values)
      : values_(values), on_cpu_(values.size()), after_gap_(values.size()) {}

  bool is_candidate(const Node& node) const { return any_input(node, on_cpu_); }
  bool follows_gap(const Node& node) const { return any_input(node, after_gap_); }

  // Such a node would be kept on the CPU even if it had a CUDA kernel, so it lacks nothing.
  bool stays_among_shapes(const Node& node) const {
    const auto is_input = [&](ValueId id) { return id != kNoValue && values_[id].is_input; };
    const auto is_real = [&](ValueId id) { return id != kNoValue && is_float(values_[id].type.element); };
    return !follows_gap(node) && std::ranges::none_of(node.inputs, is_input) &&
           std::ranges::none_of(node.outputs, is_real);
  }

  bool prefers_cpu(const Node& node, std::span<const size_t> inputs_on_cpu) const {
    for (size_t i = 0; i < node.own_inputs(); ++i) {
      const ValueId id = node.inputs[i];
      if (id == kNoValue || is_low_precision(values_[id].type)) return false;
      if (values_[id].constant_size.value_or(kSmallConstant + 1) <= kSmallConstant || values_[id].is_input) continue;
      if (!on_cpu_[id] || std::ranges::count(inputs_on_cpu, i) > 0) return false;
    }
    return is_candidate(node);
  }

  void record(const Node& node, const Decision& decision) {
    const bool on_cpu = decision.status == Status::cuda ? decision.outputs_on_cpu : is_candidate(node);
    for (const ValueId id : node.outputs) {
      if (id == kNoValue) continue;
      on_cpu_[id] = on_cpu;
      after_gap_[id] = is_gap(decision.status) || decision.cause == Cause::follows_cpu;
    }
  }

 private:
  static bool any_input(const Node& node, const std::vector<bool>& marks) {
    return std::ranges::any_of(node.inputs, [&](ValueId id) { return id != kNoValue && marks[id]; });
  }

  const std::vector<Facts>& values_;
  std::vector<bool> on_cpu_;
  std::vector<bool> after_gap_;
};

class OnnxRuntime final : public Runtime {
 public:
  OnnxRuntime(RuntimeTable table, bool has_cudnn) : table_(std::move(table)), has_cudnn_(has_cudnn) {}

  std::string name() const override { return table_.name(); }
  int newest_opset() const override { return table_.newest_opset; }
  int released_opset() const override { return table_.released_opset > 0 ? table_.released_opset : newest_opset(); }

  std::vector<Decision> place(const Graph& graph, std::vector<Facts>& values) const override {
    CpuPreference preference(values);
    std::vector<Decision> decisions;
    for (const Node& node : graph.nodes) {
      const Origin& origin = *node.origins.front();
      const bool is_constant = origin.domain.empty() && origin.op == "Constant";
      const Schema* schema = table_.schema(origin.domain, origin.op, origin.version);
      if (schema) complete_types(*schema, node, values);
      const bool settled =
          std::ranges::all_of(node.inputs, [&](ValueId id) { return id == kNoValue || values[id].settled; }) &&
          onnxruntime::folds(origin);
      Decision decision = is_constant ? Decision{Status::host, Cause::constant, "a constant"}
                                      : look_up(origin, schema, signature_of(node, values));
      if (!is_constant) keep_on_cpu_by_design(node, settled, preference, decision);
      preference.record(node, decision);
      for (const ValueId id : node.outputs) {
        if (id == kNoValue) continue;
        values[id].settled = settled;
        if (is_constant) values[id].constant_size = size_of_constant(origin);
      }
      if (!has_cudnn_ && decision.status == Status::cuda) apply_cudnn(origin, decision);
      decisions.push_back(std::move(decision));
    }
    return decisions;
  }

  bool has_kernel(const Origin& node, int opset, const Signature& signature) const override {
    const Schema* schema = table_.schema(node.domain, node.op, opset);
    return schema && matches(Processor::cuda, *schema, signature);
  }

  std::optional<bool> inlines(const Schema& written, int opset, const Types& inputs) const override {
    const Schema* schema = table_.schema(written.domain, written.name, opset);
    Signature signature;
    signature.inputs.assign(inputs.begin(), inputs.end());
    if (!knows(written)) return false;
    return !schema || (!matches(Processor::cuda, *schema, signature) && !matches(Processor::cpu, *schema, signature));
  }

  Verdict loads(std::optional<int> opset) const override {
    if (opset <= table_.newest_opset) return yes();
    return no("it loads opsets up to {}, but the model's is {}", table_.newest_opset, opset.value_or(0));
  }

  Strings notes(std::optional<int> opset) const override {
    Strings notes = table_.notes;
    if (table_.released_opset > 0 && opset > table_.released_opset && loads(opset))
      notes.push_back(
          fmt::format("it loads opsets after {} only with ALLOW_RELEASED_ONNX_OPSET_ONLY=0 in the environment",
                      table_.released_opset));
    if (!has_cudnn_ && !table_.version.empty() &&
        release_numbers(table_.version) <= release_numbers(onnxruntime::kLastToLinkCudnn))
      notes.emplace_back("this release links cuDNN, so without it the CUDA provider does not load at all");
    return notes;
  }

  const Runtime* successor() const override {
    if (successor_ || release_numbers(table_.version).empty()) return successor_.get();
    for (const std::string& version : built_in_versions())
      if (!successor_ && release_numbers(version) > release_numbers(table_.version))
        successor_ = make_onnxruntime(built_in_table(version, table_.onnx_schemas), has_cudnn_);
    return successor_.get();
  }

 private:
  // It registers the operators of ONNX's preview domains only where it has a kernel.
  bool knows(const Schema& schema) const {
    return !schema.domain.starts_with("ai.onnx.preview") ||
           !table_.find(Processor::cpu, schema.domain, schema.name).empty() ||
           !table_.find(Processor::cuda, schema.domain, schema.name).empty();
  }

  bool matches(Processor processor, const Schema& schema, const Signature& signature) const {
    return std::ranges::any_of(table_.find(processor, schema.domain, schema.name), [&](const KernelRow& kernel) {
      return kernel.serves(schema.version) && std::ranges::all_of(kernel.constraints, [&](const TypeConstraint& c) {
               return satisfies(schema, signature, c);
             });
    });
  }

  // Import has no types for the results of operators that only this runtime knows, nor for what follows them.
  static void complete_types(const Schema& schema, const Node& node, std::vector<Facts>& values) {
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const FormalOperand* formal = formal_operand(schema.outputs, i);
      if (node.outputs[i] == kNoValue || values[node.outputs[i]].type != Type{} || !formal || !formal->homogeneous)
        continue;
      values[node.outputs[i]].type = bound_type(schema, signature_of(node, values), formal->type_parameter);
    }
  }

  Decision look_up(const Origin& node, const Schema* schema, const Signature& signature) const {
    if (!schema || !knows(*schema))
      return {Status::unsupported, Cause::no_operator, "the runtime has no such operator at this opset"};
    if (const Verdict runs = onnxruntime::opens(node); !runs)
      return {Status::unsupported, Cause::attribute, runs.reason};
    const bool has_kernel = matches(Processor::cuda, *schema, signature);
    const Verdict taken = has_kernel ? onnxruntime::takes_attributes(node, signature) : yes();
    Decision decision;
    if (has_kernel && taken) {
      decision = {.inputs_on_cpu = onnxruntime::inputs_on_cpu(node),
                  .outputs_on_cpu = onnxruntime::outputs_on_cpu(node)};
      if (std::ranges::count(signature.inputs, std::optional(Type{})) > 0)
        decision.doubt = "the type of an input is not known";
      return decision;
    }
    decision = has_kernel ? Decision{Status::cpu, Cause::attribute, taken.reason} : explain_missing(*schema, signature);
    if (matches(Processor::cpu, *schema, signature)) return decision;
    if (schema->has_function && !has_kernel)
      return {Status::cuda, Cause::none, "function inlined",
              "its body depends on shapes or types that are not known here"};
    // On the CPU, float16 is cast to float32 and back where that finds a kernel.
    if (!matches(Processor::cpu, *schema, widen_halves(signature))) {
      decision.status = Status::unsupported;
      decision.why += ", and no CPU kernel takes it either";
    }
    return decision;
  }

  Decision explain_missing(const Schema& schema, const Signature& signature) const {
    const std::span<const KernelRow> kernels = table_.find(Processor::cuda, schema.domain, schema.name);
    if (kernels.empty()) return {Status::cpu, Cause::no_kernel, "no CUDA kernel"};
    std::vector<std::pair<int, int>> ranges;
    std::map<std::string_view, bool> satisfied;  // By any kernel of this version.
    bool has_version = false;
    for (const KernelRow& kernel : kernels) {
      ranges.emplace_back(kernel.first_version, table_.reach(kernel));
      if (!kernel.serves(schema.version)) continue;
      has_version = true;
      for (const TypeConstraint& c : kernel.constraints) satisfied[c.name] |= satisfies(schema, signature, c);
    }
    if (!has_version) return {Status::cpu, Cause::version, describe_versions(ranges)};
    Strings together;
    for (const auto& [name, is_satisfied] : satisfied) {
      const Type type = bound_type(schema, signature, name);
      if (!is_satisfied) return {Status::cpu, Cause::type, fmt::format("no CUDA kernel takes {} as {}", type, name)};
      if (type != Type{}) together.push_back(fmt::format("{} as {}", type, name));
    }
    return {Status::cpu, Cause::type, fmt::format("no CUDA kernel takes {}", fmt::join(together, " with "))};
  }

  static void keep_on_cpu_by_design(const Node& node, bool settled, const CpuPreference& preference,
                                    Decision& decision) {
    const bool prefers_cpu = preference.prefers_cpu(node, onnxruntime::inputs_on_cpu(*node.origins.front()));
    const bool preferred = prefers_cpu && decision.status == Status::cuda;
    if (preferred && preference.follows_gap(node))
      decision = {Status::host, Cause::follows_cpu, "kept on the CPU with the node that feeds it"};
    else if (preferred || (prefers_cpu && decision.status == Status::cpu && preference.stays_among_shapes(node)))
      decision = {Status::host, Cause::shape_arithmetic, "shape arithmetic, on the CPU by design"};
    else if (decision.status == Status::cpu && settled)
      decision = {Status::host, Cause::constant, "it reads only constants, so the optimiser folds it"};
  }

  void apply_cudnn(const Origin& node, Decision& decision) const {
    const onnxruntime::CudnnUse use = onnxruntime::cudnn_use(node);
    if (use == onnxruntime::CudnnUse::never) return;
    decision.cause = Cause::cudnn;
    if (use == onnxruntime::CudnnUse::sometimes) {
      decision.why = "needs cuDNN for some shapes or attributes";
      decision.doubt = "with those it fails";
      return;
    }
    decision.status = Status::unsupported;
    decision.why = "always needs cuDNN: it is placed on CUDA, and then fails";
    if (table_.version != onnxruntime::kObservedRelease)
      decision.doubt = fmt::format("observed on {}", onnxruntime::kObservedRelease);
  }

  RuntimeTable table_;
  bool has_cudnn_;
  mutable std::unique_ptr<Runtime> successor_;  // Read when first asked for.
};

}  // namespace

std::unique_ptr<Runtime> make_onnxruntime(RuntimeTable table, bool has_cudnn) {
  return std::make_unique<OnnxRuntime>(std::move(table), has_cudnn);
}

}  // namespace ortx::coverage
