#include "cli/report/json.h"

#include "cli/coverage/report.h"

namespace ortx::cli {
namespace {

using coverage::Status;

Json operator_json(const coverage::Placement& node, Json json) {
  json.set("op", node.node->op);
  json.set("domain", node.node->domain);
  json.set("version", node.node->version);
  json.set("status", format_as(node.status));
  json.set("reason", reason_of(node));
  json.set("cause", format_as(node.cause));
  return json;
}

Json nodes_json(const Coverage& result) {
  Json nodes = Json::array();
  for (size_t i = 0; i < result.nodes.size(); ++i) {
    const coverage::Placement& node = result.nodes[i];
    Json json = operator_json(node, Json::object({{"name", node.node->name}}));
    if (!node.doubt.empty()) json.set("uncertain", true);
    if (node.node->caller) json.set("caller", node.node->caller->name);
    if (result.has_baseline && node.is_gap()) json.set("new", !result.old_gaps.contains(i));
    nodes.push(json);
  }
  return nodes;
}

Json fixes_json(const Coverage& result) {
  constexpr std::array kKinds{"opset", "release", "type"};
  Json fixes = Json::array();
  for (const coverage::Fix& fix : result.fixes)
    fixes.push(Json::object({{"kind", kKinds.at(static_cast<size_t>(fix.kind))},
                             {"to", fix.to},
                             {"nodes", fix.nodes},
                             {"gaps_left", fix.gaps_left},
                             {"text", describe(fix)}}));
  return fixes;
}

Json result_json(const Coverage& result, Json json) {
  json.set("runtime", result.runtime);
  json.set("opset", result.opset ? Json(*result.opset) : Json());
  json.set("stays_on_gpu", !result.has_findings());
  if (!result.refusal.empty()) json.set("refusal", result.refusal);
  Json counts = Json::object();
  for (const Status status : {Status::cuda, Status::host, Status::cpu, Status::unsupported})
    counts.set(format_as(status), result.count(status));
  json.set("counts", counts);
  json.set("cost",
           Json::object({{"islands", result.islands},
                         {"copies", result.copies.count},
                         {"copies_of_unknown_size", result.copies.unsized},
                         {"bytes", result.copies.bytes < 0x1p62 ? Json(static_cast<int64_t>(result.copies.bytes))
                                                                : Json(result.copies.bytes)}}));
  json.set("fixes", fixes_json(result));
  json.set("notes", result.notes);
  json.set("nodes", nodes_json(result));
  return json;
}

Json model_json(const ModelCoverage& model) {
  if (model.failure)
    return Json::object({{"path", model.path}, {"error", model.failure->message}, {"nodes", Json::array()}});
  Json json = result_json(model.results[0], Json::object({{"path", model.path}}));
  Json others = Json::array();
  for (const Coverage& result : std::span(model.results).subspan(1)) others.push(result_json(result, Json::object()));
  if (model.results.size() > 1) json.set("others", others);
  return json;
}

}  // namespace

void print_json(const CoverageReport& report) {
  Json models = Json::array();
  for (const ModelCoverage& model : report.models) models.push(model_json(model));
  Json missing = Json::array();
  for (const MissingKernel& kernel : rank_missing_kernels(report))
    missing.push(
        operator_json(*kernel.example,
                      Json::object({{"runtime", kernel.runtime}, {"models", kernel.models}, {"nodes", kernel.nodes}})));
  print_json(Json::object({{"runtimes", report.runtimes}, {"models", models}, {"missing_kernels", missing}}));
}

}  // namespace ortx::cli
