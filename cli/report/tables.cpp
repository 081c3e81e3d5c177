#include "cli/report/tables.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "cli/report/terminal.h"

namespace ortx::cli {

Strings aligned_lines(const Table& table) {
  constexpr size_t kWidest = 60;  // One long name must not widen every row.
  std::vector<size_t> widths(table.empty() ? 0 : table[0].size());
  for (const Strings& row : table)
    for (size_t i = 0; i + 1 < row.size(); ++i)
      widths[i] = std::max(widths[i], std::min(printable(row[i]).size(), kWidest));
  Strings lines;
  for (const Strings& row : table) {
    std::string& line = lines.emplace_back();
    for (size_t i = 0; i < row.size(); ++i)
      line += fmt::format("{}{:<{}}", i > 0 ? "  " : "", printable(row[i]), widths[i]);
    line.erase(line.find_last_not_of(' ') + 1);
  }
  return lines;
}

std::string markdown_text(std::string_view text) {
  const std::string safe = printable(text);
  const auto is_word = [&](size_t i) {
    return i < safe.size() && std::isalnum(static_cast<unsigned char>(safe[i])) != 0;
  };
  std::string result;
  for (size_t i = 0; i < safe.size(); ++i) {
    const char c = safe[i];
    const bool starts_link = (c == ':' && safe.compare(i, 3, "://") == 0) || (c == '.' && result.ends_with("www"));
    const bool emphasises = c == '_' && !(is_word(i - 1) && is_word(i + 1));
    if (c == '<' || c == '>' || c == '&')
      result += c == '<' ? "&lt;" : c == '>' ? "&gt;" : "&amp;";
    else if (starts_link || emphasises || std::string_view("\\`*[]|~#$@!").find(c) != std::string_view::npos)
      (result += '\\') += c;
    else
      result += c;
  }
  return result;
}

std::string markdown_table(const Table& table) {
  std::string text;
  for (const Strings& row : table) {
    Strings cells;
    std::ranges::transform(row, std::back_inserter(cells), markdown_text);
    text += fmt::format("| {} |\n", fmt::join(cells, " | "));
    if (&row == table.data()) text += fmt::format("|{}|\n", fmt::join(Strings(row.size(), "---"), "|"));
  }
  return text;
}

}  // namespace ortx::cli
