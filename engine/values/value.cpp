#include "engine/values/value.h"

#include "engine/support/error.h"

namespace ortx {

std::string format_as(const Type& type) {
  std::string text(info(type.element).name);
  if (type.sequence) text = fmt::format("sequence of {}", text);
  return type.optional ? fmt::format("optional {}", text) : text;
}

Value Value::sequence_of(Tensors tensors) {
  Value value;
  value.content_ = std::make_shared<const Tensors>(std::move(tensors));
  return value;
}

const Tensor& Value::tensor() const {
  if (!is_tensor()) throw ModelError("expected a tensor, but found {}", is_none() ? "nothing" : "a sequence");
  return std::get<1>(content_);
}

const Tensors& Value::sequence() const {
  if (!is_sequence()) throw ModelError("expected a sequence, but found {}", is_none() ? "nothing" : "a tensor");
  return *std::get<2>(content_);
}

}  // namespace ortx
