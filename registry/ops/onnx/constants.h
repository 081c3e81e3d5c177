// Operators whose results follow from attributes, shapes and a few numbers.
#pragma once

#include "registry/op.h"

namespace ortx {

struct Range {
  static constexpr std::string_view kName = "Range";

  static Range bind(Attributes& attributes, int version);
  static Traits traits() { return {.shape_inputs = {0, 1, 2}}; }
  static Types types(const Types& inputs) { return {type_of(inputs, 0)}; }
  static Shapes shapes(const Inputs& inputs);
  static void reference(const Inputs& inputs, Outputs& outputs);
  bool operator==(const Range&) const = default;
};

}  // namespace ortx
