#include "cli/report/page.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "cli/report/markup.h"
#include "engine/support/embedded.h"

namespace ortx {
std::span<const EmbeddedFile> page_styles();
}

namespace ortx::cli {

void begin_page(std::string_view title) {
  fmt::print(R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{0}</title><style>
{1}</style></head><body><h1>{0}</h1>
)",
             markup_text(title), page_styles().front().text);
}

void end_page() { fmt::print("</body></html>\n"); }

void print_legend(std::string_view introduction, std::initializer_list<LegendEntry> entries) {
  fmt::print("<p class=\"legend\">{}", markup_text(introduction));
  for (const auto& [style, meaning] : entries)
    fmt::print(" <span><i class=\"{}\"></i> {}</span>", style, markup_text(meaning));
  fmt::print("</p>\n");
}

void print_html_table(const Table& table) {
  constexpr size_t kShortCell = 28;  // Numbers and shapes, which must not break across lines.
  constexpr std::array kStatuses{"cuda",    "host",  "cpu",       "unsupported", "passed",   "failed",
                                 "skipped", "right", "sensitive", "unchecked",   "overflow", "wrong"};
  if (table.empty()) return;
  fmt::print("<table>");
  for (const Strings& row : table) {
    fmt::print("<tr>");
    for (const std::string& cell : row) {
      const bool is_status = std::ranges::count(kStatuses, cell) > 0;
      fmt::print("<{0}{1}>{2}{3}</{0}>", &row == table.data() ? "th" : "td",
                 cell.size() <= kShortCell ? R"( class="short")" : "",
                 is_status ? fmt::format("<i class=\"{}\"></i> ", cell) : "", markup_text(cell));
    }
    fmt::print("</tr>\n");
  }
  fmt::print("</table>\n");
}

}  // namespace ortx::cli
