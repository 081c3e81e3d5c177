#pragma once

#include <string>
#include <string_view>

namespace ortx::cli {

// Text that stays text in XML or HTML, between tags or in a quoted attribute.
std::string markup_text(std::string_view text);

}  // namespace ortx::cli
