#include <algorithm>

#include "cli/coverage/report.h"

namespace ortx::cli {
namespace {

using coverage::Cause;
using coverage::Fix;
using coverage::Status;

// The enumerator, up to `last`, that is written as the member `key`.
template <class Enum>
Enum read_word(const Json& json, std::string_view key, Enum last, std::string_view (*spell)(Enum)) {
  const auto word = json.get<std::string>(key);
  for (int i = 0; i <= static_cast<int>(last); ++i)
    if (spell(static_cast<Enum>(i)) == word) return static_cast<Enum>(i);
  throw ModelError("\"{}\" is not a known {}", word, key);
}

std::set<std::string> read_set(const Json& json, std::string_view key) {
  const auto items = json.get<Strings>(key, {});
  return {items.begin(), items.end()};
}

coverage::Copies read_copies(const Json& cost) {
  return {cost.get<int64_t>("copies"), cost.get<int64_t>("copies_of_unknown_size"), cost.get("bytes", 0.0)};
}

coverage::Placement read_node(const Json& json) {
  Origin origin{json.get<std::string>("name"), json.get<std::string>("op"), json.get<std::string>("domain"),
                static_cast<int>(json.get<int64_t>("version"))};
  if (json.has("caller")) origin.caller = std::make_shared<Origin>(json.get<std::string>("caller"));
  coverage::Placement node{.node = std::make_shared<Origin>(origin),
                           .status = read_word(json, "status", Status::unsupported, coverage::format_as),
                           .cause = read_word(json, "cause", Cause::shape, coverage::format_as),
                           .doubt = json.get<std::string>("doubt", "")};
  if (json.has("cost")) node.copies = read_copies(json.at("cost"));
  // The reason is "<operator>: <why> (uncertain: <doubt>)".
  node.why = json.get<std::string>("reason");
  node.why.erase(0, operator_label(origin).size() + 2);
  if (!node.doubt.empty()) node.why = node.why.substr(0, node.why.rfind(" (uncertain: " + node.doubt));
  return node;
}

Coverage read_result(const Json& json) {
  Coverage result;
  result.runtime = json.get<std::string>("runtime");
  if (json.has("opset")) result.opset = static_cast<int>(json.get<int64_t>("opset"));
  result.refusal = json.get<std::string>("refusal", "");
  result.notes = json.get<Strings>("notes");
  result.islands = json.at("cost").get<int64_t>("islands");
  result.copies = read_copies(json.at("cost"));
  result.open_axes = read_set(json, "open_axes");
  result.has_baseline = json.has("baseline");
  result.refusal_is_old = result.has_baseline && json.at("baseline").get<bool>("refused");
  for (const Json& node : json.at("nodes").items()) {
    if (!node.get("new", true)) result.old_gaps.insert(result.nodes.size());
    result.nodes.push_back(read_node(node));
  }
  for (const Json& fix : json.at("fixes").items())
    result.fixes.push_back({read_word(fix, "kind", Fix::Kind::fold, name_of), fix.get<std::string>("to"),
                            fix.get<Strings>("nodes"), read_set(fix, "operators"), fix.get<int64_t>("gaps_left")});
  return result;
}

ModelCoverage read_model(const Json& json, size_t runtimes) {
  ModelCoverage model{.path = json.get<std::string>("path")};
  if (json.has("error")) {
    const auto code =
        std::clamp<int64_t>(json.get<int64_t>("exit_code", 2), 1, static_cast<int64_t>(ExitCode::internal));
    model.failure = Failure{static_cast<ExitCode>(code), json.get<std::string>("error")};
    return model;
  }
  model.results.push_back(read_result(json));
  if (json.has("others"))
    for (const Json& other : json.at("others").items()) model.results.push_back(read_result(other));
  if (model.results.size() != runtimes)
    throw ModelError("{} has results for {} of {} runtimes", model.path, model.results.size(), runtimes);
  return model;
}

}  // namespace

CoverageReport read_coverage_report(const Json& json) {
  CoverageReport report{json.get<Strings>("runtimes"), static_cast<size_t>(json.get<int64_t>("judged", 1))};
  if (report.judged > report.runtimes.size()) throw ModelError("it judges more runtimes than it has");
  for (const Json& model : json.at("models").items())
    report.models.push_back(read_model(model, report.runtimes.size()));
  return report;
}

}  // namespace ortx::cli
