#include "session/checks.h"

namespace ortx {
namespace {

void add_names(const Graph& graph, std::set<std::string_view>& names) {
  for (const Node& node : graph.nodes) {
    for (const Origin* origin = node.origins.front().get(); origin; origin = origin->caller.get())
      names.insert({origin->name, origin->op});
    for (const auto& subgraph : node.subgraphs) add_names(*subgraph, names);
  }
}

}  // namespace

void check_type(const Port& input, const Value& value) {
  const auto refuse = [&](const auto& found) {
    throw ModelError("input \"{}\" takes {}, but was given {}", input.name, input.type, found);
  };
  if (value.is_none()) {
    if (!input.type.optional) refuse("nothing");
    return;
  }
  if (value.is_sequence() != input.type.sequence) refuse(value.is_sequence() ? "a sequence" : "a tensor");
  for (const Tensor& tensor : value.is_sequence() ? value.sequence() : std::span(&value.tensor(), 1))
    if (tensor.type() != input.type.element) refuse(tensor.type());
}

void check_shape(const Port& input, const Shape& shape) {
  const auto admits = [](const Dimension& axis, int64_t size) { return axis.size.value_or(size) == size; };
  if (!input.shape || std::ranges::equal(*input.shape, shape, admits)) return;

  Strings axes;
  for (const Dimension& axis : *input.shape)
    axes.push_back(axis.size ? fmt::to_string(*axis.size) : axis.name.empty() ? "?" : axis.name);
  throw ModelError("input \"{}\" has the shape [{}], but was given {}", input.name, fmt::join(axes, ","),
                   describe(shape));
}

void check_node_names(const Graph& graph, const Strings& names) {
  if (names.empty()) return;
  std::set<std::string_view> known;
  add_names(graph, known);
  for (const std::string& name : names)
    if (!known.contains(name)) throw ModelError("the model has no node or operator named \"{}\"", name);
}

}  // namespace ortx
