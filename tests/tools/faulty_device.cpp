// --device faulty, for tests of the commands: it runs the reference, and goes wrong at nodes with these names.
//
//   drift       the last element of its result is 1% too large
//   uncovered   the device has no kernel for it
//   poison      this and all later work in the process fails, as after an illegal access on a GPU
//   crash       the process dies
#include <atomic>
#include <csignal>
#include <cstring>

#include "cli/common/devices.h"
#include "engine/graph/reference.h"
#include "registry/op.h"

namespace ortx::test {
namespace {

std::atomic<bool> poisoned = false;

void check_health() {
  if (poisoned) throw MachineError("the device is poisoned");
}

bool is_named(const Node& node, std::string_view name) { return node.origins.front()->name == name; }

Tensor seen_from(Place place, const Tensor& tensor) { return {tensor.type(), tensor.shape(), tensor.storage(), place}; }

class FaultyProgram final : public Program {
 public:
  explicit FaultyProgram(Graph segment) : segment_(segment), graph_(std::move(segment)) {
    for (const Node& node : graph_.nodes)
      launches_.push_back({.kernel = "reference",
                           .origins = node.origins,
                           .flops = 6e6,
                           .bytes = 8e3,
                           .least_microseconds = 0.5,
                           .microseconds = 2});
  }

  Tensors run(const Tensors& inputs) override {
    return run_in_steps(inputs, [](const Step&) {});
  }
  const Graph& graph() const override { return segment_; }
  Tensors run_in_steps(const Tensors& inputs, const std::function<void(const Step&)>& observe) override {
    for (size_t i = 0; i < inputs.size(); ++i)
      graph_.values[graph_.inputs[i]].known = seen_from(Place::host, inputs[i]);
    for (const Node& node : graph_.nodes) {
      run_node(node);
      observe({{"reference"}, graph_.operands(node.outputs).all(), DType::f32});
    }
    Tensors outputs;
    for (const ValueId id : graph_.outputs) outputs.push_back(seen_from(Place::device, graph_.tensor(id)));
    return outputs;
  }
  std::vector<LaunchInfo> launches() const override { return launches_; }
  std::vector<LaunchInfo> profile(const Tensors& /*inputs*/) override { return launches_; }

 private:
  void run_node(const Node& node) {
    if (is_named(node, "crash")) std::raise(SIGKILL);
    if (is_named(node, "poison")) poisoned = true;
    check_health();
    Tensors results = run_reference(*node.op, graph_.operands(node.inputs), graph_.types(node.outputs));
    if (const int64_t last = results[0].size() - 1; is_named(node, "drift"))
      results[0].set(last, results[0].at<double>(last) * 1.01);
    for (size_t i = 0; i < results.size(); ++i)
      if (node.outputs[i] != kNoValue) graph_.values[node.outputs[i]].known = results[i];
  }

  Graph segment_;
  Graph graph_;  // With the values of the latest run.
  std::vector<LaunchInfo> launches_;
};

struct FaultyStream final : Stream {
  Tensor allocate(DType type, const Shape& shape) override { return seen_from(Place::device, Tensor(type, shape)); }
  void copy(const Tensor& from, Tensor& to) override {
    check_health();
    std::memcpy(to.bytes(), from.bytes(), from.byte_size());
  }
  void synchronize() override { check_health(); }
  std::unique_ptr<Program> size(const std::shared_ptr<Segment>& segment) override {
    return std::make_unique<FaultyProgram>(at_current_sizes(segment->graph()));
  }
};

struct FaultyDevice final : Device {
  std::string id() const override { return "faulty"; }
  std::string name() const override { return "a test device"; }
  Verdict covers(const Graph& /*graph*/, const Node& node) const override {
    return is_named(node, "uncovered") ? no("it has no kernel") : yes();
  }
  std::unique_ptr<Stream> open_stream() override { return std::make_unique<FaultyStream>(); }
  int64_t bytes_in_use() const override { return 0; }
};

ORTX_AT_START(cli::register_device("faulty",
                                   [](const cuda::DeviceOptions&) { return std::make_shared<FaultyDevice>(); }));

}  // namespace
}  // namespace ortx::test
