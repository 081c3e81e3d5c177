#pragma once

#include "registry/op.h"

namespace ortx {

struct Det {
  static constexpr std::string_view kName = "Det";

  static Det bind(Attributes&, int) { return {}; }
  Types types(const Types& inputs) const { return {type_of(inputs, 0)}; }
  Shapes shapes(const Inputs& inputs) const;
  void reference(const Inputs& inputs, Outputs& outputs) const;
  bool operator==(const Det&) const = default;
};

}  // namespace ortx
