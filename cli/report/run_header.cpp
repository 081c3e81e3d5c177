#include "cli/report/run_header.h"

#include "cli/report/folding.h"
#include "cli/report/terminal.h"
#include "engine/check/compare.h"

namespace ortx::cli {
namespace {

Strings each(const Origins& origins, std::string Origin::* text) {
  Strings texts;
  for (const auto& origin : origins) texts.push_back((*origin).*text);
  return texts;
}

}  // namespace

Strings RunHeader::cpu_fallback() const {
  Strings names;
  for (const Fallback& fallback : stats.fallbacks) names.push_back(fallback.node->name);
  return names;
}

void print_field(std::string_view label, std::string_view text) { print_line("{:<9} {}", label, text); }

std::string describe_nodes(const Origins& origins) {
  constexpr size_t kNodesShown = 3;
  Strings nodes;
  for (const auto& origin : std::span(origins).first(std::min(origins.size(), kNodesShown)))
    nodes.push_back(fmt::format("{} ({})", origin->name, origin->op));
  if (origins.size() > kNodesShown) nodes.push_back(fmt::format("{} more", origins.size() - kNodesShown));
  return fmt::to_string(fmt::join(nodes, ", "));
}

Json with_nodes(Json json, const Origins& origins) {
  json.set("nodes", each(origins, &Origin::name));
  json.set("ops", each(origins, &Origin::op));
  return json;
}

void print_header(const RunHeader& header) {
  const Model& model = header.model;
  const auto opset = model.opsets.find("");
  print_field("model", fmt::format("{} ({} nodes{})", header.path, model.graph->nodes.size(),
                                   opset == model.opsets.end() ? "" : fmt::format(", opset {}", opset->second)));
  print_field("device",
              describe_device(header.device.get()) +
                  (header.precision == Precision::model ? "" : fmt::format(", in {}", name_of(header.precision))));
  if (!header.stats.fallbacks.empty())
    print_field("fallback", fmt::format("on the CPU: {}", fmt::join(header.cpu_fallback(), ", ")));
  for (const auto& [library, nodes] : header.stats.libraries) print_field(library, describe_nodes(nodes));
  if (header.device)
    print_field("plan", fmt::format("{} kernels in {} segment(s); {} copies between host and device",
                                    header.stats.launches, header.stats.segments, header.stats.copies));
  const Fold caches = Fold::of_inputs(model);
  const auto type_of = [&](size_t i) { return describe(header.feed.inputs[i]); };
  for (size_t i = 0; i < model.inputs.size(); ++i)
    if (caches.starts_at(i))
      print_field("input", fmt::format("{}  {}  {}", caches.name(), caches.joined(type_of),
                                       caches.joined([&](size_t k) { return header.feed.sources[k]; })));
    else if (!caches.has(i))
      print_field("input", fmt::format("{}  {}  {}", model.inputs[i].name, type_of(i), header.feed.sources[i]));
  for (const Carry& carry : header.carries)
    if (!caches.has(carry.input))
      print_field("carried",
                  fmt::format("{} into {}", model.outputs[carry.output].name, model.inputs[carry.input].name));
}

Json header_json(const RunHeader& header) {
  Json inputs = Json::array();
  for (size_t i = 0; i < header.model.inputs.size(); ++i) {
    Json input = port_json(header.model.inputs[i], header.feed.inputs[i]);
    input.set("source", header.feed.sources[i]);
    if (const auto carry = std::ranges::find(header.carries, i, &Carry::input); carry != header.carries.end())
      input.set("carried_from", header.model.outputs[carry->output].name);
    inputs.push(input);
  }
  Json libraries = Json::object();
  for (const auto& [library, nodes] : header.stats.libraries) libraries.set(library, each(nodes, &Origin::name));
  return Json::object({{"model", header.path},
                       {"device", device_id(header.device.get())},
                       {"device_name", header.device ? header.device->name() : "reference"},
                       {"precision", name_of(header.precision)},
                       {"cpu_fallback", header.cpu_fallback()},
                       {"libraries", libraries},
                       {"kernels", header.stats.launches},
                       {"segments", header.stats.segments},
                       {"copies", header.stats.copies},
                       {"inputs", inputs}});
}

Json port_json(const Port& port, const Value& value) {
  Json json = Json::object({{"name", port.name},
                            {"shape", value.is_tensor() ? Json(value.tensor().shape()) : Json()},
                            {"dtype", info(port.type.element).name}});
  if (value.is_sequence()) {
    Shapes shapes;
    for (const Tensor& item : value.sequence()) shapes.push_back(item.shape());
    json.set("item_shapes", shapes);
  }
  return json;
}

}  // namespace ortx::cli
