#include "cli/compare/report.h"

#include <algorithm>
#include <cmath>

#include "cli/coverage/report.h"
#include "cli/report/markup.h"
#include "cli/report/run_header.h"
#include "cli/report/terminal.h"

namespace ortx::cli {
namespace {

bool top1_applies(const Criteria& criteria, const OutputFigures& output) {
  return criteria.min_top1 && output.rows > 0;
}
bool cosine_applies(const Criteria& criteria, const OutputFigures& output) {
  return criteria.min_cosine && !output.holds_labels;
}

// Rounded down, so that only full agreement reads as 100%.
std::string percentage(int64_t hits, int64_t rows) {
  return rows == 0 ? "-" : fmt::format("{:g}%", static_cast<double>(hits * 10'000 / rows) / 100);  // NOLINT(*-division)
}

std::string describe(const Layer& layer) { return fmt::format("{} ({})", layer.node, layer.op); }

void print_text(const CompareReport& report) {
  print_field("expected", report.first);
  print_field("compared", report.second);
  print_field("device", report.device);
  print_field("samples", describe_samples(report));
  // A decoder's cache tensors get one line, that of the worst.
  const auto is_cache = [](const OutputFigures& output) {
    return output.name.starts_with("present") && !output.worst.empty();
  };
  const auto caches = std::ranges::count_if(report.outputs, is_cache);
  const auto worst_cache = std::ranges::max_element(report.outputs, {}, [&](const OutputFigures& output) {
    return is_cache(output) ? std::pair{!report.faults(output).empty(), output.worst.front().relative_l2}
                            : std::pair{false, -1.0};
  });
  for (const OutputFigures& output : report.outputs) {
    const bool is_folded = caches > 1 && is_cache(output);
    if (output.worst.empty() || (is_folded && &output != &*worst_cache)) continue;
    const std::string name =
        is_folded ? fmt::format("{}, the worst of present* ({} cache tensors)", output.name, caches) : output.name;
    print_field("output", fmt::format("{}  {}", name, describe_figures(output)));
    if (const SampleScore& worst = output.worst.front(); worst.relative_l2 > 0)
      print_field("", fmt::format("worst sample: {}", worst.name));
    if (!report.is_judged(output) || !report.faults(output).empty()) print_field("", verdict_of(report, output));
  }
  std::string_view label = "layers";
  for (const std::string& line : describe_layers(report)) print_field(std::exchange(label, ""), line);
  print_field("verdict", verdict_of(report));
}

void print_markdown(const CompareReport& report) {
  fmt::print("### {} against {}\n\n**{}**\n\nSamples: {}.\n\n{}", markdown_text(report.second),
             markdown_text(report.first), markdown_text(verdict_of(report)), markdown_text(describe_samples(report)),
             markdown_table(figures_table(report)));
  for (const std::string& line : describe_layers(report)) fmt::print("\n{}\n", markdown_text(line));
  for (const BadSample& bad : report.bad_samples)
    fmt::print("\n- {}: {}\n", markdown_text(bad.name), markdown_text(bad.error));
}

// A test case for each output, and one for each bad sample.
void print_junit(const CompareReport& report) {
  const auto fails = [&](const OutputFigures& output) { return !report.faults(output).empty(); };
  fmt::print(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n"
      "<testsuite name=\"ortx compare\" tests=\"{}\" failures=\"{}\" errors=\"{}\">\n",
      report.outputs.size() + report.bad_samples.size(), std::ranges::count_if(report.outputs, fails),
      report.bad_samples.size());
  const auto print_case = [&](const std::string& name, std::string_view element, const std::string& message) {
    fmt::print("<testcase classname=\"{}\" name=\"{}\">{}</testcase>\n", markup_text(report.second), markup_text(name),
               element.empty() ? "" : fmt::format("<{} message=\"{}\"/>", element, markup_text(message)));
  };
  for (const OutputFigures& output : report.outputs) {
    const std::string_view passed = report.is_judged(output) ? "" : "skipped";
    print_case(output.name, fails(output) ? "failure" : passed, verdict_of(report, output));
  }
  for (const BadSample& bad : report.bad_samples) print_case(bad.name, "error", bad.error);
  fmt::print("</testsuite>\n</testsuites>\n");
}

}  // namespace

bool CompareReport::uses_limits() const {
  return std::ranges::any_of(outputs, [&](const OutputFigures& output) {
    return top1_applies(criteria, output) || cosine_applies(criteria, output);
  });
}

bool CompareReport::is_judged(const OutputFigures& output) const {
  return top1_applies(criteria, output) || cosine_applies(criteria, output) || !uses_limits();
}

Strings CompareReport::faults(const OutputFigures& output) const {
  Strings faults;
  if (!uses_limits()) {
    if (output.out_of_tolerance > 0)
      faults.push_back(fmt::format("{} of {} out of tolerance; in the worst, {}", output.out_of_tolerance,
                                   counted(output.samples, "sample"), output.worst.front().fault));
    return faults;
  }
  if (output.incomparable > 0)
    faults.push_back(fmt::format("in {} the shapes differ, or an element is finite on one side only",
                                 counted(output.incomparable, "sample")));
  if (top1_applies(criteria, output) && output.top1_agreement() < criteria.min_top1)
    faults.push_back(fmt::format("top-1 agreement is below --min-top1 {}", *criteria.min_top1));
  if (cosine_applies(criteria, output) && output.min_cosine < criteria.min_cosine)
    faults.push_back(fmt::format("the lowest cosine is below --min-cosine {}", *criteria.min_cosine));
  return faults;
}

bool CompareReport::outputs_ok() const {
  return std::ranges::all_of(outputs, [&](const OutputFigures& output) { return faults(output).empty(); });
}

// The cosine of two labels says little, so scores come first.
const SampleScore* CompareReport::worst_sample() const {
  for (const bool labels : {false, true}) {
    const SampleScore* worst = nullptr;
    for (const OutputFigures& output : outputs)
      if (output.holds_labels == labels && !output.worst.empty() && (!worst || is_worse(output.worst.front(), *worst)))
        worst = &output.worst.front();
    if (worst) return worst;
  }
  return nullptr;
}

ExitCode CompareReport::exit_code() const {
  if (!bad_samples.empty()) return ExitCode::bad_input;
  return outputs_ok() ? ExitCode::fine : ExitCode::finding;
}

std::string verdict_of(const CompareReport& report) {
  const auto failed = std::ranges::count_if(
      report.outputs, [&](const OutputFigures& output) { return !report.faults(output).empty(); });
  const std::string_view bound = report.uses_limits() ? "the limits" : "the tolerance";
  if (failed > 0) {
    const bool could_use_limits = !report.criteria.has_limits() && !report.criteria.rtol && !report.criteria.atol;
    return fmt::format("FAIL: {} of {} outputs are outside {}{}", failed, report.outputs.size(), bound,
                       could_use_limits ? "; for a quantised model, give --min-top1 and --min-cosine" : "");
  }
  if (!report.bad_samples.empty())
    return fmt::format("INCOMPLETE: {} could not be used", counted(std::ssize(report.bad_samples), "sample"));
  if (report.samples == 0) return "nothing was compared: there are no samples here";
  const auto judged =
      std::ranges::count_if(report.outputs, [&](const OutputFigures& output) { return report.is_judged(output); });
  return fmt::format("PASS: {} of {} outputs are within {}", judged, report.outputs.size(), bound);
}

std::string verdict_of(const CompareReport& report, const OutputFigures& output) {
  if (const Strings faults = report.faults(output); !faults.empty())
    return fmt::format("DIFFERS: {}", fmt::join(faults, "; "));
  return report.is_judged(output) ? "agrees" : "not judged: no limit that was given applies to it";
}

std::string describe_samples(const CompareReport& report) {
  constexpr size_t kNamed = 8;
  Strings bad;
  for (const BadSample& sample : std::span(report.bad_samples).first(std::min(kNamed, report.bad_samples.size())))
    bad.push_back(sample.name);
  if (report.bad_samples.size() > kNamed) bad.emplace_back("...");
  return fmt::format(
      "{} {}{}", report.samples, report.source,
      bad.empty() ? "" : fmt::format(", and {} bad ({})", report.bad_samples.size(), fmt::join(bad, ", ")));
}

std::string describe_figures(const OutputFigures& output) {
  Strings parts;
  if (output.rows > 0)
    parts.push_back(
        fmt::format("top-1 {} ({} of {})", percentage(output.top1_hits, output.rows), output.top1_hits, output.rows));
  if (output.top5_rows > 0) parts.push_back("top-5 " + percentage(output.top5_hits, output.top5_rows));
  if (!output.holds_labels)
    parts.push_back(fmt::format("lowest cosine {:.6f}, rel L2 {:.2e}", output.min_cosine, output.relative_l2()));
  return fmt::to_string(fmt::join(parts, ", "));
}

Strings describe_layers(const CompareReport& report) {
  constexpr size_t kNamed = 3;
  if (!report.layers) return {};
  const auto& [sample, layers] = *report.layers;
  if (layers.empty()) return {"no tensors share a name, so there is no telling where the models part"};
  const Layer* parting = report.layers->parting(report.uses_limits());
  if (std::ranges::none_of(layers, &Layer::differs))
    return {fmt::format("on {}, none of {} differs by more than rounding of its own", sample,
                        counted(std::ssize(layers), "shared tensor"))};

  Strings lines;
  if (!report.outputs_ok() && !parting) lines.emplace_back("no layer stands out: the error builds up over many");
  if (!report.outputs_ok() && parting)
    lines.push_back(fmt::format("the models part at {}, tensor \"{}\": its own error is {:.2e}", describe(*parting),
                                parting->tensor, parting->own_error));
  std::vector<Layer> largest = layers;
  std::ranges::stable_sort(largest, std::greater{}, &Layer::own_error);
  Strings named;
  for (const Layer& layer : std::span(largest).first(std::min(kNamed, largest.size())))
    if (layer.differs) named.push_back(fmt::format("{} {:.2e}", describe(layer), layer.own_error));
  lines.push_back(fmt::format("largest own errors of {}, on {}: {}", counted(std::ssize(layers), "shared tensor"),
                              sample, fmt::join(named, ", ")));
  return lines;
}

Table figures_table(const CompareReport& report) {
  Table table{{"Output", "Top-1", "Top-5", "Lowest cosine", "Relative L2", "Worst sample", "Result"}};
  for (const OutputFigures& output : report.outputs)
    if (!output.worst.empty())
      table.push_back({output.name, percentage(output.top1_hits, output.rows),
                       percentage(output.top5_hits, output.top5_rows),
                       output.holds_labels ? "-" : fmt::format("{:.6f}", output.min_cosine),
                       output.holds_labels ? "-" : fmt::format("{:.2e}", output.relative_l2()),
                       output.worst.front().name, verdict_of(report, output)});
  return table;
}

void print_report(const CompareReport& report, Format format) {
  switch (format) {
    case Format::text: print_text(report); break;
    case Format::json: print_json(report_json(report)); break;
    case Format::markdown: print_markdown(report); break;
    case Format::junit: print_junit(report); break;
    case Format::html: print_html(report); break;
  }
}

}  // namespace ortx::cli
