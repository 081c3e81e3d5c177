#pragma once

#include "registry/op.h"

namespace ortx {

// Softmax and LogSoftmax. A row of nothing but -inf gives NaN.
struct Softmax {
  int64_t axis = -1;
  bool flattens = false;  // Before version 13, `axis` and all later axes form one row.
  bool logarithm = false;

  static Softmax bind(std::string_view name, Attributes& attributes, int version);
  std::string_view name() const { return logarithm ? "LogSoftmax" : "Softmax"; }
  RowSizes rows(const Shape& shape) const { return flattens ? rows_from(shape, axis) : rows_along(shape, axis); }
  Types types(const Types& inputs) const { return {type_of(inputs, 0)}; }
  Shapes shapes(const Inputs& inputs) const;
  void reference(const Inputs& inputs, Outputs& outputs) const;
  bool operator==(const Softmax&) const = default;
};

}  // namespace ortx
