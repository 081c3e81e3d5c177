#include "engine/graph/operator.h"

#include <algorithm>

#include "engine/graph/graph.h"

namespace ortx {
namespace {

auto sort_key(const OpDefinition& definition) { return std::pair(definition.domain, definition.name); }

}  // namespace

size_t Operands::checked(size_t i) const {
  if (!has(i)) throw ModelError("required operand {} is missing", i);
  return i;
}

Shapes Operator::shapes(const Inputs&) const { internal_error("the operator has no shape rule"); }

std::optional<Layout> Operator::view(const Inputs&, const Layout&, size_t) const {
  internal_error("the operator is not a view");
}

std::vector<std::optional<Layout>> Operator::views(const Inputs& inputs, const Layout& source, size_t count) const {
  std::vector<std::optional<Layout>> layouts;
  for (size_t i = 0; i < count; ++i) layouts.push_back(view(inputs, source, i));
  return layouts;
}

Tensors Operator::evaluate(const Inputs&, const Types&) const { internal_error("the operator has no reference"); }

Graph Operator::decompose(const Inputs&, const Types&) const { internal_error("the operator is not a decomposition"); }

Types Operator::subgraph_input_types(size_t, const Types&) const { return {}; }

Values Operator::run(const Values&, Runner&) const { internal_error("not a control operator"); }

void OperatorTable::add(OpDefinition definition) {
  ensure(!find(definition.domain, definition.name), fmt::format("{} is registered twice", definition.name));
  const auto place = std::ranges::lower_bound(definitions_, sort_key(definition), {}, sort_key);
  definitions_.insert(place, std::move(definition));
}

const OpDefinition* OperatorTable::find(std::string_view domain, std::string_view name) const {
  const auto found = std::ranges::lower_bound(definitions_, std::pair(domain, name), {}, sort_key);
  return found != definitions_.end() && sort_key(*found) == std::pair(domain, name) ? &*found : nullptr;
}

OpPtr bind_operator(const OpDefinition& definition, Attributes attributes, int version) {
  OpPtr op = definition.bind(definition.name, attributes, version);
  attributes.check_all_read();
  return op;
}

}  // namespace ortx
