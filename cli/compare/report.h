// What `ortx compare` found, and the sentences and tables that its formats share. No text here is escaped yet.
#pragma once

#include "cli/common/command.h"
#include "cli/common/shard.h"
#include "cli/compare/figures.h"
#include "cli/compare/layers.h"
#include "cli/report/tables.h"

namespace ortx::cli {

struct BadSample {
  std::string name;
  std::string error;
};

struct CompareReport {
  std::string first;  // The side that is taken to be right.
  std::string second;
  std::string device;
  std::string source;  // Of the samples.
  Criteria criteria;
  int64_t samples = 0;  // Without the bad ones.
  std::vector<BadSample> bad_samples;
  std::vector<OutputFigures> outputs;
  std::optional<LayerReport> layers;  // On the worst sample.
  std::optional<ShardPart> shard;

  bool uses_limits() const;  // One is given that applies to some output.
  bool is_judged(const OutputFigures& output) const;
  Strings faults(const OutputFigures& output) const;
  bool outputs_ok() const;
  const SampleScore* worst_sample() const;
  ExitCode exit_code() const;
};

std::string verdict_of(const CompareReport& report);
std::string verdict_of(const CompareReport& report, const OutputFigures& output);
std::string describe_samples(const CompareReport& report);
std::string describe_figures(const OutputFigures& output);
Strings describe_layers(const CompareReport& report);
Table figures_table(const CompareReport& report);

Json report_json(const CompareReport& report);
// Joins JSON reports of one comparison, such as its shards. Each comes with the path of its file.
ExitCode merge_comparisons(const std::vector<std::pair<std::string, Json>>& parts, Format format);

void print_report(const CompareReport& report, Format format);
void print_html(const CompareReport& report);

}  // namespace ortx::cli
