// Where two models part, judged by the tensors that have the same name in both.
#pragma once

#include <functional>

#include "engine/graph/model.h"

namespace ortx::cli {

// Both errors are relative L2 errors.
struct Layer {
  std::string tensor;
  std::string node;  // The one that makes it in the second model.
  std::string op;
  double own_error = 0;  // When the second model is given the first one's values for all the other shared tensors.
  double drift = 0;      // When it runs as usual.
  bool differs = false;  // The own error is more than rounding.
};

struct LayerReport {
  std::string sample;
  std::vector<Layer> layers;  // In the second model's running order.

  // The first layer that differs. Where noise is expected, as from quantisation, the first whose own error is at least
  // half of the largest. Null if none differs, or none stands out from the noise.
  const Layer* parting(bool expects_noise) const;
};

struct LayerProbe {
  const Graph& first;
  const Graph& second;
  std::function<Values(const ValueIds& wanted)> run_first;
  std::function<Values(Graph graph, const Values& more_inputs)> run_second;  // A changed copy of `second`.
  double rounding = 0;                                                       // The own error that means nothing.
};

std::vector<Layer> measure_layers(const LayerProbe& probe);

}  // namespace ortx::cli
