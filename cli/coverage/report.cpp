#include "cli/coverage/report.h"

#include <algorithm>

#include "engine/support/parse.h"

namespace ortx::cli {
namespace {

using coverage::Placement;
using coverage::Status;

// Gaps first, then the GPU's nodes, and last the harmless ones.
int urgency(Status status) { return -static_cast<int>(status); }

// What a runtime does with the file's own nodes of one operator.
std::string summarise(const std::map<Status, int64_t>& counts) {
  if (counts.empty()) return "-";
  if (counts.size() == 1) return std::string(format_as(counts.begin()->first));
  Strings parts;
  for (const auto& [status, count] : counts) parts.insert(parts.begin(), fmt::format("{} {}", count, status));
  return fmt::to_string(fmt::join(parts, ", "));
}

}  // namespace

ExitCode CoverageReport::exit_code() const {
  ExitCode worst = ExitCode::fine;
  for (const ModelCoverage& model : models) {
    if (model.failure)
      worst = std::max(worst, model.failure->code);
    else if (std::ranges::any_of(std::span(model.results).first(judged), &Coverage::fails))
      worst = std::max(worst, ExitCode::finding);
  }
  return worst;
}

std::string counted(int64_t count, std::string_view noun, std::string_view plural) {
  if (count == 1) return fmt::format("1 {}", noun);
  return plural.empty() ? fmt::format("{} {}s", count, noun) : fmt::format("{} {}", count, plural);
}

std::string operator_label(const Origin& node) {
  return fmt::format("{}-{}", qualified_name(node.domain, node.op), node.version);
}

std::string reason_of(const Placement& node) {
  if (node.why.empty() && node.doubt.empty()) return {};
  const std::string doubt = node.doubt.empty() ? "" : fmt::format(" (uncertain: {})", node.doubt);
  return fmt::format("{}: {}{}", operator_label(*node.node), node.why.empty() ? "has a kernel" : node.why, doubt);
}

std::string NodeGroup::description() const {
  const std::string reason = reason_of(*example);
  return (reason.empty() ? operator_label(*example->node) : reason) + (is_old ? " (in the baseline)" : "");
}

std::vector<NodeGroup> group_nodes(const Coverage& result) {
  using Text = std::string_view;
  std::map<std::tuple<int, bool, Text, Text, int, Text, Text>, NodeGroup> groups;
  for (size_t i = 0; i < result.nodes.size(); ++i) {
    const Placement& node = result.nodes[i];
    const Origin& origin = *node.node;
    const bool is_old = result.old_gaps.contains(i);
    groups
        .try_emplace({urgency(node.status), is_old, origin.domain, origin.op, origin.version, node.why, node.doubt},
                     &node, is_old)
        .first->second.names.push_back(origin.name);
  }
  std::vector<NodeGroup> sorted;
  for (auto& [key, group] : groups) sorted.push_back(std::move(group));
  return sorted;
}

std::string some_names(const NodeGroup& group, bool all) {
  constexpr size_t kShown = 8;
  const size_t shown = all ? group.names.size() : std::min(group.names.size(), kShown);
  const size_t others = group.names.size() - shown;
  return fmt::format("{}{}", fmt::join(std::span(group.names).first(shown), ", "),
                     others > 0 ? fmt::format(" and {} more", others) : "");
}

std::vector<MissingKernel> rank_missing_kernels(const CoverageReport& report) {
  std::vector<MissingKernel> ranking;
  for (size_t r = 0; r < report.judged; ++r) {
    std::map<std::string, MissingKernel> missing;
    for (const ModelCoverage& model : report.models) {
      if (model.failure) continue;
      std::set<std::string> seen;
      for (const Placement& node : model.results[r].nodes) {
        if (!node.is_gap()) continue;
        const std::string reason = reason_of(node);
        MissingKernel& kernel = missing.try_emplace(reason, report.runtimes[r], &node).first->second;
        kernel.models += seen.insert(reason).second ? 1 : 0;
        ++kernel.nodes;
      }
    }
    const auto first = std::ssize(ranking);
    for (const auto& [reason, kernel] : missing) ranking.push_back(kernel);
    std::ranges::stable_sort(ranking.begin() + first, ranking.end(), {},
                             [](const MissingKernel& kernel) { return std::pair(-kernel.models, -kernel.nodes); });
  }
  return ranking;
}

Table ranking_table(const CoverageReport& report) {
  const std::vector<MissingKernel> ranking = rank_missing_kernels(report);
  if (report.models.size() < 2 || ranking.empty()) return {};
  Table table{{"Models", "Nodes", "Runtime", "Missing kernel"}};
  for (const MissingKernel& kernel : ranking)
    table.push_back(
        {std::to_string(kernel.models), std::to_string(kernel.nodes), kernel.runtime, reason_of(*kernel.example)});
  return table;
}

Table comparison_table(const ModelCoverage& model) {
  if (model.results.size() < 2) return {};
  struct Row {
    Status worst = Status::host;
    std::vector<std::map<Status, int64_t>> counts;
  };
  std::map<std::string, Row> rows;
  Table table{{"Operator"}};
  Strings gaps{"Gaps"};
  for (size_t r = 0; r < model.results.size(); ++r) {
    const Coverage& result = model.results[r];
    table[0].push_back(result.runtime);
    gaps.push_back(result.refusal.empty() ? std::to_string(result.gaps()) : "does not load");
    for (const Placement& node : result.nodes) {
      if (node.node->caller && !node.is_gap()) continue;  // Its call stands for it.
      Row& row = rows[operator_label(*node.node)];
      row.counts.resize(model.results.size());
      ++row.counts[r][node.status];
      row.worst = std::max(row.worst, node.status);
    }
  }
  for (const bool gap : {true, false})
    for (const auto& [label, row] : rows) {
      if (is_gap(row.worst) != gap) continue;
      table.push_back({label});
      std::ranges::transform(row.counts, std::back_inserter(table.back()), summarise);
    }
  table.push_back(std::move(gaps));
  return table;
}

std::string describe(const coverage::Copies& copies) {
  if (copies.count == 0) return "no extra copies";
  const std::string count = counted(copies.count, "copy", "copies");
  if (copies.unsized == copies.count) return fmt::format("{} of unknown size", count);
  if (copies.unsized == 0) return fmt::format("{} ({})", count, format_bytes(copies.bytes));
  return fmt::format("{} ({}, and {} of unknown size)", count, format_bytes(copies.bytes), copies.unsized);
}

std::string_view name_of(coverage::Fix::Kind kind) {
  return std::array{"opset", "release", "type", "fold"}.at(static_cast<size_t>(kind));
}

std::string describe(const coverage::Fix& fix) {
  using Kind = coverage::Fix::Kind;
  const std::string left =
      fix.gaps_left == 0 ? "no gap is left" : counted(fix.gaps_left, "gap is left", "gaps are left");
  const std::string_view change = fix.kind == Kind::opset ? "at opset" : fix.kind == Kind::release ? "from" : "in";
  if (fix.nodes.empty()) return fmt::format("{} {} the model loads, and {}", change, fix.to, left);
  const std::string subject =
      fix.nodes.size() == 1 ? "this node returns" : fmt::format("these {} nodes return", fix.nodes.size());
  const std::string operators = fmt::to_string(fmt::join(fix.operators, ", "));
  if (fix.kind == Kind::fold)
    return fmt::format("folded into constants, {} ({}), and {}",
                       fix.nodes.size() == 1 ? "this node goes" : fmt::format("these {} nodes go", fix.nodes.size()),
                       operators, left);
  if (fix.kind == Kind::opset)
    return fmt::format("at opset {} {} to the GPU ({}), and {}", fix.to, subject, operators, left);
  return fmt::format("covered {} {}: {} to the GPU ({}), and {}", change, fix.to, subject, operators, left);
}

std::string title_of(const ModelCoverage& model, const Coverage& result) {
  return fmt::format("{}{} on {}", model.path, result.opset ? fmt::format(" at opset {}", *result.opset) : "",
                     result.runtime);
}

std::string verdict_of(const Coverage& result) {
  if (!result.refusal.empty()) return fmt::format("does not load: {}", result.refusal);
  Strings counts;
  for (const Status status : {Status::unsupported, Status::cpu, Status::cuda, Status::host})
    if (const int64_t count = result.count(status)) counts.push_back(fmt::format("{} {}", count, status));
  const std::string_view verdict = result.count(Status::unsupported) > 0 ? "cannot run"
                                   : result.gaps() > 0                   ? "leaves the GPU"
                                                                         : "stays on the GPU";
  const bool in_doubt = std::ranges::any_of(result.nodes, [](const Placement& node) { return !node.doubt.empty(); });
  return fmt::format("{}{}: {}", verdict, in_doubt ? " (uncertain)" : "",
                     counts.empty() ? "no nodes" : fmt::to_string(fmt::join(counts, ", ")));
}

std::vector<std::pair<std::string_view, std::string>> remarks_on(const Coverage& result) {
  std::vector<std::pair<std::string_view, std::string>> remarks;
  const bool wants_sizes = result.copies.unsized > 0 && !result.open_axes.empty();
  const std::string hint =
      wants_sizes ? fmt::format("; give --dim {}=N", fmt::join(result.open_axes, "=N --dim ")) : "";
  if (result.islands > 0)
    remarks.emplace_back(
        "cost", fmt::format("{} and {}{}", counted(result.islands, "CPU island"), describe(result.copies), hint));
  for (const coverage::Fix& fix : result.fixes) remarks.emplace_back("fix", describe(fix));
  if (result.has_baseline)
    remarks.emplace_back(
        "baseline", fmt::format("{}, and {} known", counted(result.new_gaps(), "new gap"), result.old_gaps.size()));
  for (const std::string& note : result.notes) remarks.emplace_back("note", note);
  return remarks;
}

Strings totals_of(const CoverageReport& report) {
  if (report.models.size() < 2) return {};
  const auto unread =
      std::ranges::count_if(report.models, [](const ModelCoverage& m) { return m.failure.has_value(); });
  Strings lines;
  for (size_t r = 0; r < report.runtimes.size(); ++r) {
    const auto stays = [&](const ModelCoverage& model) { return !model.failure && !model.results[r].has_findings(); };
    lines.push_back(fmt::format("{}: {} of {} stay on the GPU", report.runtimes[r],
                                std::ranges::count_if(report.models, stays),
                                counted(std::ssize(report.models) - unread, "model")));
  }
  if (unread > 0) lines.push_back(fmt::format("{} could not be read", counted(unread, "file")));
  return lines;
}

void print_report(const CoverageReport& report, Format format) {
  switch (format) {
    case Format::text: print_text(report); break;
    case Format::json: print_json(report); break;
    case Format::markdown: print_markdown(report); break;
    case Format::junit: print_junit(report); break;
    case Format::html: print_html(report); break;
  }
}

}  // namespace ortx::cli
