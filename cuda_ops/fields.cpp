#include "cuda_ops/fields.h"

#include <algorithm>

namespace ortx::cuda {
namespace {

void place(const Argument& field, size_t position, Argument& whole) {
  std::ranges::copy(field.bytes, whole.bytes.data() + position);
  for (Argument::Pointer pointer : field.pointers) {
    pointer.position += position;
    whole.pointers.push_back(pointer);
  }
}

}  // namespace

void FieldValues::set_integer(size_t position, Encoding encoding, int64_t value) {
  integers_.push_back({.position = position, .encoding = encoding, .value = value});
}

void FieldValues::set_other(size_t position, Argument value) {
  others_.push_back({.position = position, .value = std::move(value)});
}

void FieldValues::set_nested(size_t position, const FieldValues& nested) {
  for (const Integer& field : nested.integers_) set_integer(position + field.position, field.encoding, field.value);
  for (const Other& field : nested.others_) set_other(position + field.position, field.value);
}

FieldValues::operator Argument() const {
  Argument whole;
  whole.type = type_;
  whole.alignment = alignment_;
  whole.bytes.resize(size_);

  for (const auto& [position, encoding, value] : integers_) switch (encoding) {
      case Encoding::i32: place(static_cast<int>(value), position, whole); break;
      case Encoding::i64: place(value, position, whole); break;
      case Encoding::divisor: place(divisor(value), position, whole); break;
    }
  for (const auto& [position, value] : others_) place(value, position, whole);
  return whole;
}

}  // namespace ortx::cuda
