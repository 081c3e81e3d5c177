// ortx compare --format html: how the samples' errors are spread, and the error along the graph.
#include <algorithm>
#include <cmath>

#include "cli/compare/report.h"
#include "cli/coverage/report.h"
#include "cli/report/markup.h"
#include "cli/report/page.h"

namespace ortx::cli {
namespace {

constexpr double kLeft = 55;
constexpr double kRight = 1000;
constexpr double kTop = 20;

void begin_plot(double bottom, std::string_view title) {
  fmt::print(R"(<svg viewBox="0 0 {} {}" role="img" aria-label="{}">)", kRight + 25, bottom + 30, title);
}

void print_label(double x, double y, std::string_view text) {
  fmt::print("<text x=\"{:.1f}\" y=\"{:.1f}\" text-anchor=\"middle\">{}</text>\n", x, y, markup_text(text));
}

void print_rule(double y) { fmt::print(R"(<line x1="{0}" x2="{1}" y1="{2:.1f}" y2="{2:.1f}"/>)", kLeft, kRight, y); }

void print_histogram(const OutputFigures& output, std::string_view style) {
  constexpr double kBottom = 130;
  constexpr double kWidth = (kRight - kLeft) / OutputFigures::kBins;
  const auto tallest = static_cast<double>(std::ranges::max(output.histogram));
  begin_plot(kBottom, "Samples by relative L2 error");
  print_rule(kBottom);
  for (int bin = 0; bin <= OutputFigures::kBins; bin += OutputFigures::kBinsPerDecade) {
    const int decade = OutputFigures::kLowestDecade + bin / OutputFigures::kBinsPerDecade;
    print_label(kLeft + bin * kWidth, kBottom + 20, bin == 0 ? "0" : fmt::format("1e{}", decade));
  }
  for (int bin = 0; bin < OutputFigures::kBins; ++bin) {
    const int64_t count = output.histogram[bin];
    if (count == 0) continue;
    const double height = std::max(2.0, (kBottom - kTop) * static_cast<double>(count) / tallest);
    fmt::print(R"svg(<rect class="{}" fill="var(--colour)" x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}"/>)svg",
               style, kLeft + bin * kWidth + 1, kBottom - height, kWidth - 2, height);
    print_label(kLeft + (bin + 0.5) * kWidth, kBottom - height - 5, std::to_string(count));
  }
  fmt::print("</svg>\n");
}

void print_output(const CompareReport& report, const OutputFigures& output) {
  fmt::print("<h2>{}</h2>\n<p>{}</p>\n", markup_text(output.name), markup_text(describe_figures(output)));
  if (!output.holds_labels) {
    fmt::print("<p>Samples by their relative L2 error:</p>\n");
    print_histogram(output, report.faults(output).empty() ? "right" : "wrong");
  }
  Table worst{{"Worst samples", "Cosine", "Relative L2", "Top-1"}};
  for (const SampleScore& score : output.worst) {
    const std::string top1 = score.top1_misses == 0 ? "agrees" : "differs in " + counted(score.top1_misses, "row");
    worst.push_back({score.name, fmt::format("{:.6f}", score.cosine), fmt::format("{:.2e}", score.relative_l2),
                     output.rows == 0 ? "-" : top1});
  }
  print_html_table(worst);
}

void plot_layers(const std::vector<Layer>& layers, const Layer* blamed) {
  constexpr double kBottom = 260;
  Doubles exponents;
  for (const Layer& layer : layers)
    for (const double error : {layer.own_error, layer.drift})
      if (error > 0 && std::isfinite(error)) exponents.push_back(std::clamp(std::log10(error), -12.0, 3.0));
  if (exponents.empty()) exponents.push_back(-6);
  const int lowest = static_cast<int>(std::floor(std::ranges::min(exponents))) - 1;
  const int highest = static_cast<int>(std::floor(std::ranges::max(exponents))) + 1;
  const auto x = [&](size_t i) {
    return kLeft + (kRight - kLeft) * (static_cast<double>(i) + 0.5) / static_cast<double>(layers.size());
  };
  // No error lies on the lowest line, and an infinite one on the highest.
  const auto y = [&](double error) {
    return kBottom -
           (kBottom - kTop) * (std::clamp<double>(std::log10(error), lowest, highest) - lowest) / (highest - lowest);
  };

  begin_plot(kBottom, "Relative L2 error of each shared tensor");
  for (int exponent = lowest; exponent <= highest; ++exponent) {
    const double height = y(std::pow(10.0, exponent));
    print_rule(height);
    print_label(kLeft / 2, height + 4, exponent == lowest ? "0" : fmt::format("1e{}", exponent));
  }
  for (size_t i = 0; i < layers.size(); i += layers.size() / 12 + 1) print_label(x(i), kBottom + 22, std::to_string(i));
  fmt::print(R"(<polyline class="drift" points=")");
  for (size_t i = 0; i < layers.size(); ++i) fmt::print("{:.1f},{:.1f} ", x(i), y(layers[i].drift));
  fmt::print("\"/>\n");
  for (size_t i = 0; i < layers.size(); ++i) {
    const Layer& layer = layers[i];
    fmt::print("<circle class=\"{}\" cx=\"{:.1f}\" cy=\"{:.1f}\" r=\"{}\"><title>{}: {:.1e}</title></circle>\n",
               &layer == blamed ? "wrong" : "right", x(i), y(layer.own_error), &layer == blamed ? 6 : 3,
               markup_text(layer.node), layer.own_error);
  }
  fmt::print("</svg>\n");
}

void print_layers(const CompareReport& report) {
  const std::vector<Layer>& layers = report.layers->layers;
  fmt::print("<h2>Along the graph</h2>\n");
  for (const std::string& line : describe_layers(report)) fmt::print("<p>{}</p>\n", markup_text(line));
  if (layers.empty()) return;
  print_legend("Relative L2 error of each shared tensor:", {{"right", "its own, from the first model's values"},
                                                            {"wrong", "where the models part"},
                                                            {"drift", "built up from the model's inputs"}});
  plot_layers(layers, report.outputs_ok() ? nullptr : report.layers->parting(report.uses_limits()));

  Table table{{"", "Node", "Operator", "Tensor", "Own error", "Drift"}};
  for (const Layer& layer : layers)
    table.push_back({std::to_string(table.size() - 1), layer.node, layer.op, layer.tensor,
                     fmt::format("{:.1e}", layer.own_error), fmt::format("{:.1e}", layer.drift)});
  fmt::print("<details><summary>{}</summary>\n", counted(std::ssize(layers), "shared tensor"));
  print_html_table(table);
  fmt::print("</details>\n");
}

}  // namespace

void print_html(const CompareReport& report) {
  begin_page(fmt::format("{} against {}", report.second, report.first));
  fmt::print("<p>On {}. Samples: {}.</p>\n<p class=\"verdict {}\">{}</p>\n", markup_text(report.device),
             markup_text(describe_samples(report)), report.exit_code() == ExitCode::fine ? "passed" : "failed",
             markup_text(verdict_of(report)));
  print_html_table(figures_table(report));
  if (!report.bad_samples.empty()) {
    Table table{{"Bad samples", "Error"}};
    for (const BadSample& bad : report.bad_samples) table.push_back({bad.name, bad.error});
    print_html_table(table);
  }
  if (report.layers) print_layers(report);
  for (const OutputFigures& output : report.outputs)
    if (!output.worst.empty()) print_output(report, output);
  end_page();
}

}  // namespace ortx::cli
