// PyTorch writes a group norm as an instance norm of the image reshaped to [batch, groups, rest]. Over a channels-last
// image, that reshape and the one back would each be a copy.
#include "registry/ops/onnx/norm.h"
#include "registry/ops/onnx/views.h"
#include "registry/rewrites/passes.h"

namespace ortx {

// It meets the instance norm decomposed, as (x - centre) * factor + shift, and with casts if x has 16 bits.
std::optional<ValueId> recognize_group_norm(Editor& editor, const Node& node) {
  if (!node.op->as<Reshape>()) return std::nullopt;
  const Node* narrowing = editor.match(node.inputs[0], "Cast");
  const Node* shifted = editor.match((narrowing ? *narrowing : node).inputs[0], "Add");
  const Node* coefficients = shifted ? editor.match<GroupCoefficients>(shifted->inputs[1]) : nullptr;
  const Node* scaled = coefficients ? editor.match(shifted->inputs[0], "Mul") : nullptr;
  const Node* centred = scaled ? editor.match(scaled->inputs[0], "Sub") : nullptr;
  if (!centred) return std::nullopt;

  const GroupNormalize& norm = coefficients->op->as<GroupCoefficients>()->norm;
  const Shape grouped = editor.shape(coefficients->inputs[0]);
  const Shape image = editor.shape(node.outputs[0]);
  if (norm.groups != 0 || image.size() < 3 || !always_equal(image[0], grouped[0]) || !image[1].is_fixed() ||
      !grouped[1].is_fixed() || image[1] % grouped[1] != 0)
    return std::nullopt;

  const ValueId x = editor.reshape(coefficients->inputs[0], image);
  const GroupNormalize whole{.groups = grouped[1], .epsilon = norm.epsilon, .parameters_per_group = true};
  const ValueIds parts =
      editor.add(make_op(GroupCoefficients{whole}), {x, coefficients->inputs[1], coefficients->inputs[2]}, 3);
  const auto cast = [&](ValueId id, DType type) {
    return editor.add("Cast", {id}, {{"to", static_cast<int64_t>(type)}});
  };
  ValueId y = editor.add("Sub", {cast(x, editor.type(parts[0])), parts[0]});
  y = editor.add("Add", {editor.add("Mul", {y, parts[1]}), parts[2]});
  return cast(y, editor.type(node.outputs[0]));
}

}  // namespace ortx
