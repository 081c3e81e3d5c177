// What the engine needs from an accelerator.
#pragma once

#include "engine/graph/graph.h"

namespace ortx {

enum class Precision : uint8_t { model, tf32, fp16, bf16 };

struct PlanOptions {
  Precision precision = Precision::model;
  bool cpu_fallback = true;  // If false, a node that the device does not cover is an UnsupportedError.
  bool tune = false;         // Time the candidate kernels, and remember the best.
};

// One kernel launch of a compiled segment.
struct LaunchInfo {
  std::string kernel;
  Origins origins;
  double flops = 0;
  double bytes = 0;               // Each operand counted once.
  double least_microseconds = 0;  // What the device's peak arithmetic and bandwidth allow.
  double microseconds = 0;        // Only when profiling.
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
  // `segment` has only tensors, all with known shapes, and only nodes that the device covers.
  virtual std::unique_ptr<Program> compile(Graph segment, const PlanOptions& options) = 0;
};

class Device {
 public:
  virtual ~Device() = default;
  virtual std::string id() const = 0;    // cuda:0
  virtual std::string name() const = 0;  // NVIDIA H100 80GB HBM3
  virtual Verdict covers(const Graph& graph, const Node& node) const = 0;
  virtual std::unique_ptr<Stream> open_stream() = 0;
  virtual int64_t bytes_in_use() const = 0;  // Weights, arenas and tensors, over all streams.
};

}  // namespace ortx
