#include "registry/op.h"

#include <algorithm>
#include <cmath>

namespace ortx {

OperatorTable& operator_table() {
  static OperatorTable table;
  return table;
}

OpPtr bind_newest(std::string_view name, std::vector<Attribute> attributes, size_t input_count, size_t output_count) {
  const OpDefinition* definition = operator_table().find({}, name);
  if (!definition) internal_error(fmt::format("no operator is called {}", name));
  return bind_operator(*definition, {std::move(attributes), input_count, output_count}, definition->versions.back());
}

Type type_of(const Types& inputs, size_t i) {
  if (i >= inputs.size() || inputs[i].element == DType::undefined) throw ModelError("required input {} is missing", i);
  return inputs[i];
}

namespace detail {

bool have_same_signs(const Doubles& a, const Doubles& b) {
  return std::ranges::equal(a, b, [](double x, double y) { return std::signbit(x) == std::signbit(y); });
}

Outputs allocate_outputs(const Types& types, const Shapes& shapes) {
  Tensors outputs(types.size());
  for (size_t i = 0; i < types.size(); ++i)
    if (types[i].element != DType::undefined) outputs[i] = Tensor(types[i].element, shapes.at(i));
  return outputs;
}

Tensors evaluate_view(const Operator& op, const Inputs& inputs, size_t output_count) {
  op.shapes(inputs);  // Checks the inputs.
  Tensors outputs;
  for (const std::optional<Layout>& layout : op.views(inputs, Layout::dense(inputs.shape(0)), output_count)) {
    if (!layout) internal_error("a view refused a dense tensor");
    outputs.push_back(gather_strided(inputs[0], *layout));
  }
  return outputs;
}

}  // namespace detail
}  // namespace ortx
