// Values typed on the command line: 16000, 0.5, true, 101,2023,102 or [[1,2],[3,4]]. For a string input, any text.
#pragma once

#include "engine/graph/model.h"

namespace ortx::cli {

bool is_literal(std::string_view text, DType type);
int64_t literal_size(std::string_view text, const Port& input);

// One value fills the whole shape. Throws ModelError for one that the input's type cannot hold.
Tensor parse_literal(std::string_view text, const Port& input, const Shape& shape);

struct Range {
  double low = 0;
  double high = 0;  // Included.
};

Range parse_range(std::string_view text, DType type);  // LO:HI

}  // namespace ortx::cli
