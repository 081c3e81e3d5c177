// Values typed on the command line: 16000, 0.5, true, 101,2023,102 or [[1,2],[3,4]]. For a string input, any text.
#pragma once

#include "engine/graph/model.h"

namespace ortx::cli {

bool is_literal(std::string_view text, DType type);

// Sizes the open axes to hold the values. Empty if there is only one value, which would fill any size.
std::optional<Shape> literal_shape(std::string_view text, DType type,
                                   const std::optional<std::vector<Dimension>>& axes);

// One value fills the whole shape. Throws ModelError for one that the input's type cannot hold.
Tensor parse_literal(std::string_view text, DType type, const Shape& shape);

struct Range {
  double low = 0;
  double high = 0;  // Included.
};

Range parse_range(std::string_view text, DType type);  // LO:HI

}  // namespace ortx::cli
