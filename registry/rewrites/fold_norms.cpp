// Between two products, a norm gives its scale and shift to the second one's weights. All that is then left of it is a
// factor for each row, which that product can apply to its sums, from moments that the first one leaves.
//
// The weights are rounded anew, and a row is no longer centred before it is multiplied. So this is only for products in
// 16 bits, where the row itself has been rounded as coarsely.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "registry/ops/internal/folded_norm.h"
#include "registry/ops/onnx/matmul.h"
#include "registry/ops/onnx/norm.h"
#include "registry/ops/onnx/pointwise.h"
#include "registry/ops/onnx/views.h"
#include "registry/rewrites/joined_products.h"
#include "registry/rewrites/passes.h"
#include "registry/rewrites/quantized/codes.h"

namespace ortx {
namespace {

// Beside the products of longer rows, a norm costs too little to matter.
constexpr int64_t kLongestRow = 2048;
// Over a wider result, such as logits, the factors cost more than the norm.
constexpr int64_t kMostWidening = 8;
// A scale further from 1 could take weights out of float16's normal range.
constexpr double kLargestScale = 64;

// Nodes of the original graph. The last one's result is that of the product, or of the bias behind it.
struct Fold {
  const Node* norm;
  const Node* product;
  const Node* last;
  ValueId bias = kNoValue;
};

class Finder {
 public:
  explicit Finder(const Graph& graph)
      : graph_(graph),
        variability_(find_variability(graph).values),
        producers_(graph.values.size()),
        users_(graph.values.size()),
        follows_product_(graph.values.size()) {
    for (const Node& node : graph.nodes) {
      bool follows = node.op->as<MatMul>() != nullptr;
      for (const ValueId id : node.inputs) {
        if (id == kNoValue) continue;
        users_[id].push_back(&node);
        follows |= follows_product_[id] && (node.op->as<Pointwise>() || node.op->as<Reshape>());
      }
      for (const ValueId id : node.outputs)
        if (id != kNoValue) producers_[id] = &node, follows_product_[id] = follows;
    }
    for (const ValueId id : graph.outputs) users_[id].push_back(nullptr);
  }

  // One for each product that reads the node's result, or none.
  std::vector<Fold> folds(const Node& norm, const Pass& pass) const {
    if (!is_foldable(norm, pass.options.precision)) return {};
    ValueId y = norm.outputs[0];
    if (const Node* view = only_user(y); view && keeps_rows(graph_, *view)) y = view->outputs[0];

    std::vector<Fold> found;
    for (const Node* user : users_[y]) {
      if (!user || !user->op->as<MatMul>() || !are_own_weights(user->inputs[1])) return {};
      const Shape& weights = graph_.shape(user->inputs[1]);
      if (weights.size() != 2 || weights[1] > kMostWidening * weights[0]) return {};
      found.push_back(with_bias({.norm = &norm, .product = user, .last = user}));
    }
    if (has_moderate_scale(norm)) return found;
    pass.report(norm.origins, "its scale is too far from 1 to go into the weights");
    return {};
  }

 private:
  const Node* only_user(ValueId id) const { return users_[id].size() == 1 ? users_[id][0] : nullptr; }

  bool is_foldable(const Node& node, Precision precision) const {
    const auto* op = node.op->as<Normalize>();
    if (!op || node.outputs.size() != 1) return false;
    const ValueId x = node.inputs[0];
    const Shape& shape = graph_.shape(x);
    const DType type = graph_.type(x).element;
    const bool is_narrowed = type == DType::f32 && (precision == Precision::fp16 || precision == Precision::bf16);
    const auto is_row = [&](ValueId id) {
      return id == kNoValue || (graph_.is_constant(id) && graph_.shape(id) == Shape{shape.back()});
    };
    return (is_half(type) || is_narrowed) && graph_.type(node.outputs[0]) == type && follows_product_[x] &&
           variability_[x] == Variability::per_run && shape.size() >= 2 &&
           normalize_axis(op->axis, rank_of(shape)) == rank_of(shape) - 1 && shape.back() > 0 &&
           shape.back() <= kLongestRow && std::all_of(node.inputs.begin() + 1, node.inputs.end(), is_row);
  }

  // Weights that something else reads, such as a tied embedding, would be on the GPU twice.
  bool are_own_weights(ValueId id) const {
    if (variability_[id] != Variability::constant) return false;
    while (only_user(id) && producers_[id] && !producers_[id]->inputs.empty()) id = producers_[id]->inputs[0];
    return only_user(id) != nullptr;
  }

  Fold with_bias(Fold fold) const {
    const ValueId sums = fold.product->outputs[0];
    const Node* add = only_user(sums);
    if (!is_function(add, "Add")) return fold;
    const ValueId other = add->inputs[add->inputs[0] == sums ? 1 : 0];
    if (variability_[other] != Variability::constant || graph_.shape(other) != Shape{graph_.shape(sums).back()})
      return fold;
    fold.last = add;
    fold.bias = other;
    return fold;
  }

  bool has_moderate_scale(const Node& norm) const {
    if (input_or_none(norm, 1) == kNoValue) return true;
    const Doubles scale = graph_.tensor(norm.inputs[1]).to<double>();
    const double squares = std::inner_product(scale.begin(), scale.end(), scale.begin(), 0.0);
    return std::sqrt(squares / static_cast<double>(scale.size())) * kLargestScale >= 1 &&
           std::ranges::all_of(scale, [](double value) { return std::abs(value) <= kLargestScale; });
  }

  const Graph& graph_;
  std::vector<Variability> variability_;
  std::vector<const Node*> producers_;
  std::vector<std::vector<const Node*>> users_;
  std::vector<bool> follows_product_;  // Through element-wise work and reshapes.
};

// The norm without its scale and shift. It comes after any reshape, so that it can join the product.
ValueId bare_norm(Editor& editor, const Node& norm, const Shape& shape) {
  Normalize op = *editor.matched(&norm)->op->as<Normalize>();
  op.axis = -1;
  return editor.add(make_op(op), {editor.reshape(editor.current(norm.inputs[0]), shape)});
}

ValueId folded_product(Editor& editor, const Fold& fold) {
  const auto operand = [&](const Node* node, size_t i) { return editor.current(input_or_none(*node, i)); };
  editor.matched(fold.product);
  const bool has_bias = fold.bias != kNoValue || operand(fold.norm, 2) != kNoValue;
  const ValueIds folded =
      editor.add(make_op(FoldNorm{.centres = fold.norm->op->as<Normalize>()->centres}),
                 {operand(fold.product, 1), operand(fold.norm, 1), operand(fold.norm, 2), editor.current(fold.bias)},
                 has_bias ? 2 : 1);
  const ValueId sums = editor.add("MatMul", {operand(fold.product, 0), folded[0]});
  return has_bias ? editor.add("Add", {sums, folded[1]}) : sums;
}

}  // namespace

void fold_norms(Graph& graph, const Pass& pass) {
  // A node that is kept in float32 must stay apart from its neighbours.
  if (!pass.options.keep_fp32.empty()) return;
  const Finder finder(graph);
  std::map<ValueId, const Node*> norms;  // By what their products read.
  std::map<ValueId, Fold> folds;         // By their result.
  for (const Node& node : graph.nodes)
    for (const Fold& fold : finder.folds(node, pass)) {
      norms.emplace(fold.product->inputs[0], &node);
      folds.emplace(fold.last->outputs[0], fold);
    }
  if (folds.empty()) return;

  Editor::apply(graph, pass, [&](Editor& editor, const Node& node) -> std::optional<ValueId> {
    const ValueId id = node.outputs[0];
    if (norms.contains(id)) return bare_norm(editor, *norms.at(id), editor.shape(id));
    if (folds.contains(id)) return folded_product(editor, folds.at(id));
    return std::nullopt;
  });
}

}  // namespace ortx
