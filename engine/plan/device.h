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

// A segment compiled for one stream.
class Program {
 public:
  virtual ~Program() = default;
  // Queues the work. Inputs and results are on the device.
  virtual Tensors run(const Tensors& inputs) = 0;
  virtual const std::vector<LaunchInfo>& launches() const = 0;
  // Times each launch on these inputs.
  virtual std::vector<LaunchInfo> profile(const Tensors& inputs) = 0;
  virtual ArenaUse arena_use() const { return {}; }

  // These need PlanOptions::stepwise. The graph is the segment as rewritten, and `observe` sees each of its nodes.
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
  // `segment` has only tensors, all with known shapes, and only nodes that the device covers. `inputs` are
  // those of its first run, in either place. Throws MachineError, with what it needs, if it cannot fit.
  virtual std::unique_ptr<Program> compile(Graph segment, const Tensors& inputs, const PlanOptions& options) = 0;
};

class Device {
 public:
  virtual ~Device() = default;
  virtual std::string id() const = 0;    // cuda:0
  virtual std::string name() const = 0;  // NVIDIA H100 80GB HBM3
  virtual Verdict covers(const Graph& graph, const Node& node) const = 0;
  // Whether a decomposed operator should reach Stream::compile unopened, because a kernel might take all of it.
  virtual bool keeps_whole(const Graph& /*graph*/, const Node& /*node*/) const { return false; }
  virtual std::unique_ptr<Stream> open_stream() = 0;
  virtual int64_t bytes_in_use() const = 0;  // Weights, arenas and tensors, over all streams.
};

}  // namespace ortx
