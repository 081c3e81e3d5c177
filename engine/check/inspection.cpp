// An inspection is an ordinary Execution, on a device that wraps the real one and stops after every step.
#include "engine/check/inspection.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "engine/check/shadows.h"
#include "engine/check/shared_draws.h"
#include "engine/check/summary.h"
#include "engine/graph/reference.h"
#include "engine/plan/execution.h"

namespace ortx {
namespace {

// A step is known by its nodes, and by how many earlier steps of its program have the same ones. So the plans of one
// loop body for different shapes share their steps.
using StepKey = std::pair<Origins, int>;

struct Ledger {
  const InspectionOptions& options;
  Shadows shadows;
  std::vector<InspectedStep> steps;
  std::map<StepKey, size_t> indices;
  int64_t moment = 0;
  bool overflowed = false;

  void record(const StepKey& key, const Strings& kernels, const StepVerdict& verdict, const Comparison& drift) {
    const auto [entry, is_new] = indices.try_emplace(key, steps.size());
    if (is_new) steps.push_back({key.first});
    InspectedStep& step = steps[entry->second];
    const bool less_accurate =
        verdict.finding < Finding::overflow && verdict.comparison.relative_l2 > step.verdict.comparison.relative_l2;
    if (is_new || verdict.finding > step.verdict.finding ||
        (verdict.finding == step.verdict.finding && less_accurate)) {
      step.kernels = kernels;
      step.verdict = verdict;
      step.worst_run = step.runs;
      step.moment = moment;
    }
    ++step.runs;
    step.drift = std::max(step.drift, drift.relative_l2);
    step.drifted |= !drift.ok();
    overflowed |= verdict.finding == Finding::overflow;
    if (options.on_progress) options.on_progress(moment);
    ++moment;
  }
};

bool is_finite(const Tensor& tensor) { return !is_float(tensor.type()) || summarize(tensor).not_finite == 0; }

// One run of one program. Each value is held twice: as the device has it, and as the reference would have it.
class SegmentCheck {
 public:
  SegmentCheck(const Graph& graph, Ledger& ledger)
      : graph_(graph), ledger_(ledger), finished_(last_uses(graph)), actual_(graph.values.size()) {
    for (ValueId id = 0; id < std::ssize(actual_); ++id)
      if (graph.is_constant(id)) actual_[id] = graph.tensor(id);
    ideal_ = actual_;
    used_.insert(graph.outputs.begin(), graph.outputs.end());
    for (const Node& node : graph.nodes) used_.insert(node.inputs.begin(), node.inputs.end());
  }

  void set_input(size_t i, const Tensor& actual, const Tensor& ideal) {
    actual_[graph_.inputs[i]] = actual;
    ideal_[graph_.inputs[i]] = ideal;
  }

  void observe(const Step& step) {
    const Node& node = graph_.nodes.at(next_);
    const Inputs inputs = pick(actual_, node.inputs);
    const bool random = !step.kernels.empty() && draws(*node.op, inputs, graph_.types(node.outputs));
    const Tensors expected = random ? step.outputs : run_reference(*node.op, inputs, graph_.types(node.outputs));
    const Tensors ideal = random ? expected : ideal_results(node, expected);
    if (!step.kernels.empty()) {
      const Step used = without_unused_outputs(node, step);
      StepVerdict verdict;
      if (random || (ledger_.overflowed && !std::ranges::all_of(inputs.all(), is_finite)))
        verdict.finding = Finding::unchecked;
      else
        verdict = judge(node, inputs, used, expected);
      ledger_.record({node.origins, seen_[node.origins]++}, step.kernels, verdict,
                     compare_outputs(used.outputs, ideal, with_kinds(ledger_.options.drift_tolerance, Kinds::by_size)));
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i] == kNoValue) continue;
      actual_[node.outputs[i]] = step.kernels.empty() ? expected[i] : step.outputs[i];
      ideal_[node.outputs[i]] = ideal[i];
    }
    for (const ValueId id : finished_[next_++]) actual_[id] = ideal_[id] = {};
  }

  const Tensor& ideal_output(size_t i) const { return ideal_[graph_.outputs[i]]; }

 private:
  static Inputs pick(const Tensors& values, const ValueIds& ids) {
    Tensors picked;
    for (const ValueId id : ids) picked.push_back(id == kNoValue ? Tensor{} : values[id]);
    return picked;
  }

  // A kernel need not write what nobody reads.
  Step without_unused_outputs(const Node& node, Step step) const {
    for (size_t i = 0; i < step.outputs.size(); ++i)
      if (!used_.contains(node.outputs[i])) step.outputs[i] = {};
    return step;
  }

  StepVerdict judge(const Node& node, const Inputs& inputs, const Step& step, const Tensors& expected) const {
    const InspectionOptions& options = ledger_.options;
    const Tolerance tolerance = overridden(step_tolerance(step.rounding), options.rtol, options.atol);
    StepVerdict verdict = judge_step(*node.op, inputs, step, expected, tolerance);
    if (verdict.finding != Finding::wrong || !is_half(step.rounding) || !options.run_in_float32) return verdict;
    const Tensors wide = options.run_in_float32(*node.op, inputs, graph_.types(node.outputs));
    const Comparison comparison = compare_outputs(step.outputs, wide, tolerance);
    return comparison.ok() ? StepVerdict{.comparison = comparison} : verdict;
  }

  Tensors ideal_results(const Node& node, const Tensors& expected) const {
    const auto same = [&](ValueId id) { return id == kNoValue || actual_[id].bytes() == ideal_[id].bytes(); };
    if (std::ranges::all_of(node.inputs, same)) return expected;
    try {
      return run_reference(*node.op, pick(ideal_, node.inputs), graph_.types(node.outputs));
    } catch (const ModelError&) {
      return expected;  // Shapes follow the device's values, which the reference's indices may not fit.
    }
  }

  const Graph& graph_;
  Ledger& ledger_;
  std::vector<ValueIds> finished_;
  std::set<ValueId> used_;
  Tensors actual_;
  Tensors ideal_;
  size_t next_ = 0;
  std::map<Origins, int> seen_;
};

class InspectedProgram final : public Program {
 public:
  InspectedProgram(std::unique_ptr<Program> program, Stream& stream, Ledger& ledger)
      : program_(std::move(program)), stream_(stream), ledger_(ledger) {}

  Tensors run(const Tensors& inputs) override {
    SegmentCheck check(graph(), ledger_);
    for (size_t i = 0; i < inputs.size(); ++i) {
      Tensor on_host(inputs[i].type(), inputs[i].shape());
      stream_.copy(inputs[i], on_host);
      check.set_input(i, on_host, ledger_.shadows.of(inputs[i]));
    }
    Tensors outputs = run_in_steps(inputs, [&](const Step& step) { check.observe(step); });
    for (size_t i = 0; i < outputs.size(); ++i) ledger_.shadows.set(outputs[i], check.ideal_output(i));
    return outputs;
  }
  void prepare(const Tensors& inputs) override { program_->prepare(inputs); }
  std::vector<LaunchInfo> launches() const override { return program_->launches(); }
  std::vector<LaunchInfo> profile(const Tensors& inputs) override { return program_->profile(inputs); }
  const Graph& graph() const override { return program_->graph(); }
  Tensors run_in_steps(const Tensors& inputs, const std::function<void(const Step&)>& observe) override {
    return program_->run_in_steps(inputs, observe);
  }

 private:
  std::unique_ptr<Program> program_;
  Stream& stream_;
  Ledger& ledger_;
};

class InspectedStream final : public Stream {
 public:
  InspectedStream(std::unique_ptr<Stream> stream, Ledger& ledger) : stream_(std::move(stream)), ledger_(ledger) {}

  Tensor allocate(DType type, const Shape& shape) override {
    Tensor tensor = stream_->allocate(type, shape);
    ledger_.shadows.set(tensor, Tensor(type, shape));
    return tensor;
  }
  void copy(const Tensor& from, Tensor& to) override {
    stream_->copy(from, to);
    if (to.on_host() || to.size() == 0) return;
    std::memcpy(ledger_.shadows.of(to).bytes(), ledger_.shadows.of(from).bytes(), to.byte_size());
  }
  void synchronize() override { stream_->synchronize(); }
  std::unique_ptr<Program> size(const std::shared_ptr<Segment>& segment) override {
    return std::make_unique<InspectedProgram>(stream_->size(segment), *stream_, ledger_);
  }
  Stream& inner() const { return *stream_; }

 private:
  std::unique_ptr<Stream> stream_;
  Ledger& ledger_;
};

class InspectedDevice final : public Device {
 public:
  InspectedDevice(Device& device, Ledger& ledger) : device_(device), ledger_(ledger) {}

  std::string id() const override { return device_.id(); }
  std::string name() const override { return device_.name(); }
  Verdict covers(const Graph& graph, const Node& node) const override { return device_.covers(graph, node); }
  std::shared_ptr<Segment> compile(Graph segment, const PlanOptions& options, Stream* stream) override {
    return device_.compile(std::move(segment), options, &dynamic_cast<InspectedStream&>(*stream).inner());
  }
  std::unique_ptr<Stream> open_stream() override {
    return std::make_unique<InspectedStream>(device_.open_stream(), ledger_);
  }
  int64_t bytes_in_use() const override { return device_.bytes_in_use(); }

 private:
  Device& device_;
  Ledger& ledger_;
};

}  // namespace

std::vector<InspectedStep> inspect(const std::shared_ptr<const Graph>& graph, const std::shared_ptr<Device>& device,
                                   PlanOptions plan, const Values& inputs, const InspectionOptions& options) {
  Ledger ledger{options};
  plan.stepwise = true;
  Execution(graph, std::make_shared<InspectedDevice>(*device, ledger), plan).run(inputs);
  return std::move(ledger.steps);
}

const InspectedStep* first_with(Finding finding, const std::vector<InspectedStep>& steps) {
  const InspectedStep* first = nullptr;
  for (const InspectedStep& step : steps)
    if (step.verdict.finding == finding && (!first || step.moment < first->moment)) first = &step;
  return first;
}

}  // namespace ortx
