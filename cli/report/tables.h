// Tables of text. Cells are escaped here.
#pragma once

#include "engine/graph/attributes.h"

namespace ortx::cli {

using Table = std::vector<Strings>;  // The first row is the heading.

Strings aligned_lines(const Table& table);
std::string markdown_table(const Table& table);

// Text that stays text in Markdown, in a table's cell too.
std::string markdown_text(std::string_view text);

}  // namespace ortx::cli
