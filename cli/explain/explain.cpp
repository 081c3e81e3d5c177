#include "cli/explain/explain.h"

#include "cli/common/load_model.h"
#include "cli/explain/explanation.h"
#include "cli/report/terminal.h"
#include "engine/support/parse.h"

namespace ortx::cli {
namespace {

void print_launches(std::string_view heading, const std::vector<LaunchInfo>& launches) {
  if (launches.empty()) return;
  print_line("");
  print_line(heading);
  for (size_t i = 0; i < launches.size(); ++i)
    print_line("{:>5}  {}{}: {}", i, launches[i].kernel, launches[i].general ? " [general]" : "",
               describe_nodes(launches[i].origins));
}

// Layers repeat, so each reason is given once, with its first place.
void print_refusals(const std::vector<Refusal>& refusals) {
  std::map<std::pair<std::string, std::string>, std::vector<const Refusal*>> by_reason;
  for (const Refusal& refusal : refusals) by_reason[{refusal.who, refusal.why}].push_back(&refusal);
  if (by_reason.empty()) return;
  print_line("");
  print_line("declined");
  for (const auto& [reason, places] : by_reason) {
    print_line("  {}: {}", reason.first, reason.second);
    print_line("    at {}{}", describe_nodes(places.front()->nodes),
               places.size() > 1 ? fmt::format(", and in {} more places", places.size() - 1) : "");
  }
}

void print_explanation(const Explanation& explanation, bool verbose) {
  print_header(explanation.header);
  Strings passes;
  for (const auto& [name, nodes] : explanation.passes) passes.push_back(fmt::format("{} {}", name, nodes));
  if (!passes.empty()) print_field("passes", fmt::format("nodes after each: {}", fmt::join(passes, ", ")));
  print_field("memory", format_bytes(static_cast<double>(explanation.gpu_bytes)) + " on the device");
  print_field("host", fmt::format("{:.1f} ms to plan, and {:.3f} ms to size for one more shape", explanation.compile_ms,
                                  explanation.size_ms));
  if (explanation.header.stats.segments > 1) print_field("", "what is read back between segments is taken to be 0");

  print_launches("when the shape changes", explanation.per_shape_launches);
  print_launches("on every run", explanation.launches);
  print_refusals(explanation.refusals);

  if (verbose && !explanation.conditions.empty()) {
    print_line("");
    print_line("this plan serves every shape for which");
    for (const auto& [condition, source] : explanation.conditions) print_line("  {}  [{}]", condition, source);
  }
  if (!explanation.dump.empty()) print_line("");
  for (const std::string& line : explanation.dump) print_line(line);
}

Json launches_json(const std::vector<LaunchInfo>& launches) {
  Json list = Json::array();
  for (const LaunchInfo& launch : launches)
    list.push(with_nodes(Json::object({{"kernel", launch.kernel}, {"general", launch.general}}), launch.origins));
  return list;
}

Json explanation_json(const Explanation& explanation) {
  Json passes = Json::array();
  for (const auto& [name, nodes] : explanation.passes) passes.push(Json::object({{"name", name}, {"nodes", nodes}}));
  Json declined = Json::array();
  for (const auto& [who, nodes, why] : explanation.refusals)
    declined.push(with_nodes(Json::object({{"by", who}, {"reason", why}}), nodes));
  Json conditions = Json::array();
  for (const auto& [condition, source] : explanation.conditions)
    conditions.push(Json::object({{"condition", condition}, {"source", source}}));

  Json json = header_json(explanation.header);
  json.set("gpu_bytes", explanation.gpu_bytes);
  json.set("compile_ms", explanation.compile_ms);
  json.set("size_ms", explanation.size_ms);
  json.set("passes", passes);
  json.set("launches", launches_json(explanation.launches));
  json.set("per_shape_launches", launches_json(explanation.per_shape_launches));
  json.set("declined", declined);
  json.set("conditions", conditions);
  if (!explanation.dump.empty()) json.set("dump", explanation.dump);
  return json;
}

}  // namespace

ExitCode explain_command(const ExplainOptions& options) {
  RunHeader header{options.model, load_model(options.model, options.import)};
  check_kept_names(*header.model.graph, options.plan.keep_fp32);
  const Explanation explanation = explain(std::move(header), options);
  if (options.format == Format::json)
    print_json(explanation_json(explanation));
  else
    print_explanation(explanation, options.verbose);
  return ExitCode::fine;
}

}  // namespace ortx::cli
