#include "registry/ops/helpers/delegation.h"

#include <algorithm>

#include "registry/ops/helpers/operands.h"

namespace ortx {
namespace {

Ints image_axes(const Decomposer& graph, ValueId x) {
  return iota(require_at_least(2, rank_of(graph.shape(x)), "the rank of an image"));
}

}  // namespace

OpPtr bind_delegate(std::string_view name, Attributes& attributes, std::string_view domain) {
  const OpDefinition* definition = operator_table().find(domain, name);
  if (!definition) internal_error(fmt::format("no operator is called {}", name));
  return definition->bind(definition->name, attributes, definition->versions.back());
}

ValueId to_channels_first(Decomposer& graph, ValueId x) {
  Ints order = image_axes(graph, x);
  std::rotate(order.begin() + 1, order.end() - 1, order.end());
  return graph.transpose(x, order);
}

ValueId to_channels_last(Decomposer& graph, ValueId x) {
  Ints order = image_axes(graph, x);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return graph.transpose(x, order);
}

ValueId last_axis_part(Decomposer& graph, ValueId x, int64_t i, int64_t count) {
  const Shape shape = graph.shape(x);
  require_at_least(1, rank_of(shape), "the input's rank");
  const int64_t width = divide_evenly(shape.back(), count, "the last size");
  return graph.slice(x, -1, i * width, (i + 1) * width);
}

ValueId broadcast_zeros(Decomposer& graph, DType type, const Shape& shape) {
  return graph.add("Expand", {graph.scalar(type, 0), graph.ints(shape)});
}

}  // namespace ortx
