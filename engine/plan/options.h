#pragma once

#include "engine/graph/graph.h"

namespace ortx {

// With fp32, the graph is one from widen_halves, and is planned as it stands.
enum class Precision : uint8_t { model, tf32, fp16, bf16, fp32 };

inline bool is_lowered(Precision precision) { return precision != Precision::model && precision != Precision::fp32; }

// Sees a segment being compiled, for `explain`. Its calls come under the plan's trace.
class PlanObserver {
 public:
  virtual ~PlanObserver() = default;
  virtual void after_pass(std::string_view pass, const Graph& graph) = 0;
  // A rule of the running pass, or a fast kernel, nearly applied to these nodes.
  virtual void declined(std::string_view who, const Origins& nodes, std::string_view why) = 0;
};

struct PlanOptions {
  Precision precision = Precision::model;
  bool cpu_fallback = true;  // If false, a node that the device does not cover is an UnsupportedError.
  bool tune = false;         // Time the candidate kernels of each new shape, and remember the best.
  Strings keep_fp32;         // Nodes and operators, by name, that `precision` leaves alone.
  bool stepwise = false;     // Programs keep what Program::run_in_steps needs.
  std::shared_ptr<PlanObserver> observer;
};

}  // namespace ortx
