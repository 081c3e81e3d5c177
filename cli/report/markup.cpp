#include "cli/report/markup.h"

#include "cli/report/terminal.h"

namespace ortx::cli {

std::string markup_text(std::string_view text) {
  std::string result;
  for (const char c : printable(text))
    result += c == '&' || c == '<' || c == '>' || c == '"' ? fmt::format("&#{};", int{c}) : std::string(1, c);
  return result;
}

}  // namespace ortx::cli
