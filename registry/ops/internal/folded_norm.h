#pragma once

#include "registry/op.h"

namespace ortx {

// The weights and bias with which a product takes over the scale and shift of the norm before it. The inputs are
// weights of [K, N], a scale and a shift of [K], and a bias of [N]; all but the first may be omitted. The outputs are
// the scaled weights, and shift x weights + bias.
struct FoldNorm {
  static constexpr std::string_view kName = "FoldNorm";
  // Each column of the weights loses its mean. That changes nothing for a row that is centred, and centres any other.
  bool centres = false;

  static Types types(const Types& inputs) { return {inputs[0], inputs[0]}; }
  static Shapes shapes(const Inputs& inputs) { return {inputs.shape(0), {inputs.shape(0)[1]}}; }
  void reference(const Inputs& inputs, Outputs& outputs) const;
  bool operator==(const FoldNorm&) const = default;
};

}  // namespace ortx
