#pragma once

#include "tests/support/check.h"

namespace ortx::test {

// A graph written by hand, with values for its inputs. Shapes are left for the planner to find.
struct Sketch {
  Graph graph;
  Values inputs;

  ValueId input(const Tensor& values) {
    inputs.emplace_back(values);
    return graph.inputs.emplace_back(graph.add_value(values.type()));
  }
  ValueId input(const Shape& shape) { return input(random(DType::f32, shape)); }
  ValueId constant(const Tensor& values) { return graph.add_tensor(values); }
  ValueId weights(const Shape& shape, double size = 0.2) { return constant(random(DType::f32, shape, -size, size)); }
  ValueId scalar(double value) { return constant(Tensor::scalar(DType::f32, value)); }
  ValueId ints(const Ints& values) { return constant(Tensor::ints(values)); }

  ValueId add(const OpPtr& op, const ValueIds& operands) {
    return graph.nodes.emplace_back(make_node(graph, op, operands)).outputs[0];
  }
  ValueId add(std::string_view op, const ValueIds& operands, std::vector<Attribute> attributes = {}) {
    return add(bind_newest(op, std::move(attributes), operands.size()), operands);
  }
  ValueId reshape(ValueId x, const Shape& shape) { return add("Reshape", {x, ints(shape)}); }
  ValueId transpose(ValueId x, const Ints& order) { return add("Transpose", {x}, {{"perm", order}}); }
  ValueId slice(ValueId x, int64_t axis, int64_t start, int64_t end) {
    return add("Slice", {x, ints({start}), ints({end}), ints({axis})});
  }
  ValueId linear(ValueId x, int64_t from, int64_t to) {
    return add("Add", {add("MatMul", {x, weights({from, to})}), weights({to})});
  }
};

}  // namespace ortx::test
