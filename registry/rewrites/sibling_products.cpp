#include <algorithm>

#include "registry/ops/onnx/matmul.h"
#include "registry/ops/onnx/pointwise.h"
#include "registry/ops/onnx/rotary.h"
#include "registry/rewrites/passes.h"

namespace ortx {
namespace {

// A product of this many is wide enough, and each of its launches names them all.
constexpr size_t kMostSiblings = 32;

// (x weights + bias) * factor, in the values of the original graph.
struct Projection {
  ValueId weights = kNoValue;
  ValueId bias = kNoValue;
  double factor = 1;
  ValueId result = kNoValue;
  std::vector<const Node*> nodes;
};

class Finder {
 public:
  explicit Finder(const Graph& graph)
      : graph_(graph), users_(graph.values.size()), variability_(find_variability(graph).values) {
    for (const Node& node : graph.nodes)
      for (const ValueId id : node.inputs)
        if (id != kNoValue) users_[id].push_back(&node);
    for (const ValueId id : graph.outputs) users_[id].push_back(nullptr);
  }

  // Only a product with nothing more to fuse behind it gains from being merged.
  std::optional<Projection> projection(const Node& node) const {
    if (!node.op->as<MatMul>() || variability_[node.inputs[0]] != Variability::per_run || !is_constant(node.inputs[1]))
      return std::nullopt;
    const Shape& weights = graph_.shape(node.inputs[1]);
    // Slices must start on 16 bytes to be read in vectors.
    if (weights.size() != 2 || weights[1] % 8 != 0 || !is_float(graph_.type(node.outputs[0]).element))
      return std::nullopt;
    Projection found{.weights = node.inputs[1], .result = node.outputs[0], .nodes = {&node}};
    if (const ValueId bias = constant_operand(found.result, "Add");
        bias != kNoValue && graph_.shape(bias) == Shape{weights[1]}) {
      found.bias = bias;
      advance(found);
    }
    if (const ValueId factor = constant_operand(found.result, "Mul");
        graph_.is_constant(factor) && graph_.shape(factor).empty()) {
      found.factor = graph_.tensor(factor).item<double>();
      advance(found);
    }
    const auto only_looks = [](const Node* user) {
      return user && (user->op->traits().is_view || user->op->as<RotaryEmbedding>());
    };
    return std::ranges::all_of(users_[found.result], only_looks) ? std::optional(found) : std::nullopt;
  }

 private:
  bool is_constant(ValueId id) const { return variability_[id] == Variability::constant; }

  // The other operand of the value's only user, if that is `function` and the operand is a constant.
  ValueId constant_operand(ValueId id, std::string_view function) const {
    const Node* user = users_[id].size() == 1 ? users_[id][0] : nullptr;
    const Pointwise* op = user ? user->op->as<Pointwise>() : nullptr;
    if (!op || op->function != function) return kNoValue;
    const ValueId other = user->inputs[user->inputs[0] == id ? 1 : 0];
    return is_constant(other) ? other : kNoValue;
  }

  void advance(Projection& projection) const {
    projection.nodes.push_back(users_[projection.result][0]);
    projection.result = projection.nodes.back()->outputs[0];
  }

  const Graph& graph_;
  std::vector<std::vector<const Node*>> users_;
  std::vector<Variability> variability_;
};

ValueId multiply_all(Editor& editor, ValueId x, const std::vector<Projection>& siblings) {
  const DType type = editor.type(x);
  ValueIds weights;
  ValueIds biases;
  Doubles factors;
  for (const Projection& part : siblings) {
    for (const Node* node : part.nodes) editor.matched(node);
    const int64_t columns = editor.shape(part.weights)[1];
    weights.push_back(editor.current(part.weights));
    biases.push_back(part.bias == kNoValue ? editor.constant(Tensor(type, {columns})) : editor.current(part.bias));
    factors.insert(factors.end(), columns, part.factor);
  }
  ValueId result = editor.add("MatMul", {x, editor.add("Concat", weights, {{"axis", 1}})});
  if (std::ranges::any_of(siblings, [](const Projection& part) { return part.bias != kNoValue; }))
    result = editor.add("Add", {result, editor.add("Concat", biases, {{"axis", 0}})});
  if (std::ranges::any_of(factors, [](double factor) { return factor != 1; }))
    result = editor.add("Mul", {result, editor.constant(Tensor::of(type, {std::ssize(factors)}, factors))});
  return result;
}

}  // namespace

void merge_sibling_products(Graph& graph, const Pass& pass) {
  struct Family {
    ValueId input;
    std::vector<Projection> members;
    Size columns = 0;
    ValueId merged = kNoValue;
  };
  std::deque<Family> families;
  std::map<ValueId, Family*> latest_of_input;
  std::map<ValueId, std::pair<Family*, Size>> places;  // By each projection's result: where its columns start.

  const Finder finder(graph);
  for (const Node& node : graph.nodes) {
    const std::optional<Projection> projection = finder.projection(node);
    if (!projection) continue;
    Family*& family = latest_of_input[node.inputs[0]];
    if (!family || family->members.size() == kMostSiblings) family = &families.emplace_back(node.inputs[0]);
    places[projection->result] = {family, family->columns};
    family->columns += graph.shape(projection->weights)[1];
    family->members.push_back(*projection);
  }

  Editor::apply(graph, pass, [&](Editor& editor, const Node& node) -> std::optional<ValueId> {
    const auto found = places.find(node.outputs[0]);
    if (found == places.end()) return std::nullopt;
    const auto [family, first_column] = found->second;
    if (family->members.size() < 2) return std::nullopt;
    if (family->merged == kNoValue)
      family->merged = multiply_all(editor, editor.current(family->input), family->members);
    return editor.slice(family->merged, -1, first_column, first_column + editor.shape(node.outputs[0]).back());
  });
}

}  // namespace ortx
