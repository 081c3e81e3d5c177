#pragma once

#include "engine/graph/graph.h"

namespace ortx {

// Writes an operator as a graph of simpler ones, for inputs of known shapes. Inputs listed in the operator's
// `shape_inputs` have values too. A result has a shape unless that depends on data.
class Decomposer {
 public:
  Decomposer(const Inputs& inputs, Types output_types);

  const Inputs& inputs() const { return inputs_; }
  ValueId input(size_t i) const { return inputs_.has(i) ? graph_.inputs[i] : kNoValue; }
  bool wants_output(size_t i) const { return i < output_types_.size() && output_types_[i] != Type{}; }
  Shape shape(ValueId id) const { return graph_.shape(id); }
  DType type(ValueId id) const { return graph_.type(id).element; }

  ValueId constant(const Tensor& tensor) { return graph_.add_tensor(tensor); }
  ValueId scalar(DType type, double value) { return constant(Tensor::scalar(type, value)); }
  ValueId integer(Size value) { return constant(Tensor::traced(DType::i64, {}, {value})); }
  ValueId ints(const Shape& values) { return constant(Tensor::ints(values)); }

  // An ai.onnx operator at its newest version: add("Concat", {a, b}, {{"axis", 1}}).
  ValueId add(std::string_view op, ValueIds inputs, std::vector<Attribute> attributes = {});
  ValueIds add(std::string_view op, ValueIds inputs, std::vector<Attribute> attributes, size_t output_count);
  ValueId add(const OpPtr& op, ValueIds inputs) { return add(op, std::move(inputs), 1)[0]; }
  ValueIds add(const OpPtr& op, ValueIds inputs, size_t output_count);

  ValueId range(Size start, Size end) { return add("Range", {integer(start), integer(end), integer(1)}); }
  ValueId cast(ValueId x, DType to);
  ValueId reshape(ValueId x, const Shape& shape);  // 0 is a size, and -1 is whatever is left.
  ValueId transpose(ValueId x, const Ints& order);
  ValueId slice(ValueId x, int64_t axis, Size start, Size end, int64_t step = 1);

  Graph finish(ValueIds outputs);

 private:
  ValueIds splice(const Graph& part, const ValueIds& inputs);

  Inputs inputs_;
  Types output_types_;
  Graph graph_;
};

}  // namespace ortx
