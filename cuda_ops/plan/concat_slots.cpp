#include "cuda_ops/plan/concat_slots.h"

#include <algorithm>

#include "engine/graph/variability.h"
#include "registry/ops/onnx/conv.h"
#include "registry/ops/onnx/movement.h"
#include "registry/ops/onnx/norm.h"
#include "registry/ops/onnx/pointwise.h"
#include "registry/ops/onnx/pool.h"
#include "registry/ops/onnx/resize.h"
#include "registry/ops/onnx/views.h"
#include "registry/rewrites/fused.h"

namespace ortx::cuda {
namespace {

// These read and write a slice of an image's channels where it lies.
bool takes_strides(const Node& node) {
  const auto* fused = node.op->as<Fused>();
  const Operator& op = fused ? *fused->body->nodes.front().op : *node.op;
  return op.as<Conv>() || op.as<Pointwise>() || op.as<Concat>() || op.as<Pool>();
}

// These store into a slice where it lies well enough, and otherwise leave the copy to Concat.
bool may_fill_slice(const Node& node) { return takes_strides(node) || node.op->as<Resize>() || node.op->as<Reshape>(); }

class SlotFinder {
 public:
  SlotFinder(const Graph& graph, const StoragePlan& storage)
      : slots(graph.values.size()),
        graph_(graph),
        storage_(storage),
        producers_(graph.values.size()),
        needs_dense_(graph.values.size()),
        variability_(find_variability(graph).values) {
    for (const ValueId id : graph.outputs) needs_dense_[id] = true;
    for (const Node& node : graph.nodes) {
      const bool strides = takes_strides(node) || node.op->as<Split>() || node.op->as<GroupCoefficients>();
      for (const ValueId id : node.inputs)
        if (id != kNoValue && !strides) needs_dense_[id] = true;
      for (const ValueId id : node.outputs)
        if (id != kNoValue) producers_[id] = &node;
    }
  }

  void place_inputs(const Node& concat) {
    const ValueId whole = concat.outputs[0];
    const Shape& shape = graph_.shape(whole);
    const int64_t axis = normalize_axis(concat.op->as<Concat>()->axis, rank_of(shape));
    const auto has_fixed_length = [&](ValueId id) {
      return graph_.shape(id).size() == shape.size() && graph_.shape(id)[axis].is_fixed();
    };
    if (!std::ranges::all_of(concat.inputs, has_fixed_length)) return;

    int64_t start = 0;
    for (size_t i = 0; i < concat.inputs.size(); ++i) {
      const ValueId part = unsplit(std::span(concat.inputs).subspan(i), axis);
      const Node* producer = producers_[part];
      if (producer && may_fill_slice(*producer) && !needs_dense_[part] && slots[part].whole == kNoValue &&
          variability_[part] == Variability::per_run && storage_.values[part].type == storage_.values[whole].type)
        slots[part] = {.whole = whole, .axis = axis, .start = start};
      start += graph_.shape(concat.inputs[i])[axis];
    }
  }

  std::vector<ConcatSlot> slots;

 private:
  // The first of `parts`, or the input of a Split if they start with all its outputs.
  ValueId unsplit(std::span<const ValueId> parts, int64_t axis) const {
    const Node* node = producers_[parts[0]];
    const auto* split = node ? node->op->as<Split>() : nullptr;
    const bool rejoins = split && normalize_axis(split->axis, rank_of(graph_.shape(parts[0]))) == axis &&
                         parts.size() >= node->outputs.size() &&
                         std::ranges::equal(node->outputs, parts.first(node->outputs.size()));
    return rejoins ? node->inputs[0] : parts[0];
  }

  const Graph& graph_;
  const StoragePlan& storage_;
  std::vector<const Node*> producers_;
  std::vector<bool> needs_dense_;
  std::vector<Variability> variability_;
};

}  // namespace

std::vector<ConcatSlot> find_concat_slots(const Graph& graph, const StoragePlan& storage) {
  SlotFinder finder(graph, storage);
  for (const Node& node : graph.nodes)
    if (node.op->as<Concat>() && node.outputs[0] != kNoValue) finder.place_inputs(node);
  return std::move(finder.slots);
}

}  // namespace ortx::cuda
