// Sequences and optionals. Their tensors stay wherever they are.
#include "registry/ops/helpers/leading_axis.h"
#include "registry/ops/onnx/movement.h"
#include "registry/ops/onnx/views.h"

namespace ortx {
namespace {

Type sequence_of(DType element) { return {element, true}; }

bool is_given(const Values& inputs, size_t i) { return i < inputs.size() && !inputs[i].is_none(); }

// The position that input `i` names among `count` of them, or else the last.
int64_t position_in(const Values& inputs, size_t i, int64_t count, Runner& runner) {
  const int64_t length = std::ssize(inputs[0].sequence());
  const int64_t position = is_given(inputs, i) ? runner.to_host(inputs[i].tensor()).item<int64_t>() : count - 1;
  if (position < -length || position >= count)
    throw ModelError("position {} is out of range for a sequence of {} tensors", position, length);
  return position < 0 ? position + length : position;
}

// An operator without attributes.
struct Container {
  std::string_view name;
  Type (*type)(const Types& inputs);
  Value (*value)(const Values& inputs, Runner& runner);

  static Container bind(std::string_view name, Attributes&, int);
  Types types(const Types& inputs) const { return {type(inputs)}; }
  Values run(const Values& inputs, Runner& runner) const { return {value(inputs, runner)}; }
};

Type tensor_type(const Types& inputs) { return type_of(inputs, 0).element; }
Type sequence_type(const Types& inputs) { return sequence_of(type_of(inputs, 0).element); }
Type held_type(const Types& inputs) { return {type_of(inputs, 0).element, inputs[0].sequence}; }
Type count_type(const Types&) { return DType::i64; }
Type flag_type(const Types&) { return DType::boolean; }

Type inserted_type(const Types& inputs) {
  if (type_of(inputs, 1).element != type_of(inputs, 0).element)
    throw ModelError("cannot insert {} into a {}", inputs[1], inputs[0]);
  return sequence_type(inputs);
}

Value construct(const Values& inputs, Runner&) {
  Tensors tensors;
  for (const Value& input : inputs) tensors.push_back(input.tensor());
  return Value::sequence_of(std::move(tensors));
}

Value element_at(const Values& inputs, Runner& runner) {
  return inputs[0].sequence()[position_in(inputs, 1, std::ssize(inputs[0].sequence()), runner)];
}

Value insert(const Values& inputs, Runner& runner) {
  const std::span<const Tensor> old = inputs[0].sequence();
  const int64_t position = position_in(inputs, 2, std::ssize(old) + 1, runner);
  if (position == std::ssize(old)) return inputs[0].appended(inputs[1].tensor());
  Tensors tensors(old.begin(), old.end());
  tensors.insert(tensors.begin() + position, inputs[1].tensor());
  return Value::sequence_of(std::move(tensors));
}

Value erase(const Values& inputs, Runner& runner) {
  Tensors tensors(inputs[0].sequence().begin(), inputs[0].sequence().end());
  tensors.erase(tensors.begin() + position_in(inputs, 1, std::ssize(tensors), runner));
  return Value::sequence_of(std::move(tensors));
}

Value length(const Values& inputs, Runner&) {
  return Tensor::of(DType::i64, {}, Ints{std::ssize(inputs[0].sequence())});
}

Value has_element(const Values& inputs, Runner&) { return Tensor::scalar(DType::boolean, is_given(inputs, 0) ? 1 : 0); }

Value held_element(const Values& inputs, Runner&) {
  if (!is_given(inputs, 0)) throw ModelError("the optional is empty");
  return inputs[0];
}

Container Container::bind(std::string_view name, Attributes&, int) {
  for (const Container& op : std::initializer_list<Container>{{"SequenceConstruct", sequence_type, construct},
                                                              {"SequenceAt", tensor_type, element_at},
                                                              {"SequenceInsert", inserted_type, insert},
                                                              {"SequenceErase", sequence_type, erase},
                                                              {"SequenceLength", count_type, length},
                                                              {"OptionalHasElement", flag_type, has_element},
                                                              {"OptionalGetElement", held_type, held_element}})
    if (op.name == name) return op;
  internal_error("not a container operator");
}

struct SequenceEmpty {
  static constexpr std::string_view kName = "SequenceEmpty";
  DType element;

  static SequenceEmpty bind(Attributes& attributes, int) {
    return {dtype_from_onnx(attributes.get<int64_t>("dtype", 1))};
  }
  Types types(const Types&) const { return {sequence_of(element)}; }
  static Values run(const Values&, Runner&) { return {Value::sequence_of({})}; }
};

struct Optional {
  static constexpr std::string_view kName = "Optional";
  Type declared;

  static Optional bind(Attributes& attributes, int) { return {attributes.get<Type>("type", {})}; }
  Types types(const Types& inputs) const {
    const Type held = inputs.empty() || inputs[0] == Type{} ? declared : inputs[0];
    if (held.element == DType::undefined) throw ModelError("an empty optional needs the attribute \"type\"");
    return {Type(held.element, held.sequence, true)};
  }
  static Values run(const Values& inputs, Runner&) { return {inputs.empty() ? Value{} : inputs[0]}; }
};

struct SplitToSequence {
  static constexpr std::string_view kName = "SplitToSequence";
  AxisMover mover;
  bool keeps_axis;

  static SplitToSequence bind(Attributes& attributes, int) {
    return {AxisMover(attributes.get<int64_t>("axis", 0)), attributes.flag("keepdims", true)};
  }
  static Types types(const Types& inputs) { return {sequence_type(inputs)}; }

  static Ints part_sizes(const Tensor& whole, const Tensor& split) {
    if (split.rank() > 0 && split.size() > 0) return Split{.count = split.size()}.sizes(Tensors{whole, split});
    const int64_t length = whole.shape()[0];
    if (split.size() == 0 && length == 0) return {};
    const auto part = split.item<int64_t>();
    if (part < 1) throw ModelError("split must be positive, but is {}", part);
    Ints sizes(length / part, part);
    if (length % part != 0) sizes.push_back(length % part);
    return sizes;
  }

  Values run(const Values& inputs, Runner& runner) const {
    const Tensor whole = mover.to_front(inputs[0].tensor(), runner);
    const bool has_split = is_given(inputs, 1);
    Shape thin = inputs[0].tensor().shape();
    const int64_t axis = normalize_axis(mover.axis(), whole.rank());
    thin[axis] = 1;
    if (!keeps_axis && !has_split) thin.erase(thin.begin() + axis);

    Tensors parts;
    int64_t first = 0;
    for (const int64_t size :
         part_sizes(whole, has_split ? runner.to_host(inputs[1].tensor()) : Tensor::scalar(DType::i64, 1))) {
      const Tensor rows = take_rows(whole, first, size, runner);
      parts.push_back(size == 1 ? rows.reshaped(thin) : mover.from_front(rows, runner));
      first += size;
    }
    return {Value::sequence_of(std::move(parts))};
  }
};

struct ConcatFromSequence {
  static constexpr std::string_view kName = "ConcatFromSequence";
  bool adds_axis;
  AxisMover mover;
  OpPtr concat;

  static ConcatFromSequence bind(Attributes& attributes, int) {
    const auto axis = attributes.require<int64_t>("axis");
    return {attributes.flag("new_axis"), AxisMover(axis), make_op(Concat{axis})};
  }
  static Types types(const Types& inputs) { return {tensor_type(inputs)}; }
  Values run(const Values& inputs, Runner& runner) const {
    const Tensors parts(inputs[0].sequence().begin(), inputs[0].sequence().end());
    if (parts.empty()) throw ModelError("the sequence is empty, so the result has no shape");
    return {adds_axis ? mover.from_front(runner.stack(parts), runner) : runner.apply(concat, parts, 1)[0]};
  }
};

}  // namespace

ORTX_OP(Container, "SequenceConstruct", {11});
ORTX_OP(Container, "SequenceAt", {11});
ORTX_OP(Container, "SequenceInsert", {11});
ORTX_OP(Container, "SequenceErase", {11});
ORTX_OP(Container, "SequenceLength", {11});
ORTX_OP(Container, "OptionalHasElement", {15, 18, 28});
ORTX_OP(Container, "OptionalGetElement", {15, 18, 28});
ORTX_OP(SequenceEmpty, "SequenceEmpty", {11});
ORTX_OP(Optional, "Optional", {15, 28});
ORTX_OP(SplitToSequence, "SplitToSequence", {11, 24});
ORTX_OP(ConcatFromSequence, "ConcatFromSequence", {11});

}  // namespace ortx
