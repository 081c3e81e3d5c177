// Coverage must say of every node what the planner then does with it.
#include <doctest/doctest.h>

#include <algorithm>
#include <cstring>

#include "cuda_ops/cuda_device.h"
#include "cuda_ops/kernel.h"
#include "engine/graph/reference.h"
#include "engine/plan/execution.h"
#include "registry/coverage/analysis.h"
#include "tests/devices/backends.h"

namespace ortx::test {
namespace {

namespace fs = std::filesystem;
using coverage::Status;

Tensor moved_to(Place place, const Tensor& tensor) { return {tensor.type(), tensor.shape(), tensor.storage(), place}; }

// Segments run on the reference, so that the whole suite takes seconds and control flow sees true values.
class ReferenceProgram final : public Program {
 public:
  explicit ReferenceProgram(Graph segment) : segment_(std::move(segment)) {}

  Tensors run(const Tensors& inputs) override {
    Values values;
    for (const Tensor& input : inputs) values.emplace_back(moved_to(Place::host, input));
    Tensors outputs;
    for (const Value& value : run_reference(segment_, values))
      outputs.push_back(moved_to(Place::device, value.tensor()));
    return outputs;
  }
  std::vector<LaunchInfo> launches() const override { return {}; }
  std::vector<LaunchInfo> profile(const Tensors&) override { return {}; }
  const Graph& graph() const override { return segment_; }
  Tensors run_in_steps(const Tensors&, const std::function<void(const Step&)>&) override {
    internal_error("no test here inspects steps");
  }

 private:
  Graph segment_;
};

class ReferenceStream final : public Stream {
 public:
  explicit ReferenceStream(std::set<const Origin*>& compiled) : compiled_(compiled) {}

  Tensor allocate(DType type, const Shape& shape) override { return moved_to(Place::device, Tensor(type, shape)); }
  void copy(const Tensor& from, Tensor& to) override {
    if (from.size() > 0) std::memcpy(to.bytes(), from.bytes(), from.byte_size());
  }
  void synchronize() override {}
  std::unique_ptr<Program> size(const std::shared_ptr<Segment>& segment) override {
    for (const Node& node : segment->graph().nodes)
      for (const auto& origin : node.origins) compiled_.insert(origin.get());
    return std::make_unique<ReferenceProgram>(at_current_sizes(segment->graph()));
  }

 private:
  std::set<const Origin*>& compiled_;
};

// Covers what the CUDA device covers, as far as `kernels` does too.
class ReferenceDevice final : public Device {
 public:
  explicit ReferenceDevice(const KernelTable& kernels) : kernels_(kernels) {}

  std::string id() const override { return "reference"; }
  std::string name() const override { return id(); }
  Verdict covers(const Graph& graph, const Node& node) const override {
    const Verdict verdict = gpu_->covers(graph, node);
    return verdict && !node.derived ? kernels_.covers(graph, node) : verdict;
  }
  std::unique_ptr<Stream> open_stream() override { return std::make_unique<ReferenceStream>(compiled); }
  int64_t bytes_in_use() const override { return 0; }

  std::set<const Origin*> compiled;

 private:
  const KernelTable& kernels_;
  std::shared_ptr<Device> gpu_ = cuda::make_device(dry_backend(90, Compile::nothing));
};

// Nodes that no run can miss: those of the main graph on which an output depends.
std::set<const Origin*> needed_nodes(Graph graph) {
  remove_dead_nodes(graph);
  std::set<const Origin*> needed;
  for (const Node& node : graph.nodes) needed.insert(node.origins.front().get());
  return needed;
}

void check_case(const fs::path& folder, const KernelTable& kernels, std::map<Status, int64_t>& seen) {
  const Model model = import_model(folder / "model.onnx", operator_table());
  const coverage::Assessment assessment = coverage::assess(model, *coverage::make_ortx(kernels, all_schemas()));
  const auto device = std::make_shared<ReferenceDevice>(kernels);
  Execution execution(model.graph, device);
  if (assessment.count(Status::unsupported) > 0) {
    CHECK_THROWS_AS(std::ranges::for_each(model.graph->nodes, require_operator), UnsupportedError);
    ++seen[Status::unsupported];
    return;
  }
  Values inputs;
  for (const Port& port : model.inputs)
    inputs.push_back(read_proto_value(folder / fmt::format("test_data_set_0/input_{}.pb", inputs.size()), port.type));
  execution.run(inputs);

  const std::set<const Origin*> needed = needed_nodes(*model.graph);
  for (const coverage::Placement& node : assessment.nodes) {
    if (node.is_call()) continue;
    INFO(describe(*node.node));
    const bool fell_back = std::ranges::count(execution.stats().fallbacks, node.node, &Fallback::node) > 0;
    if (node.status != Status::cpu)
      CHECK(!fell_back);
    else if (needed.contains(node.node.get()) && &kernels == &cuda::kernel_table())
      CHECK(fell_back);
    if (node.status == Status::cpu) CHECK(!device->compiled.contains(node.node.get()));
    if (node.status != Status::cpu || fell_back) ++seen[node.status];
  }
}

std::map<Status, int64_t> check_suite(const KernelTable& kernels) {
  std::map<Status, int64_t> seen;
  for (const auto& entry : fs::recursive_directory_iterator(ORTX_ONNX_TEST_DATA)) {
    if (entry.path().filename() != "model.onnx") continue;
    INFO(entry.path().string());
    CHECK_NOTHROW(check_case(entry.path().parent_path(), kernels, seen));
  }
  return seen;
}

TEST_CASE("coverage and the planner agree on every node of ONNX's test models" *
          doctest::skip(!fs::exists(ORTX_ONNX_TEST_DATA))) {
  std::map<Status, int64_t> seen = check_suite(cuda::kernel_table());
  for (const Status status : {Status::cuda, Status::host, Status::cpu, Status::unsupported}) CHECK(seen[status] > 0);

  // ortx's own table leaves only strings to the CPU, so every third operator's kernels are taken away. A few of
  // those nodes then neither fall back nor reach the device: they follow an input whose value a shape rule read, and
  // fold.
  std::vector<KernelEntry> entries = cuda::kernel_table().entries();
  std::erase_if(entries, [](const KernelEntry& entry) {
    return entry.op.size() % 3 == 0 && !operator_table().find(entry.domain, entry.op)->rules.is_control;
  });
  CHECK(check_suite(KernelTable(entries))[Status::cpu] > 10 * seen[Status::cpu]);
}

}  // namespace
}  // namespace ortx::test
