#include "cli/report/json.h"

#include "cli/coverage/report.h"

namespace ortx::cli {
namespace {

using coverage::Status;

Json copies_json(const coverage::Copies& copies, Json json) {
  json.set("copies", copies.count);
  json.set("copies_of_unknown_size", copies.unsized);
  json.set("bytes", copies.bytes < 0x1p62 ? Json(static_cast<int64_t>(copies.bytes)) : Json(copies.bytes));
  return json;
}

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
    if (!node.doubt.empty()) json.set("doubt", node.doubt);
    if (node.copies.count > 0) json.set("cost", copies_json(node.copies, Json::object()));
    if (node.node->caller) json.set("caller", node.node->caller->name);
    if (result.has_baseline && node.is_gap()) json.set("new", !result.old_gaps.contains(i));
    nodes.push(json);
  }
  return nodes;
}

Json fixes_json(const Coverage& result) {
  Json fixes = Json::array();
  for (const coverage::Fix& fix : result.fixes)
    fixes.push(Json::object({{"kind", name_of(fix.kind)},
                             {"to", fix.to},
                             {"nodes", fix.nodes},
                             {"operators", Strings(fix.operators.begin(), fix.operators.end())},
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
  json.set("cost", copies_json(result.copies, Json::object({{"islands", result.islands}})));
  json.set("open_axes", Strings(result.open_axes.begin(), result.open_axes.end()));
  if (result.has_baseline) json.set("baseline", Json::object({{"refused", result.refusal_is_old}}));
  json.set("fixes", fixes_json(result));
  json.set("notes", result.notes);
  json.set("nodes", nodes_json(result));
  return json;
}

Json model_json(const ModelCoverage& model) {
  if (model.failure)
    return Json::object({{"path", model.path},
                         {"error", model.failure->message},
                         {"exit_code", static_cast<int>(model.failure->code)},
                         {"nodes", Json::array()}});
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
  Json json = Json::object(
      {{"runtimes", report.runtimes}, {"judged", report.judged}, {"models", models}, {"missing_kernels", missing}});
  if (report.shard) json.set("shard", report.shard->json());
  print_json(json);
}

}  // namespace ortx::cli
