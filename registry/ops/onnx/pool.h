#pragma once

#include "registry/ops/helpers/window.h"

namespace ortx {

enum class Pooling : uint8_t { max, average, lp };

// MaxPool, AveragePool and LpPool. MaxPool lets NaN win, and its second output is the first winner's index in all of
// x. A window that holds only padding gives the type's lowest value and the index -1, or an average of 0.
struct Pool {
  Pooling pooling = Pooling::max;
  WindowAttributes window;
  bool count_include_pad = false;
  bool column_major_indices = false;  // Within the spatial axes.
  double p = 2;

  static Pool bind(std::string_view name, Attributes& attributes, int version);
  std::string_view name() const;
  Layout index_layout(const Window& resolved) const;  // How indices count through one channel.
  Types types(const Types& inputs) const { return {type_of(inputs, 0), DType::i64}; }
  Shapes shapes(const Inputs& inputs) const;
  void reference(const Inputs& inputs, Outputs& outputs) const;
  bool operator==(const Pool&) const = default;
  Doubles float_attributes() const { return {p}; }
};

}  // namespace ortx
