// What flows along a graph's edges: a tensor, a sequence of tensors, or an optional of either.
#pragma once

#include <variant>

#include "engine/values/tensor.h"

namespace ortx {

struct Type {
  DType element = DType::undefined;  // Undefined for an omitted input, and downstream of an unknown operator.
  bool sequence = false;
  bool optional = false;

  Type(DType element = DType::undefined, bool sequence = false, bool optional = false)
      : element(element), sequence(sequence), optional(optional) {}

  bool is_tensor() const { return !sequence && !optional; }
  bool operator==(const Type&) const = default;
};
using Types = std::vector<Type>;

std::string format_as(const Type& type);

// An optional that holds something is that thing; an empty one, like an omitted input, is `none`.
class Value {
 public:
  Value() = default;
  Value(Tensor tensor) : content_(std::move(tensor)) {}
  static Value sequence_of(Tensors tensors);

  bool is_none() const { return content_.index() == 0; }
  bool is_tensor() const { return content_.index() == 1; }
  bool is_sequence() const { return content_.index() == 2; }
  const Tensor& tensor() const;  // Both throw if the value is something else.
  std::span<const Tensor> sequence() const;
  // The sequence with one more tensor at its end. Growing one in a loop takes linear time, since the two share their
  // storage; that also ends the life of spans of either.
  Value appended(Tensor tensor) const;

 private:
  struct Sequence {
    std::shared_ptr<Tensors> storage;
    size_t length;
    bool grows;  // Only storage that `appended` made. A caller's may be shared between threads.
  };
  std::variant<std::monostate, Tensor, Sequence> content_;
};
using Values = std::vector<Value>;

}  // namespace ortx
