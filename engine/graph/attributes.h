#pragma once

#include <optional>
#include <variant>

#include "engine/values/value.h"

namespace ortx {

using Doubles = std::vector<double>;
using Strings = std::vector<std::string>;

// Stands for a graph attribute; the graph itself becomes one of the node's subgraphs.
struct GraphAttribute {
  size_t input_count = 0;
  size_t output_count = 0;
};

struct Attribute {
  std::string name;
  std::variant<int64_t, double, std::string, Tensor, Ints, Doubles, Strings, Type, GraphAttribute> value;
};

// What an operator is bound from: a node's attributes, and how many inputs and outputs it lists.
// T is one of Attribute's alternatives; an attribute of another kind is an error.
class Attributes {
 public:
  Attributes(std::vector<Attribute> attributes, size_t input_count, size_t output_count);

  template <class T>
  std::optional<T> find(std::string_view name);
  template <class T>
  T require(std::string_view name) {
    std::optional<T> value = find<T>(name);
    if (!value) throw_missing(name);
    return *std::move(value);
  }
  template <class T>
  T get(std::string_view name, std::type_identity_t<T> fallback) {
    return find<T>(name).value_or(std::move(fallback));
  }
  bool flag(std::string_view name, bool fallback = false) { return get<int64_t>(name, fallback ? 1 : 0) != 0; }
  // A string attribute as the enumerator at its position in `spellings`. The first is the default.
  template <class Enum>
  Enum choice(std::string_view name, std::initializer_list<std::string_view> spellings) {
    return static_cast<Enum>(choice_index(name, spellings));
  }
  void ignore(std::string_view name);  // For an attribute that cannot change a result.

  size_t input_count() const { return input_count_; }
  size_t output_count() const { return output_count_; }
  void check_all_read() const;

 private:
  [[noreturn]] static void throw_missing(std::string_view name);
  const Attribute* take(std::string_view name);
  size_t choice_index(std::string_view name, std::initializer_list<std::string_view> spellings);

  std::vector<Attribute> attributes_;
  std::vector<bool> read_;
  size_t input_count_;
  size_t output_count_;
};

}  // namespace ortx
