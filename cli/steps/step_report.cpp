#include "cli/steps/step_report.h"

#include "cli/report/run_header.h"

namespace ortx::cli {

void print_tokens(const StepReport& report) {
  constexpr size_t kMostRows = 4;
  for (size_t row = 0; row < std::min(report.tokens.size(), kMostRows); ++row)
    print_field(row == 0 ? "tokens" : "", fmt::to_string(fmt::join(report.tokens[row], " ")));
  if (report.tokens.size() > kMostRows)
    print_field("", fmt::format("and {} more sequences, which --format json lists", report.tokens.size() - kMostRows));
}

std::string describe_steps(const StepReport& report) {
  return fmt::format("{}, with a median of {:.3f} ms{}", report.steps, report.step_ms,
                     report.capacity > 0 ? fmt::format("; the caches have room for {} tokens", report.capacity) : "");
}

void add_steps(Json& json, const StepReport& report) {
  json.set("steps", report.steps);
  json.set("step_ms", report.step_ms);
  if (report.capacity > 0) json.set("capacity", report.capacity);
  if (!report.tokens.empty())
    json.set("tokens", report.tokens.size() == 1 ? Json(report.tokens.front()) : Json(report.tokens));
}

}  // namespace ortx::cli
