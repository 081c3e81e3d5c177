#pragma once

#include "engine/graph/graph.h"

namespace ortx {

// With fp32, the graph is one from widen_halves, and is planned as it stands.
enum class Precision : uint8_t { model, tf32, fp16, bf16, fp32 };

inline bool is_lowered(Precision precision) { return precision != Precision::model && precision != Precision::fp32; }

struct PlanOptions {
  Precision precision = Precision::model;
  bool cpu_fallback = true;  // If false, a node that the device does not cover is an UnsupportedError.
  bool tune = false;         // Time the candidate kernels, and remember the best.
  Strings keep_fp32;         // Nodes and operators, by name, that `precision` leaves alone.
  bool stepwise = false;     // Programs keep what Program::run_in_steps needs.
};

}  // namespace ortx
