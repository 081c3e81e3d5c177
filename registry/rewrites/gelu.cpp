// GELU written out in arithmetic, with erf or with tanh, to one node.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "engine/check/tolerance.h"
#include "registry/ops/onnx/pointwise.h"
#include "registry/rewrites/passes.h"

namespace ortx {
namespace {

using Cubic = std::array<double, 4>;  // Coefficients, from the constant up.

constexpr double kSqrtTwoOverPi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr Cubic kErfArgument{0, 1 / std::numbers::sqrt2, 0, 0};
constexpr Cubic kTanhArgument{0, kSqrtTwoOverPi, 0, 0.044715 * kSqrtTwoOverPi};
constexpr int kDeepest = 6;

std::optional<Cubic> product(const Cubic& a, const Cubic& b) {
  Cubic result{};
  for (size_t i = 0; i < a.size(); ++i)
    for (size_t j = 0; j < b.size(); ++j)
      if (i + j < result.size())
        result[i + j] += a[i] * b[j];
      else if (a[i] * b[j] != 0)
        return std::nullopt;
  return result;
}

// Looks at 1 + erf(...) or 1 + tanh(...) of x. Exporters group the terms in many ways, so it works out the polynomial.
class Gate {
 public:
  Gate(const Editor& editor, ValueId x) : editor_(editor), x_(x) {}

  // The attribute `approximate` of the Gelu that `id` is the gate of.
  std::optional<std::string> approximation(ValueId id) {
    const Node* sum = visit(id, "Add");
    if (!sum) return std::nullopt;
    const size_t side = editor_.scalar(sum->inputs[0]) ? 0 : 1;
    if (editor_.scalar(sum->inputs[side]) != 1.0) return std::nullopt;
    if (const Node* erf = visit(sum->inputs[1 - side], "Erf"); erf && is_cubic(erf->inputs[0], kErfArgument))
      return "none";
    if (const Node* tanh = visit(sum->inputs[1 - side], "Tanh"); tanh && is_cubic(tanh->inputs[0], kTanhArgument))
      return "tanh";
    return std::nullopt;
  }

  std::vector<const Node*> nodes;

 private:
  const Node* visit(ValueId id, std::string_view function) {
    const Node* node = editor_.producer(id);
    return is_function(node, function) ? nodes.emplace_back(node) : nullptr;
  }

  // A coefficient may come from two constants, each rounded to the type of x.
  bool is_cubic(ValueId id, const Cubic& wanted) {
    const double slack = 2 * unit_roundoff(editor_.type(x_));
    const std::optional<Cubic> found = cubic(id, kDeepest);
    return found &&
           std::ranges::equal(*found, wanted, [&](double a, double b) { return std::abs(a - b) <= slack * b; });
  }

  std::optional<Cubic> cubic(ValueId id, int depth) {
    if (id == x_) return Cubic{0, 1, 0, 0};
    if (const std::optional<double> constant = editor_.scalar(id)) return Cubic{*constant, 0, 0, 0};
    const Node* node = nullptr;
    for (const std::string_view function : {"Add", "Mul", "Div", "Pow"})
      if (!node && depth > 0) node = visit(id, function);
    const std::optional<Cubic> a = node ? cubic(node->inputs[0], depth - 1) : std::nullopt;
    std::optional<Cubic> b = a ? cubic(node->inputs[1], depth - 1) : std::nullopt;
    if (!a || !b) return std::nullopt;

    const std::string_view function = node->op->name();
    const std::optional<double> constant = editor_.scalar(node->inputs[1]);
    if (function == "Mul") return product(*a, *b);
    if (function == "Div") return constant ? product(*a, {1 / *constant, 0, 0, 0}) : std::nullopt;
    if (function == "Pow") {
      const std::optional<Cubic> square = product(*a, *a);
      return constant == 2.0 ? square : constant == 3.0 && square ? product(*square, *a) : std::nullopt;
    }
    std::ranges::transform(*a, *b, b->begin(), std::plus{});
    return b;
  }

  const Editor& editor_;
  ValueId x_;
};

}  // namespace

// It is the product of 0.5, x and the gate, in any order.
std::optional<ValueId> recognize_gelu(Editor& editor, const Node& node) {
  if (!is_function(&node, "Mul")) return std::nullopt;
  for (const size_t side : {0, 1}) {
    const Node* inner = editor.producer(node.inputs[side]);
    if (!is_function(inner, "Mul")) continue;
    ValueIds factors{inner->inputs[0], inner->inputs[1], node.inputs[1 - side]};
    if (std::erase_if(factors, [&](ValueId id) { return editor.scalar(id) == 0.5; }) != 1) continue;
    for (const size_t which : {0, 1}) {
      const ValueId x = factors[which];
      Gate gate(editor, x);
      const std::optional<std::string> approximation = gate.approximation(factors[1 - which]);
      // A constant of one element may still add axes.
      if (!approximation || editor.shape(x).size() != editor.shape(node.outputs[0]).size()) continue;
      editor.matched(inner);
      for (const Node* part : gate.nodes) editor.matched(part);
      return editor.add("Gelu", {x}, {{"approximate", *approximation}});
    }
  }
  return std::nullopt;
}

}  // namespace ortx
