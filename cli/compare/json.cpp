// The JSON of `ortx compare`. It holds the sums behind each figure, so that reports can be merged.
#include <algorithm>
#include <cmath>
#include <set>

#include "cli/compare/report.h"
#include "cli/report/terminal.h"

namespace ortx::cli {
namespace {

using Count = std::pair<std::string_view, int64_t OutputFigures::*>;
constexpr std::array kCounts{
    Count{"samples", &OutputFigures::samples},           Count{"out_of_tolerance", &OutputFigures::out_of_tolerance},
    Count{"incomparable", &OutputFigures::incomparable}, Count{"rows", &OutputFigures::rows},
    Count{"top1_hits", &OutputFigures::top1_hits},       Count{"top5_rows", &OutputFigures::top5_rows},
    Count{"top5_hits", &OutputFigures::top5_hits}};
using Sum = std::pair<std::string_view, double OutputFigures::*>;
constexpr std::array kSums{Sum{"cosine_sum", &OutputFigures::cosine_sum},
                           Sum{"expected_squares", &OutputFigures::expected_squares},
                           Sum{"error_squares", &OutputFigures::error_squares}};
using Bound = std::pair<std::string_view, std::optional<double> Criteria::*>;
constexpr std::array kBounds{Bound{"min_top1", &Criteria::min_top1}, Bound{"min_cosine", &Criteria::min_cosine},
                             Bound{"rtol", &Criteria::rtol}, Bound{"atol", &Criteria::atol}};

Json number_or_null(std::optional<double> number) { return number ? Json(*number) : Json(); }
double read_error(const Json& json, std::string_view key) { return json.get<double>(key, INFINITY); }

Json output_json(const CompareReport& report, const OutputFigures& output) {
  const auto measured = [&](double figure) { return output.samples > 0 ? Json(figure) : Json(); };
  Json worst = Json::array();
  for (const SampleScore& score : output.worst)
    worst.push(Json::object({{"name", score.name},
                             {"cosine", score.cosine},
                             {"relative_l2_error", score.relative_l2},
                             {"top1_misses", score.top1_misses},
                             {"reason", score.fault}}));
  Json totals = Json::object({{"histogram", output.histogram}});
  for (const auto& [key, member] : kCounts) totals.set(key, output.*member);
  for (const auto& [key, member] : kSums) totals.set(key, output.*member);

  const Strings faults = report.faults(output);
  return Json::object({{"name", output.name},
                       {"ok", faults.empty()},
                       {"judged", report.is_judged(output)},
                       {"reason", fmt::to_string(fmt::join(faults, "; "))},
                       {"holds_labels", output.holds_labels},
                       {"top1_agreement", number_or_null(output.top1_agreement())},
                       {"top5_agreement", number_or_null(output.top5_agreement())},
                       {"min_cosine", measured(output.min_cosine)},
                       {"mean_cosine", measured(output.cosine_sum / static_cast<double>(output.samples))},
                       {"relative_l2_error", measured(output.relative_l2())},
                       {"max_relative_l2_error", measured(output.max_relative_l2)},
                       {"worst_sample", output.worst.empty() ? Json() : Json(output.worst.front().name)},
                       {"worst_samples", worst},
                       {"totals", totals}});
}

OutputFigures read_output(const Json& json) {
  OutputFigures output{.name = json.get<std::string>("name"), .holds_labels = json.get<bool>("holds_labels")};
  const Json totals = json.at("totals");
  constexpr int64_t kLargestCount = int64_t{1} << 44;  // So that no sum or percentage overflows.
  const auto read_count = [](const Json& number) {
    const auto count = number.as<int64_t>();
    if (count < 0 || count > kLargestCount) throw ModelError("{} is not a count of samples or rows", count);
    return count;
  };
  for (const auto& [key, member] : kCounts) output.*member = read_count(totals.at(key));
  for (const auto& [key, member] : kSums) output.*member = read_error(totals, key);
  const std::vector<Json> bins = totals.at("histogram").items();
  if (bins.size() != output.histogram.size()) throw ModelError("\"histogram\" must have {} bins", OutputFigures::kBins);
  std::ranges::transform(bins, output.histogram.begin(), read_count);

  for (const Json& score : json.at("worst_samples").items())
    output.worst.push_back({.name = score.get<std::string>("name"),
                            .cosine = score.get<double>("cosine"),
                            .relative_l2 = read_error(score, "relative_l2_error"),
                            .top1_misses = score.get<int64_t>("top1_misses"),
                            .fault = score.get<std::string>("reason")});
  if (output.worst.empty() && output.samples + output.out_of_tolerance > 0)
    throw ModelError("\"worst_samples\" is empty");
  if (output.samples == 0) return output;
  output.min_cosine = json.get<double>("min_cosine");
  output.max_relative_l2 = read_error(json, "max_relative_l2_error");
  return output;
}

Json layer_json(const Layer& layer) {
  return Json::object({{"tensor", layer.tensor},
                       {"node", layer.node},
                       {"op", layer.op},
                       {"own_error", layer.own_error},
                       {"drift", layer.drift},
                       {"differs", layer.differs}});
}

LayerReport read_layers(const Json& json) {
  LayerReport report{json.get<std::string>("sample")};
  for (const Json& layer : json.at("tensors").items())
    report.layers.push_back({.tensor = layer.get<std::string>("tensor"),
                             .node = layer.get<std::string>("node"),
                             .op = layer.get<std::string>("op"),
                             .own_error = read_error(layer, "own_error"),
                             .drift = read_error(layer, "drift"),
                             .differs = layer.get<bool>("differs")});
  return report;
}

CompareReport read_report(const Json& json) {
  CompareReport report{.first = json.get<std::string>("expected"),
                       .second = json.get<std::string>("compared"),
                       .device = json.get<std::string>("device"),
                       .source = json.get<std::string>("source"),
                       .samples = json.get<int64_t>("samples")};
  for (const auto& [key, member] : kBounds) report.criteria.*member = json.at("criteria").find_number(key);
  for (const Json& bad : json.at("bad_samples").items())
    report.bad_samples.push_back({bad.get<std::string>("name"), bad.get<std::string>("error")});
  for (const Json& output : json.at("outputs").items()) report.outputs.push_back(read_output(output));
  if (json.has("layers")) report.layers = read_layers(json.at("layers"));
  return report;
}

void add_report(CompareReport& whole, CompareReport part) {
  if (part.first != whole.first || part.second != whole.second ||
      !std::ranges::equal(part.outputs, whole.outputs, {}, &OutputFigures::name, &OutputFigures::name))
    throw ModelError("it compares other models than the first report");
  if (part.criteria != whole.criteria) throw ModelError("it has other limits than the first report");

  const SampleScore* theirs = part.worst_sample();
  const SampleScore* ours = whole.worst_sample();
  if (part.layers && (!whole.layers || (theirs && (!ours || is_worse(*theirs, *ours)))))
    whole.layers = std::move(part.layers);
  whole.samples = checked_add(whole.samples, part.samples);
  whole.bad_samples.insert(whole.bad_samples.end(), part.bad_samples.begin(), part.bad_samples.end());
  for (size_t i = 0; i < whole.outputs.size(); ++i) whole.outputs[i].add(part.outputs[i]);
}

}  // namespace

Json report_json(const CompareReport& report) {
  Json criteria = Json::object();
  for (const auto& [key, member] : kBounds)
    if (const std::optional<double>& bound = report.criteria.*member) criteria.set(key, *bound);
  Json bad_samples = Json::array();
  for (const BadSample& bad : report.bad_samples)
    bad_samples.push(Json::object({{"name", bad.name}, {"error", bad.error}}));
  Json outputs = Json::array();
  for (const OutputFigures& output : report.outputs) outputs.push(output_json(report, output));

  Json json = Json::object({{"expected", report.first},
                            {"compared", report.second},
                            {"device", report.device},
                            {"source", report.source},
                            {"criteria", criteria},
                            {"ok", report.exit_code() == ExitCode::fine},
                            {"samples", report.samples},
                            {"bad_samples", bad_samples},
                            {"outputs", outputs}});
  if (report.layers) {
    const Layer* parting = report.layers->parting(report.uses_limits());
    if (parting && !report.outputs_ok()) json.set("parts_at", layer_json(*parting));
    Json tensors = Json::array();
    for (const Layer& layer : report.layers->layers) tensors.push(layer_json(layer));
    json.set("layers", Json::object({{"sample", report.layers->sample}, {"tensors", tensors}}));
  }
  if (report.shard) json.set("shard", report.shard->json());
  return json;
}

ExitCode merge_comparisons(const std::vector<std::pair<std::string, Json>>& parts, Format format) {
  std::optional<CompareReport> whole;
  std::set<std::string> devices;
  std::set<std::string> sources;
  for (const auto& part : parts)
    with_context([&] { return part.first; },
                 [&] {
                   CompareReport report = read_report(part.second);
                   devices.insert(report.device);
                   sources.insert(report.source);
                   if (whole)
                     add_report(*whole, std::move(report));
                   else
                     whole = std::move(report);
                 });
  whole->device = fmt::to_string(fmt::join(devices, ", "));
  whole->source = fmt::to_string(fmt::join(sources, ", "));
  std::ranges::stable_sort(whole->bad_samples, {}, &BadSample::name);
  for (const BadSample& bad : whole->bad_samples) print_error(fmt::format("sample {}: {}", bad.name, bad.error));
  print_report(*whole, format);
  return whole->exit_code();
}

}  // namespace ortx::cli
