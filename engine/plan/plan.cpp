#include "engine/plan/plan.h"

#include <algorithm>

namespace ortx {
namespace {

const Shape& planned_shape(const Graph& graph, const Values& inputs, size_t i) {
  static const Shape none;
  const ValueInfo& declared = graph.values[graph.inputs[i]];
  return declared.type.is_tensor() && !declared.is_constant() && inputs[i].is_tensor() ? inputs[i].tensor().shape()
                                                                                       : none;
}

// A plan's inputs had their types checked as it was made, so a request of other types needs a plan of its own.
bool has_declared_type(const Graph& graph, const Values& inputs, size_t i) {
  const ValueInfo& declared = graph.values[graph.inputs[i]];
  return !declared.type.is_tensor() || declared.is_constant() ||
         (inputs[i].is_tensor() && inputs[i].tensor().type() == declared.type.element);
}

}  // namespace

bool Plan::take(const Values& inputs, const FetchInput& fetch) {
  const auto match = [&](const Shape& pattern, const Shape& given) {
    return std::ranges::equal(pattern, given, [&](Size size, int64_t value) { return trace.match(size, value); });
  };
  for (size_t i = 0; i < inputs.size(); ++i)
    if (!has_declared_type(*graph, inputs, i) || !match(stages.input_shapes[i], planned_shape(*graph, inputs, i)))
      return false;
  return std::ranges::all_of(stages.read_inputs, [&](const auto& read) {
    const auto& [index, pattern] = read;
    if (inputs[index].tensor().shape() != pattern.shape()) return false;
    return pattern.is_traced() ? match(pattern.sizes(), fetch(index).sizes()) : identical(pattern, fetch(index));
  });
}

bool Plan::complete(Shapes& shapes) {
  const std::scoped_lock lock(mutex);
  const Trace::Scope scope(trace);
  bool matches = true;
  for (size_t i = 0; i < shapes.size(); ++i) {
    const Shape& pattern = stages.input_shapes[i];
    if (pattern.size() != shapes[i].size()) return false;
    for (size_t axis = 0; axis < pattern.size(); ++axis) matches &= trace.match(pattern[axis], shapes[i][axis]);
  }
  if (!trace.evaluate()) return false;

  for (size_t i = 0; i < shapes.size(); ++i)
    for (size_t axis = 0; axis < shapes[i].size(); ++axis)
      if (const Size size = stages.input_shapes[i][axis]; size.is_traced())
        shapes[i][axis] = std::max<int64_t>(size.peek(), 0);
  return matches;
}

bool SizedPlan::serves(const Values& inputs, const FetchInput& fetch) const {
  for (size_t i = 0; i < inputs.size(); ++i)
    if (planned_shape(*graph, inputs, i) != input_shapes[i] || !has_declared_type(*graph, inputs, i)) return false;
  return std::ranges::all_of(read_inputs, [&](const auto& read) { return identical(fetch(read.first), read.second); });
}

Tensors SizedPlan::segment_inputs(const Values& inputs) const {
  Tensors tensors;
  for (const size_t slot : plan->stages.segment.inputs) tensors.push_back(inputs[slot].tensor());
  return tensors;
}

std::shared_ptr<SizedPlan> size_plan(const std::shared_ptr<Plan>& plan, Stream& stream) {
  auto sized = std::make_shared<SizedPlan>(plan->graph, plan);
  for (const Shape& shape : plan->stages.input_shapes) sized->input_shapes.emplace_back(shape.peek());
  for (const auto& [index, values] : plan->stages.read_inputs)
    sized->read_inputs.emplace_back(index, at_current_sizes(values));
  for (const Value& constant : plan->stages.constants)
    sized->constants.emplace_back(at_current_sizes(constant.tensor()));
  if (plan->segment) {
    sized->program = stream.size(plan->segment);
    sized->library_launches = sized->program->library_launches();
  }
  return sized;
}

}  // namespace ortx
