#pragma once

#include "registry/op.h"

namespace ortx {

// Each class's probability, [samples, classes], from [samples, classes, classes] of the probabilities that one class
// beats another, with zeros on the diagonal. It is the second method of Wu, Lin and Weng, with LIBSVM's stopping rule.
struct PairwiseCoupling {
  static constexpr std::string_view kName = "PairwiseCoupling";
  static constexpr int kMostRounds = 100;
  static constexpr double kTolerance = 0.005;  // Shared among the classes.

  static Types types(const Types&) { return {DType::f64}; }
  static Shapes shapes(const Inputs& inputs) { return {{inputs.shape(0)[0], inputs.shape(0)[1]}}; }
  static void reference(const Inputs& inputs, Outputs& outputs);
};

}  // namespace ortx
