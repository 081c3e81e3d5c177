#include "cli/coverage/report.h"
#include "engine/support/error.h"

namespace ortx::cli {
namespace {

void print_result(const ModelCoverage& model, const Coverage& result, bool all_names) {
  fmt::print("## {}\n\n**{}**\n\n", markdown_text(title_of(model, result)), markdown_text(verdict_of(result)));
  const auto remarks = remarks_on(result);
  for (const auto& [label, text] : remarks) fmt::print("- {}: {}\n", label, markdown_text(text));
  Table table{{"Status", "Nodes", "Operator", "Names"}};
  for (const NodeGroup& group : group_nodes(result))
    table.push_back({std::string(format_as(group.status())), std::to_string(group.names.size()), group.description(),
                     some_names(group, all_names)});
  fmt::print("{}{}\n", remarks.empty() ? "" : "\n", markdown_table(table));
}

}  // namespace

void print_markdown(const CoverageReport& report) {
  fmt::print("# GPU coverage\n\n");
  for (const std::string& line : totals_of(report)) fmt::print("{}\n\n", markdown_text(line));
  if (const Table ranking = ranking_table(report); !ranking.empty()) fmt::print("{}\n", markdown_table(ranking));
  for (const ModelCoverage& model : report.models) {
    if (model.failure)
      fmt::print("## {}\n\nerror: {}\n\n", markdown_text(model.path), markdown_text(model.failure->message));
    if (const Table comparison = comparison_table(model); !comparison.empty())
      fmt::print("## {}\n\n{}\n", markdown_text(model.path), markdown_table(comparison));
    for (const Coverage& result : model.results) print_result(model, result, report.lists_all);
  }
}

}  // namespace ortx::cli
