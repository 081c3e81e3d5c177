#pragma once

#include "registry/op.h"

namespace ortx {

// Where each element of the first input lies among the second, which ascends and has no NaN. If it is not there, the
// result is the number of keys.
struct FindKeys {
  static constexpr std::string_view kName = "FindKeys";

  static Types types(const Types&) { return {DType::i64}; }
  static Shapes shapes(const Inputs& inputs) { return {inputs.shape(0)}; }
  static void reference(const Inputs& inputs, Outputs& outputs);
};

}  // namespace ortx
