// What `ortx coverage` found, and the sentences and tables that its formats share. No text here is escaped yet.
#pragma once

#include <set>

#include "cli/common/command.h"
#include "cli/common/shard.h"
#include "cli/report/tables.h"
#include "registry/coverage/assessment.h"

namespace ortx::cli {

// One model on one runtime.
struct Coverage : coverage::Assessment {
  bool has_baseline = false;
  bool refusal_is_old = false;
  std::set<size_t> old_gaps;  // The nodes whose gaps the baseline has too.

  int64_t new_gaps() const { return gaps() - std::ssize(old_gaps); }
  bool fails() const { return new_gaps() > 0 || (!refusal.empty() && !refusal_is_old); }
};

struct ModelCoverage {
  std::string path;
  std::optional<Failure> failure;
  std::vector<Coverage> results;  // One for each runtime, unless the file could not be read.
};

struct CoverageReport {
  Strings runtimes;
  size_t judged = 1;  // The exit code speaks of this many runtimes; a later one is there for comparison.
  bool lists_all = false;
  std::vector<ModelCoverage> models;
  std::optional<ShardPart> shard;

  ExitCode exit_code() const;
};

// Nodes of one operator that have the same placement for the same reason.
struct NodeGroup {
  const coverage::Placement* example;
  bool is_old;  // In the baseline.
  std::vector<std::string_view> names;

  coverage::Status status() const { return example->status; }
  std::string description() const;  // GlobalAveragePool-22: kernels cover versions 1 to 21
};
std::vector<NodeGroup> group_nodes(const Coverage& result);  // Gaps first.

struct MissingKernel {
  std::string runtime;
  const coverage::Placement* example;
  int64_t models = 0;
  int64_t nodes = 0;
};
std::vector<MissingKernel> rank_missing_kernels(const CoverageReport& report);  // Those that block the most first.

Table ranking_table(const CoverageReport& report);   // Empty for one model, or if there is no gap.
Table comparison_table(const ModelCoverage& model);  // Empty for one runtime.

std::string counted(int64_t count, std::string_view noun, std::string_view plural = {});  // 1 node, 2 nodes
std::string operator_label(const Origin& node);                                           // Conv-22
std::string reason_of(const coverage::Placement& node);  // Empty if there is nothing to explain.
std::string describe(const coverage::Copies& copies);
std::string_view name_of(coverage::Fix::Kind kind);
std::string describe(const coverage::Fix& fix);
std::string title_of(const ModelCoverage& model, const Coverage& result);
std::string verdict_of(const Coverage& result);
std::vector<std::pair<std::string_view, std::string>> remarks_on(const Coverage& result);  // The cost, fixes and notes.
Strings totals_of(const CoverageReport& report);                                           // Empty for one model.
std::string some_names(const NodeGroup& group, bool all);

// The inverse of print_json, without the shard.
CoverageReport read_coverage_report(const Json& json);

void print_report(const CoverageReport& report, Format format);
void print_text(const CoverageReport& report);
void print_json(const CoverageReport& report);
void print_markdown(const CoverageReport& report);
void print_junit(const CoverageReport& report);
void print_html(const CoverageReport& report);

}  // namespace ortx::cli
