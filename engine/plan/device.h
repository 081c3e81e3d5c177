// What the engine needs from an accelerator.
#pragma once

#include <functional>

#include "engine/plan/options.h"

namespace ortx {

// One kernel launch of a compiled segment.
struct LaunchInfo {
  std::string kernel;
  Origins origins;
  double flops = 0;
  double bytes = 0;               // Each operand counted once.
  double least_microseconds = 0;  // What the device's peak arithmetic and bandwidth allow.
  double microseconds = 0;        // Only when profiling.
  std::string library;            // Whose kernel it is, unless it is ortx's own.
  bool general = false;           // The operator has faster kernels, and none of them took this node.
};

// The memory of the tensors that exist only inside a segment.
struct ArenaUse {
  int64_t bytes = 0;
  int64_t peak_live_bytes = 0;  // The most that are needed at once, which no placement can go below.
};

// One node of a compiled segment, just after it ran.
struct Step {
  Strings kernels;              // None for a view, or for a node that ran once, while planning.
  Tensors outputs;              // On the host and in their declared types, if any kernel ran.
  DType rounding = DType::f64;  // The coarsest type that it computes in or stores.
};

// A part of a graph that runs on the device without the host, compiled for all the sizes that its plan serves. Streams
// share it. Its sizes are traced, so it is used only under the plan's trace, by one thread at a time.
class Segment {
 public:
  explicit Segment(Graph graph) : graph_(std::move(graph)) {}
  virtual ~Segment() = default;
  const Graph& graph() const { return graph_; }  // As rewritten.

  // Finds the kernels that the sizes at hand would need. The next program that is prepared loads them too.
  virtual void anticipate() {}
  // It grows with sizes that share nothing. At 1, it has grown so much that the plan should be made afresh.
  virtual double wear() const { return 0; }

 private:
  Graph graph_;
};

// Offers the caller's own memory on the device for an output, given its number, type and shape, or else an empty
// Tensor.
using ProvideOutput = std::function<Tensor(size_t, const Tensor& placeholder)>;

// A segment at one set of sizes, on one stream. It needs no trace.
class Program {
 public:
  virtual ~Program() = default;
  enum class Lack : uint8_t { nothing, weights, kernels };
  virtual Lack lack() const { return Lack::nothing; }
  // Loads what it lacks. `inputs` are those of its first run, in either place. Throws MachineError, with what it needs,
  // if it cannot fit.
  virtual void prepare(const Tensors& /*inputs*/) {}

  // Queues the work. Inputs and results are on the device.
  virtual Tensors run(const Tensors& inputs) = 0;
  // The same, but a result is written straight into the memory provided, wherever that is safe.
  virtual Tensors run_into(const Tensors& inputs, const ProvideOutput& /*provide*/) { return run(inputs); }
  virtual std::vector<LaunchInfo> launches() const = 0;
  virtual int64_t launch_count() const { return std::ssize(launches()); }
  virtual std::vector<LaunchInfo> library_launches() const { return {}; }
  // Those that make data from sizes alone, such as masks. They run only when the sizes change.
  virtual std::vector<LaunchInfo> per_shape_launches() const { return {}; }
  // Times each launch on these inputs.
  virtual std::vector<LaunchInfo> profile(const Tensors& inputs) = 0;
  virtual ArenaUse arena_use() const { return {}; }

  // These need PlanOptions::stepwise. The graph is the segment's, at these sizes, and `observe` sees each of its nodes.
  virtual const Graph& graph() const = 0;
  virtual Tensors run_in_steps(const Tensors& inputs, const std::function<void(const Step&)>& observe) = 0;
};

// An ordered queue of work on a device, with its own memory. It serves one thread at a time.
class Stream {
 public:
  virtual ~Stream() = default;
  virtual Tensor allocate(DType type, const Shape& shape) = 0;
  // Between any two places. A copy to the host waits for it, and for everything before it.
  virtual void copy(const Tensor& from, Tensor& to) = 0;
  // Waits for the queued work, and throws what a kernel reported.
  virtual void synchronize() = 0;
  // For the sizes at hand. The segment comes from this stream's device.
  virtual std::unique_ptr<Program> size(const std::shared_ptr<Segment>& segment) = 0;
};

class Device {
 public:
  virtual ~Device() = default;
  virtual std::string id() const = 0;    // cuda:0
  virtual std::string name() const = 0;  // NVIDIA H100 80GB HBM3
  virtual Verdict covers(const Graph& graph, const Node& node) const = 0;
  // `segment` has only tensors, all with shapes, and only nodes that the device covers. Tuning runs on `stream`.
  virtual std::shared_ptr<Segment> compile(Graph segment, const PlanOptions& options, Stream* stream);
  virtual std::unique_ptr<Stream> open_stream() = 0;
  virtual int64_t bytes_in_use() const = 0;  // Weights, arenas and tensors, over all streams.
};

// Whether a kernel takes a node that has a decomposition. A library may still decline it, so the node keeps its body.
enum class Claim : uint8_t { none, tentative, certain };
using AskKernels = std::function<Claim(const Node&)>;

// Replaces each such node that no kernel claims with the nodes of its decomposition.
void decompose(Graph& segment, const AskKernels& ask);

// The graph at the sizes at hand, for the reference to run: nothing in it is traced.
Graph at_current_sizes(Graph segment);
Tensor at_current_sizes(const Tensor& tensor);

}  // namespace ortx
