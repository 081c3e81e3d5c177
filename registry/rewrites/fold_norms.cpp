// Between two products, a norm gives its scale and shift to the second one's weights. All that is then left of it is a
// factor for each row, which that product can apply to its sums, from moments that the first one leaves. If the result
// is a residual too, as in BERT, the epilogue that adds it works it out again, from the norm's mean and deviation.
//
// The weights are rounded anew, and a row is no longer centred before it is multiplied. So this is only for products in
// 16 bits, where the row itself has been rounded as coarsely.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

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

// Nodes and values of the original graph.
struct Product {
  const Node* matmul;
  ValueId bias = kNoValue;
  ValueId result;  // With the bias.
};

struct Residual {
  const Node* add;
  Product product;  // The other operand, perhaps before a reshape.
};

struct Fold {
  const Node* norm;
  std::vector<Product> products;
  std::optional<Residual> residual;
  ValueIds bare;  // The outputs of what is left of the norm, once that has been added.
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

  // A first layer's norm follows no product, and keeps its launch. It is folded with the others all the same, so that
  // all layers share their kernels.
  std::vector<Fold> folds(const Pass& pass) const {
    std::vector<Fold> found;
    std::set<int64_t> lengths;
    const auto length_of = [&](const Node& norm) -> int64_t { return graph_.shape(norm.inputs[0]).back(); };
    for (const Node& node : graph_.nodes) {
      const std::optional<Fold> fold = is_foldable(node, pass.options.precision) ? users_of(node) : std::nullopt;
      if (!fold) continue;
      if (!has_moderate_scale(node)) {
        pass.report(node.origins, "its scale is too far from 1 to go into the weights");
        continue;
      }
      found.push_back(*fold);
      if (follows_product_[node.inputs[0]]) lengths.insert(length_of(node));
    }
    std::erase_if(found, [&](const Fold& fold) { return !lengths.contains(length_of(*fold.norm)); });
    return found;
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
      return id == kNoValue ||
             (graph_.is_constant(id) && graph_.type(id) == type && graph_.shape(id) == Shape{shape.back()});
    };
    return (is_half(type) || is_narrowed) && graph_.type(node.outputs[0]) == type &&
           variability_[x] == Variability::per_run && shape.size() >= 2 &&
           normalize_axis(op->axis, rank_of(shape)) == rank_of(shape) - 1 && shape.back().is_fixed() &&
           shape.back() > 0 && shape.back() <= kLongestRow &&
           std::all_of(node.inputs.begin() + 1, node.inputs.end(), is_row);
  }

  // The fold, if products read the result, perhaps through a reshape, and nothing else does but one residual.
  std::optional<Fold> users_of(const Node& norm) const {
    Fold fold{.norm = &norm};
    std::span<const Node* const> readers = users_[norm.outputs[0]];
    if (readers.size() == 2 && norm.op->as<Normalize>()->centres)
      fold.residual = residual_of(readers[1], norm.outputs[0]);
    if (fold.residual) readers = readers.first(1);
    if (readers.size() == 1 && readers[0] && keeps_rows(graph_, *readers[0])) readers = users_[readers[0]->outputs[0]];

    for (const Node* reader : readers) {
      if (!reader || !reader->op->as<MatMul>() || !are_own_weights(reader->inputs[1])) return std::nullopt;
      const Shape& weights = graph_.shape(reader->inputs[1]);
      if (weights.size() != 2 || weights[1] > kMostWidening * weights[0]) return std::nullopt;
      fold.products.push_back(with_bias(*reader));
    }
    // The one product then gives the mean and deviation, so it must come first.
    if (fold.residual && (readers.size() != 1 || readers[0] >= fold.residual->product.matmul)) return std::nullopt;
    return readers.empty() ? std::nullopt : std::optional(fold);
  }

  // If the node adds y to the result of a product, and so will be in its epilogue.
  std::optional<Residual> residual_of(const Node* add, ValueId y) const {
    if (!is_function(add, "Add")) return std::nullopt;
    const auto source_of = [&](ValueId id) { return only_user(id) ? producers_[id] : nullptr; };
    ValueId other = add->inputs[add->inputs[0] == y ? 1 : 0];
    if (!always_equal(element_count(graph_.shape(other)), element_count(graph_.shape(y))) ||
        !always_equal(graph_.shape(other), graph_.shape(add->outputs[0])) ||
        graph_.shape(other).back() != graph_.shape(y).back())
      return std::nullopt;
    if (const Node* view = source_of(other); view && keeps_rows(graph_, *view)) other = view->inputs[0];

    const Node* last = source_of(other);
    if (!last) return std::nullopt;
    for (const ValueId sums : is_function(last, "Add") ? last->inputs : ValueIds{other}) {
      const Node* matmul = source_of(sums);
      if (matmul && matmul->op->as<MatMul>() && with_bias(*matmul).result == other)
        return Residual{add, with_bias(*matmul)};
    }
    return std::nullopt;
  }

  // Weights that something else reads, such as a tied embedding, would be on the GPU twice.
  bool are_own_weights(ValueId id) const {
    if (variability_[id] != Variability::constant) return false;
    while (only_user(id) && producers_[id] && !producers_[id]->inputs.empty()) id = producers_[id]->inputs[0];
    return only_user(id) != nullptr;
  }

  Product with_bias(const Node& matmul) const {
    const ValueId sums = matmul.outputs[0];
    if (const Node* add = only_user(sums); is_function(add, "Add") && !graph_.shape(sums).empty()) {
      const ValueId other = add->inputs[add->inputs[0] == sums ? 1 : 0];
      if (variability_[other] == Variability::constant && graph_.shape(other) == Shape{graph_.shape(sums).back()})
        return {.matmul = &matmul, .bias = other, .result = add->outputs[0]};
    }
    return {.matmul = &matmul, .result = sums};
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

ValueId parameter(const Editor& editor, const Fold& fold, size_t i) {
  return editor.current(input_or_none(*fold.norm, i));
}

// The norm without its scale and shift. It comes after any reshape, so that it can join the product.
ValueId bare_norm(Editor& editor, Fold& fold, const Shape& shape) {
  Normalize op = *editor.matched(fold.norm)->op->as<Normalize>();
  op.axis = -1;
  op.statistics_type = DType::f32;
  fold.bare = editor.add(make_op(op), {editor.reshape(parameter(editor, fold, 0), shape)}, fold.residual ? 3 : 1);
  return fold.bare[0];
}

ValueId folded_product(Editor& editor, const Fold& fold, const Product& product) {
  const ValueIds& operands = editor.matched(product.matmul)->inputs;
  const ValueId shift = parameter(editor, fold, 2);
  const bool has_bias = product.bias != kNoValue || shift != kNoValue;
  const ValueIds folded = editor.add(
      make_op(FoldNorm{.centres = fold.norm->op->as<Normalize>()->centres}),
      {editor.current(operands[1]), parameter(editor, fold, 1), shift, editor.current(product.bias)}, has_bias ? 2 : 1);
  const ValueId sums = editor.add("MatMul", {editor.current(operands[0]), folded[0]});
  return has_bias ? editor.add("Add", {sums, folded[1]}) : sums;
}

// In the product's own shape, so that all of it joins the epilogue, and in float32, since each rounding to 16 bits
// costs an epilogue more than its arithmetic. The shift goes into the bias.
ValueId add_residual(Editor& editor, const Fold& fold, const Residual& residual) {
  const auto cast = [&](ValueId id, DType to = DType::f32) {
    return editor.add(make_op(Pointwise{.function = "Cast", .to = to}), {id});
  };
  ValueId sums = editor.current(residual.product.result);
  const Shape shape = editor.shape(sums);
  const DType type = editor.type(sums);
  ValueId bias = parameter(editor, fold, 2);
  if (const Node* add = bias == kNoValue ? nullptr : editor.match(sums, "Add")) {
    const size_t own = editor.depends_only_on_constants(add->inputs[0]) ? 0 : 1;
    sums = add->inputs[1 - own];
    bias = editor.add("Add", {cast(add->inputs[own]), cast(bias)});
  }
  sums = bias == kNoValue ? cast(sums) : editor.add("Add", {cast(sums), cast(bias)});

  Shape by_row = shape;
  by_row.back() = 1;
  ValueId y = cast(editor.reshape(parameter(editor, fold, 0), shape));
  y = editor.add("Sub", {y, editor.reshape(fold.bare[1], by_row)});
  y = editor.add("Mul", {y, editor.reshape(fold.bare[2], by_row)});
  if (const ValueId scale = parameter(editor, fold, 1); scale != kNoValue) y = editor.add("Mul", {y, cast(scale)});
  return editor.reshape(cast(editor.add("Add", {sums, y}), type), editor.shape(residual.add->outputs[0]));
}

}  // namespace

void fold_norms(Graph& graph, const Pass& pass) {
  // A node that is kept in float32 must stay apart from its neighbours.
  if (!pass.folds_norms || !pass.options.keep_fp32.empty()) return;
  std::vector<Fold> folds = Finder(graph).folds(pass);
  if (folds.empty()) return;

  std::map<ValueId, std::function<ValueId(Editor&)>> replacements;
  for (Fold& fold : folds) {
    const ValueId y = fold.products[0].matmul->inputs[0];
    replacements[y] = [&, y](Editor& editor) { return bare_norm(editor, fold, editor.shape(y)); };
    for (const Product& product : fold.products)
      replacements[product.result] = [&](Editor& editor) { return folded_product(editor, fold, product); };
    if (fold.residual)
      replacements[fold.residual->add->outputs[0]] = [&](Editor& editor) {
        return add_residual(editor, fold, *fold.residual);
      };
  }
  Editor::apply(graph, pass, [&](Editor& editor, const Node& node) -> std::optional<ValueId> {
    const auto found = replacements.find(node.outputs[0]);
    return found == replacements.end() ? std::nullopt : std::optional(found->second(editor));
  });
}

}  // namespace ortx
