// ortx run --format html: the error along the graph, on a logarithmic scale.
#include <algorithm>
#include <cmath>

#include "cli/report/folding.h"
#include "cli/report/markup.h"
#include "cli/report/page.h"
#include "cli/run/run_report.h"

namespace ortx::cli {
namespace {

class Plot {
 public:
  explicit Plot(const std::vector<InspectedStep>& steps) : steps_(steps) {
    Doubles exponents;
    for (const InspectedStep& step : steps)
      for (const double error : {own_error(step), step.drift, limit(step)})
        if (error > 0 && std::isfinite(error)) exponents.push_back(std::log10(error));
    if (exponents.empty()) return;
    lowest_ = static_cast<int>(std::floor(std::max(std::ranges::min(exponents), -18.0))) - 1;
    highest_ = std::max(static_cast<int>(std::ceil(std::min(std::ranges::max(exponents), 3.0))), lowest_ + 2);
  }

  void print() const {
    fmt::print(R"(<svg viewBox="0 0 {} {}" role="img" aria-label="Relative L2 error of each step">)", kRight + 15,
               kBottom + 35);
    print_axes();
    print_line("limit", limit);
    print_line("drift", [](const InspectedStep& step) { return step.drift; });
    for (size_t i = 0; i < steps_.size(); ++i) {
      const InspectedStep& step = steps_[i];
      const std::string label = fmt::format("step {}: {}; own error {:.1e}, drift {:.1e}", i,
                                            describe_nodes(step.origins), own_error(step), step.drift);
      fmt::print("<circle class=\"{}\" cx=\"{:.1f}\" cy=\"{:.1f}\" r=\"{}\"><title>{}</title></circle>\n",
                 name_of(step.verdict.finding), x(i), y(own_error(step)),
                 step.verdict.finding >= Finding::overflow ? 6 : 3, markup_text(label));
    }
    fmt::print("</svg>\n");
  }

 private:
  static constexpr double kLeft = 55;
  static constexpr double kRight = 1000;
  static constexpr double kTop = 12;
  static constexpr double kBottom = 300;

  static double own_error(const InspectedStep& step) {
    return step.verdict.comparison.not_finite_on_one_side > 0 ? INFINITY : step.verdict.comparison.relative_l2;
  }
  static double limit(const InspectedStep& step) { return step.verdict.comparison.tolerance.relative_l2; }

  double x(size_t step) const {
    return kLeft + (kRight - kLeft) * (static_cast<double>(step) + 0.5) / static_cast<double>(steps_.size());
  }
  // No error lies on the lowest line, and an infinite one on the highest.
  double y(double error) const {
    const double exponent = std::clamp<double>(std::isnan(error) ? highest_ : std::log10(error), lowest_, highest_);
    return kBottom - (kBottom - kTop) * (exponent - lowest_) / (highest_ - lowest_);
  }

  void print_axes() const {
    for (int exponent = lowest_; exponent <= highest_; ++exponent)
      fmt::print(
          "<line x1=\"{0}\" x2=\"{1}\" y1=\"{2:.1f}\" y2=\"{2:.1f}\"/><text x=\"5\" y=\"{2:.1f}\" "
          "dy=\"4\">{3}</text>\n",
          kLeft, kRight, y(std::pow(10.0, exponent)), exponent == lowest_ ? "0" : fmt::format("1e{}", exponent));
    for (size_t step = 0; step < steps_.size(); step += steps_.size() / 12 + 1)
      fmt::print("<text x=\"{:.1f}\" y=\"{}\" text-anchor=\"middle\">{}</text>\n", x(step), kBottom + 22, step);
  }

  void print_line(std::string_view kind, double (*error)(const InspectedStep&)) const {
    fmt::print(R"(<polyline class="{}" points=")", kind);
    for (size_t i = 0; i < steps_.size(); ++i)
      if (std::isfinite(error(steps_[i]))) fmt::print("{:.1f},{:.1f} ", x(i), y(error(steps_[i])));
    fmt::print("\"/>\n");
  }

  const std::vector<InspectedStep>& steps_;
  int lowest_ = -9;
  int highest_ = -3;
};

void print_steps(const PerNode& report) {
  Strings lines = report.explanation;
  if (report.saved)
    lines.push_back(fmt::format("saved in {}; {}", report.saved->folder, describe_saved(*report.saved)));
  fmt::print("<h2>Along the graph</h2>\n");
  for (const std::string& line : lines) fmt::print("<p>{}</p>\n", markup_text(line));
  if (report.steps.empty()) return;
  print_legend("Relative L2 error of each step:", {{"right", "on its own inputs"},
                                                   {"wrong", "wrong"},
                                                   {"overflow", "overflows, or magnifies rounding"},
                                                   {"drift", "built up from the model's inputs"},
                                                   {"limit", "what a step may have"}});
  Plot(report.steps).print();
  Table table{{"Step", "Finding", "Own error", "Drift", "Nodes", "Kernels"}};
  for (const InspectedStep& step : report.steps)
    table.push_back({std::to_string(table.size() - 1), std::string(name_of(step.verdict.finding)),
                     fmt::format("{:.1e}", step.verdict.comparison.relative_l2), fmt::format("{:.1e}", step.drift),
                     describe_nodes(step.origins), fmt::to_string(fmt::join(step.kernels, " + "))});
  print_html_table(table);
}

}  // namespace

void print_html(const RunReport& report) {
  const RunHeader& header = report.header;
  begin_page(header.path);
  fmt::print("<p>On {}, in precision {}.</p>\n<p class=\"verdict {}\">{}</p>\n",
             markup_text(describe_device(header.device.get())), name_of(header.precision),
             !report.ok()        ? "failed"
             : report.compared() ? "passed"
                                 : "skipped",
             markup_text(verdict_of(report)));
  if (!header.stats.fallbacks.empty())
    fmt::print("<p>On the CPU: {}</p>\n", markup_text(fmt::to_string(fmt::join(header.cpu_fallback(), ", "))));
  if (report.steps) {
    fmt::print("<p>Steps: {}.</p>\n", describe_steps(*report.steps));
    for (const Ints& tokens : report.steps->tokens) fmt::print("<p>Tokens: {}</p>\n", fmt::join(tokens, " "));
  }
  const Fold caches = Fold::of_outputs(header.model);
  const size_t worst = caches.members().empty() ? 0 : worst_of(report, caches.members());
  Table outputs{{"Output", "Type", "Result"}};
  for (size_t i = 0; i < report.outputs.size(); ++i) {
    if (caches.has(i) && i != worst) continue;
    const std::string& name = header.model.outputs[i].name;
    Strings results;
    for (const Check& check : report.outputs[i].checks) results.push_back(describe(check));
    outputs.push_back({caches.has(i) ? fmt::format("{}, the worst of {}", name, caches.name()) : name,
                       describe(report.outputs[i].value),
                       results.empty() ? "not compared" : fmt::to_string(fmt::join(results, "; "))});
  }
  for (const OperandReport& operand : report.operands)
    outputs.push_back({describe(operand), "", describe(operand.check)});
  print_html_table(outputs);
  for (const Unchecked& part : report.unchecked) fmt::print("<p>Not checked: {}</p>\n", markup_text(describe(part)));
  for (size_t i = 0; i < report.outputs.size(); ++i) {
    const Strings lines = describe_top(report.outputs[i].top.value_or(TopRows{}));
    if (lines.empty()) continue;
    fmt::print("<h2>The largest of {}</h2>\n<pre>", markup_text(header.model.outputs[i].name));
    for (const std::string& line : lines) fmt::print("{}\n", markup_text(line));
    fmt::print("</pre>\n");
  }
  if (report.per_node) print_steps(*report.per_node);
  end_page();
}

}  // namespace ortx::cli
