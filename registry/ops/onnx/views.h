// Operators that only rename the elements of their first input. An `optional` field is an attribute in old versions;
// when it is empty, the same numbers come from an input.
#pragma once

#include "registry/op.h"

namespace ortx {

struct Transpose {
  static constexpr std::string_view kName = "Transpose";
  Ints perm;  // Empty reverses the axes.

  static Transpose bind(Attributes& attributes, int) { return {attributes.get<Ints>("perm", {})}; }
  Ints order(int64_t rank) const;  // Throws unless it is a permutation of that many axes.
  static Types types(const Types& inputs) { return {type_of(inputs, 0)}; }
  Shapes shapes(const Inputs& inputs) const { return {permute(inputs.shape(0), order(inputs[0].rank()))}; }
  std::optional<Layout> view(const Inputs&, const Layout& source, size_t) const {
    return source.permuted(order(source.rank()));
  }
  bool operator==(const Transpose&) const = default;
};

struct Reshape {
  static constexpr std::string_view kName = "Reshape";
  bool allow_zero = false;  // If not, 0 copies the input's size on that axis.
  std::optional<Ints> shape;

  static Reshape bind(Attributes& attributes, int version);
  static Traits traits() { return {.shape_inputs = {1}}; }
  static Types types(const Types& inputs) { return {type_of(inputs, 0)}; }
  Shapes shapes(const Inputs& inputs) const;
  std::optional<Layout> view(const Inputs& inputs, const Layout& source, size_t) const {
    return source.reshaped(shapes(inputs)[0]);
  }
  bool operator==(const Reshape&) const = default;
};

struct Flatten {
  static constexpr std::string_view kName = "Flatten";
  int64_t axis = 1;

  static Flatten bind(Attributes& attributes, int) { return {attributes.get<int64_t>("axis", 1)}; }
  static Types types(const Types& inputs) { return {type_of(inputs, 0)}; }
  Shapes shapes(const Inputs& inputs) const;
  std::optional<Layout> view(const Inputs& inputs, const Layout& source, size_t) const {
    return source.reshaped(shapes(inputs)[0]);
  }
  bool operator==(const Flatten&) const = default;
};

struct Squeeze {
  static constexpr std::string_view kName = "Squeeze";
  std::optional<Ints> axes;  // With no input either, every axis of size 1 goes.

  static Squeeze bind(Attributes& attributes, int) { return {attributes.find<Ints>("axes")}; }
  static Traits traits() { return {.shape_inputs = {1}}; }
  static Types types(const Types& inputs) { return {type_of(inputs, 0)}; }
  Shapes shapes(const Inputs& inputs) const;
  std::optional<Layout> view(const Inputs& inputs, const Layout& source, size_t) const {
    return source.reshaped(shapes(inputs)[0]);
  }
  bool operator==(const Squeeze&) const = default;
};

struct Unsqueeze {
  static constexpr std::string_view kName = "Unsqueeze";
  std::optional<Ints> axes;

  static Unsqueeze bind(Attributes& attributes, int) { return {attributes.find<Ints>("axes")}; }
  static Traits traits() { return {.shape_inputs = {1}}; }
  static Types types(const Types& inputs) { return {type_of(inputs, 0)}; }
  Shapes shapes(const Inputs& inputs) const;
  std::optional<Layout> view(const Inputs& inputs, const Layout& source, size_t) const {
    return source.reshaped(shapes(inputs)[0]);
  }
  bool operator==(const Unsqueeze&) const = default;
};

struct Expand {
  static constexpr std::string_view kName = "Expand";

  static Expand bind(Attributes&, int) { return {}; }
  static Traits traits() { return {.shape_inputs = {1}}; }
  static Types types(const Types& inputs) { return {type_of(inputs, 0)}; }
  static Shapes shapes(const Inputs& inputs);
  static std::optional<Layout> view(const Inputs& inputs, const Layout& source, size_t) {
    return source.broadcast(shapes(inputs)[0]);
  }
  bool operator==(const Expand&) const = default;
};

struct Slice {
  static constexpr std::string_view kName = "Slice";
  std::optional<Ints> starts;
  std::optional<Ints> ends;
  std::optional<Ints> axes;

  static Slice bind(Attributes& attributes, int) {
    return {attributes.find<Ints>("starts"), attributes.find<Ints>("ends"), attributes.find<Ints>("axes")};
  }
  static Traits traits() { return {.shape_inputs = {1, 2, 3, 4}}; }
  static Types types(const Types& inputs) { return {type_of(inputs, 0)}; }
  Layout sliced(const Inputs& inputs, Layout source) const;
  Shapes shapes(const Inputs& inputs) const { return {sliced(inputs, Layout::dense(inputs.shape(0))).shape}; }
  std::optional<Layout> view(const Inputs& inputs, const Layout& source, size_t) const {
    return sliced(inputs, source);
  }
  bool operator==(const Slice&) const = default;
};

struct Split {
  static constexpr std::string_view kName = "Split";
  int64_t axis = 0;
  int64_t count = 1;
  bool may_be_uneven = false;  // Equal parts leave a smaller last one from version 18 on; before, that is an error.
  std::optional<Ints> split;

  static Split bind(Attributes& attributes, int version);
  static Traits traits() { return {.shape_inputs = {1}}; }
  Types types(const Types& inputs) const { return Types(count, type_of(inputs, 0)); }
  Shape sizes(const Inputs& inputs) const;
  Shapes shapes(const Inputs& inputs) const;
  std::optional<Layout> view(const Inputs& inputs, const Layout& source, size_t output) const {
    return views(inputs, source)[output];
  }
  std::vector<std::optional<Layout>> views(const Inputs& inputs, const Layout& source) const;
  bool operator==(const Split&) const = default;
};

// A view of a tensor. `run` passes on sequences and optionals.
struct Identity {
  static constexpr std::string_view kName = "Identity";

  static Identity bind(Attributes&, int) { return {}; }
  static Types types(const Types& inputs) { return {type_of(inputs, 0)}; }
  static Shapes shapes(const Inputs& inputs) { return {inputs.shape(0)}; }
  static std::optional<Layout> view(const Inputs&, const Layout& source, size_t) { return source; }
  static Values run(const Values& inputs, Runner&) { return inputs; }
  bool operator==(const Identity&) const = default;
};

// The numbers in an attribute, if there is one, or else in input `i`, which must be a scalar or a vector.
Ints int_list(const Inputs& inputs, size_t i, const std::optional<Ints>& attribute = std::nullopt);

Shape size_list(const Inputs& inputs, size_t i, const std::optional<Ints>& attribute = std::nullopt);  // Not pinned.

}  // namespace ortx
