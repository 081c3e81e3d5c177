#include <unistd.h>

#include "cli/coverage/report.h"
#include "cli/report/terminal.h"

namespace ortx::cli {
namespace {

using coverage::Status;

enum class Style : uint8_t { bold = 1, faint = 2, red = 31, green = 32, yellow = 33 };

bool wants_colour() {
  const char* refusal = std::getenv("NO_COLOR");
  const char* terminal = std::getenv("TERM");
  return isatty(STDOUT_FILENO) != 0 && (refusal == nullptr || *refusal == '\0') &&
         (terminal == nullptr || std::string_view(terminal) != "dumb");
}

std::string styled(std::string_view text, Style style) {
  static const bool kColour = wants_colour();
  return kColour ? fmt::format("\x1b[{}m{}\x1b[0m", static_cast<int>(style), printable(text)) : printable(text);
}

Style style_of(Status status) {
  constexpr std::array kStyles{Style::faint, Style::green, Style::yellow, Style::red};
  return kStyles.at(static_cast<size_t>(status));
}

void print_table(const Table& table) {
  const Strings lines = aligned_lines(table);
  for (const std::string& line : lines) fmt::print("  {}\n", &line == lines.data() ? styled(line, Style::bold) : line);
}

void print_result(const ModelCoverage& model, const Coverage& result, bool only_notable, bool all_names) {
  fmt::print("{}\n", styled(title_of(model, result), Style::bold));
  for (const NodeGroup& group : group_nodes(result)) {
    if (only_notable && !is_gap(group.status()) && group.example->doubt.empty()) continue;
    fmt::print("  {} {:>4}  {}  {}\n", styled(fmt::format("{:<11}", group.status()), style_of(group.status())),
               group.names.size(), printable(group.description()),
               styled(fmt::format("[{}]", some_names(group, all_names)), Style::faint));
  }
  fmt::print("  {}\n", styled(verdict_of(result), result.has_findings() ? Style::red : Style::green));
  for (const auto& [label, text] : remarks_on(result)) fmt::print("  {}: {}\n", label, printable(text));
}

}  // namespace

void print_text(const CoverageReport& report) {
  const bool only_notable = !report.lists_all && report.models.size() * report.runtimes.size() > 1;
  std::string_view separator;
  const auto new_paragraph = [&] { fmt::print("{}", std::exchange(separator, "\n")); };
  for (const ModelCoverage& model : report.models) {
    for (const Coverage& result : model.results) {
      new_paragraph();
      print_result(model, result, only_notable, report.lists_all);
    }
    if (const Table comparison = comparison_table(model); !comparison.empty()) {
      new_paragraph();
      print_table(comparison);
    }
  }
  if (const Table ranking = ranking_table(report); !ranking.empty()) {
    new_paragraph();
    print_table(ranking);
  }
  if (report.models.size() > 1) new_paragraph();
  for (const std::string& line : totals_of(report)) print_line(line);
}

}  // namespace ortx::cli
