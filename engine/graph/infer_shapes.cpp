#include "engine/graph/infer_shapes.h"

#include "engine/sizes/trace.h"

namespace ortx {
namespace {

// The operands with none of their traced sizes, which are listed apart.
class Pattern {
 public:
  Pattern(const Inputs& inputs, Shape& sizes) {
    for (const Tensor& input : inputs.all()) {
      if (input.is_traced()) {
        operands_.push_back({Tensor::placeholder(input.type(), input.shape()), Part::elements});
        std::ranges::copy(input.sizes(), std::back_inserter(sizes));
      } else if (input.size().is_traced() || !input.shape().is_fixed()) {
        operands_.push_back({Tensor::placeholder(input.type(), Shape(input.rank(), 1)), Part::shape});
        std::ranges::copy(input.shape(), std::back_inserter(sizes));
      } else {
        operands_.push_back(
            {input.on_host() || input.rank() == 0 ? input : Tensor::placeholder(input.type(), input.shape()),
             Part::nothing});
      }
    }
  }

  Inputs with(const Ints& sizes) const {
    Tensors inputs;
    auto next = sizes.begin();
    const auto take = [&](int64_t count) { return next += count, Shape(next - count, next); };
    for (const auto& [like, part] : operands_)
      inputs.push_back(part == Part::shape      ? Tensor::placeholder(like.type(), take(like.rank()))
                       : part == Part::elements ? Tensor::traced(like.type(), like.shape(), take(like.size()))
                                                : like);
    return inputs;
  }

 private:
  enum class Part : uint8_t { nothing, shape, elements };
  std::vector<std::pair<Tensor, Part>> operands_;
};

}  // namespace

Shapes infer_shapes(const OpPtr& op, const Inputs& inputs) {
  if (!Trace::is_active()) return op->shapes(inputs);
  Trace& trace = Trace::current();
  Shapes shapes;
  if (trace.without_pinning([&] { shapes = op->shapes(inputs); })) return shapes;

  Shape arguments;
  const Pattern pattern(inputs, arguments);
  // Each shape comes as its rank and then its sizes.
  const std::vector<Size> results = trace.call(arguments, [op, pattern](const Ints& sizes) {
    Ints listed;
    for (const Shape& shape : op->shapes(pattern.with(sizes))) {
      listed.push_back(rank_of(shape));
      listed.insert(listed.end(), shape.begin(), shape.end());
    }
    return listed;
  });
  for (auto next = results.begin(); next != results.end();) {
    const int64_t rank = *next++;
    shapes.emplace_back(next, next + rank);
    next += rank;
  }

  // Most such rules keep the batch and the channels. Comparing sizes that are equal makes them one.
  const Shape& first = inputs.has(0) ? inputs.shape(0) : Shape{};
  for (const Shape& shape : shapes)
    for (size_t axis = 0; axis < std::min(shape.size(), first.size()); ++axis)
      if (shape[axis].peek() == first[axis].peek()) std::ignore = shape[axis] == first[axis];
  return shapes;
}

}  // namespace ortx
