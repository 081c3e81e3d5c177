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
  const size_t length = tensors.size();
  value.content_ = Sequence{std::make_shared<Tensors>(std::move(tensors)), length, false};
  return value;
}

const Tensor& Value::tensor() const {
  if (!is_tensor()) throw ModelError("expected a tensor, but found {}", is_none() ? "nothing" : "a sequence");
  return std::get<1>(content_);
}

std::span<const Tensor> Value::sequence() const {
  if (!is_sequence()) throw ModelError("expected a sequence, but found {}", is_none() ? "nothing" : "a tensor");
  const auto& held = std::get<Sequence>(content_);
  return std::span(*held.storage).first(held.length);
}

Value Value::appended(Tensor tensor) const {
  const std::span<const Tensor> tensors = sequence();
  Value result = *this;
  auto& held = std::get<Sequence>(result.content_);
  if (!held.grows || held.storage->size() != held.length)
    held.storage = std::make_shared<Tensors>(tensors.begin(), tensors.end());
  held.storage->push_back(std::move(tensor));
  held.grows = true;
  ++held.length;
  return result;
}

}  // namespace ortx
