// Quantised products of one input, such as Q, K and V, become one. Their epilogues are merged step by step, since each
// has scales of its own.
#include <algorithm>

#include "registry/ops/onnx/pointwise.h"
#include "registry/rewrites/passes.h"
#include "registry/rewrites/quantized/codes.h"

namespace ortx {
namespace {

constexpr size_t kMostSiblings = 32;
constexpr int64_t kColumnUnit = 16;  // Slices of codes must start on 16 bytes to be read in vectors.

// A product, and the element-wise nodes that each read only the one before, up to the views of the result.
using Chain = std::vector<const Node*>;

class Finder {
 public:
  explicit Finder(const Graph& graph) : graph_(graph), users_(graph.values.size()) {
    for (const Node& node : graph.nodes)
      for (const ValueId id : node.inputs)
        if (id != kNoValue) users_[id].push_back(&node);
    for (const ValueId id : graph.outputs) users_[id].push_back(nullptr);
  }

  std::optional<Chain> chain_from(const Node& product, const std::vector<Variability>& variability) const {
    if (!product.op->as<QuantizedMatMul>() || variability[product.inputs[0]] != Variability::per_run ||
        variability[product.inputs[1]] != Variability::constant)
      return std::nullopt;
    const Shape& weights = graph_.shape(product.inputs[1]);
    if (weights.size() != 2 || weights[1] % kColumnUnit != 0) return std::nullopt;

    for (Chain chain{&product};;) {
      const ValueId result = chain.back()->outputs[0];
      const std::vector<const Node*>& users = users_[result];
      if (std::ranges::all_of(users, [](const Node* user) { return user && user->op->traits().is_view; })) return chain;
      if (users.size() != 1 || !users[0] || !users[0]->op->as<Pointwise>() || users[0]->inputs[0] != result ||
          graph_.shape(users[0]->outputs[0]) != graph_.shape(result))
        return std::nullopt;
      chain.push_back(users[0]);
    }
  }

  // The same steps, whose other operands are shared, or are constants that go by column.
  bool are_alike(const Chain& a, const Chain& b) const {
    return std::ranges::equal(a, b, [&](const Node* one, const Node* other) {
      if (!one->op->equals(*other->op) || one->inputs.size() != other->inputs.size()) return false;
      const bool is_product = one == a.front();
      if (is_product &&
          (one->inputs[0] != other->inputs[0] || graph_.type(one->inputs[1]) != graph_.type(other->inputs[1])))
        return false;
      for (size_t i = is_product ? 2 : 1; i < one->inputs.size(); ++i) {
        const ValueId x = one->inputs[i];
        const ValueId y = other->inputs[i];
        if (x == y && (x == kNoValue || graph_.tensor(x).size() == 1)) continue;
        const bool is_zero_point =
            is_product ? i == QuantizedProduct::kBZero : is_function(one, i == 1 ? "Quantize" : "Dequantize");
        const auto fits = [&](ValueId id) { return id == kNoValue ? is_zero_point : goes_by_column(id); };
        if (!fits(x) || !fits(y) || (is_product && !is_zero_point) || is_function(one, "Clip")) return false;
      }
      return true;
    });
  }

 private:
  bool goes_by_column(ValueId id) const {
    return graph_.is_constant(id) && (graph_.shape(id).empty() || graph_.tensor(id).size() == graph_.shape(id).back());
  }

  const Graph& graph_;
  std::vector<std::vector<const Node*>> users_;
};

struct Family {
  std::vector<Chain> members;
  ValueId merged = kNoValue;

  static int64_t columns(const Editor& editor, const Chain& chain) { return editor.shape(chain[0]->outputs[0]).back(); }

  // Operand i of the members' nodes at this step, side by side.
  ValueId joined(Editor& editor, size_t step, size_t i) const {
    const auto operand = [&](const Chain& chain) { return editor.current(chain[step]->inputs[i]); };
    const ValueId first = operand(members[0]);
    if (is_single(editor, first) && std::ranges::count(members, first, operand) == std::ssize(members)) return first;
    Doubles values;
    DType type = DType::undefined;
    for (const Chain& chain : members) {
      const ValueId id = operand(chain);
      if (id != kNoValue) type = editor.type(id);
      Doubles part = id == kNoValue ? Doubles{0} : editor.graph().tensor(id).to<double>();
      part.resize(columns(editor, chain), Doubles::value_type{part[0]});
      values.insert(values.end(), part.begin(), part.end());
    }
    return editor.constant(Tensor::of(type, {std::ssize(values)}, values));
  }

  ValueId merge(Editor& editor) const {
    ValueIds weights;
    for (const Chain& chain : members) {
      for (const Node* node : chain) editor.matched(node);
      weights.push_back(editor.current(chain[0]->inputs[QuantizedProduct::kB]));
    }
    ValueId result = editor.current(members[0][0]->inputs[0]);
    for (size_t step = 0; step < members[0].size(); ++step) {
      const Node& model = *members[0][step];
      ValueIds inputs{result};
      if (step == 0) inputs.push_back(editor.add("Concat", weights, {{"axis", 1}}));
      while (inputs.size() < model.inputs.size()) inputs.push_back(joined(editor, step, inputs.size()));
      result = editor.add(model.op, inputs);
    }
    return result;
  }
};

}  // namespace

void merge_quantized_siblings(Graph& graph, const Pass& pass) {
  std::multimap<ValueId, Family> families;               // By their input.
  std::map<ValueId, std::pair<Family*, size_t>> places;  // By each member's result.
  const Finder finder(graph);
  const std::vector<Variability> variability = find_variability(graph).values;
  for (const Node& node : graph.nodes) {
    const std::optional<Chain> chain = finder.chain_from(node, variability);
    if (!chain) continue;
    const auto [first, end] = families.equal_range(node.inputs[0]);
    auto family = std::find_if(first, end, [&](const auto& entry) {
      const std::vector<Chain>& members = entry.second.members;
      return members.size() < kMostSiblings && finder.are_alike(members[0], *chain);
    });
    if (family == end) family = families.emplace(node.inputs[0], Family{});
    places[chain->back()->outputs[0]] = {&family->second, family->second.members.size()};
    family->second.members.push_back(*chain);
  }

  Editor::apply(graph, pass, [&](Editor& editor, const Node& node) -> std::optional<ValueId> {
    const auto found = places.find(node.outputs[0]);
    if (found == places.end() || found->second.first->members.size() < 2) return std::nullopt;
    const auto [family, index] = found->second;
    if (family->merged == kNoValue) family->merged = family->merge(editor);
    int64_t start = 0;
    for (size_t i = 0; i < index; ++i) start += Family::columns(editor, family->members[i]);
    return editor.slice(family->merged, -1, start, start + Family::columns(editor, family->members[index]));
  });
}

}  // namespace ortx
