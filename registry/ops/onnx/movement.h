// Operators that move elements to places that follow from shapes and attributes.
#pragma once

#include "registry/op.h"

namespace ortx {

struct Concat {
  static constexpr std::string_view kName = "Concat";
  int64_t axis = 0;

  static Concat bind(Attributes& attributes, int version) {
    return {version < 4 ? attributes.get<int64_t>("axis", 1) : attributes.require<int64_t>("axis")};
  }
  static Types types(const Types& inputs) { return {type_of(inputs, 0)}; }
  Shapes shapes(const Inputs& inputs) const;
  std::optional<Shape> trace(const Inputs& inputs) const;
  void reference(const Inputs& inputs, Outputs& outputs) const;
  bool operator==(const Concat&) const = default;
};

struct Pad {
  static constexpr std::string_view kName = "Pad";
  enum class Mode : uint8_t { constant, reflect, edge, wrap };
  // Negative pads crop first. What is left of an axis is then extended on both sides.
  struct Axis {
    Size first_kept;
    Size kept;
    Size before;
    Size size;
  };

  Mode mode = Mode::constant;
  std::optional<Ints> fixed_pads;  // Attributes before version 11, and inputs since.
  double fixed_value = 0;

  static Pad bind(Attributes& attributes, int version);
  static Traits traits() { return {.shape_inputs = {1, 3}}; }
  static Types types(const Types& inputs) { return {type_of(inputs, 0)}; }
  Shape pads(const Inputs& inputs) const;    // Before each of the input's axes, then after each.
  Tensor value(const Inputs& inputs) const;  // One element; a placeholder if it is not known.
  std::vector<Axis> axes(const Inputs& inputs) const;
  Shapes shapes(const Inputs& inputs) const;
  void reference(const Inputs& inputs, Outputs& outputs) const;
  bool operator==(const Pad&) const = default;
  Doubles float_attributes() const { return {fixed_value}; }
};

enum class BlockOrder : uint8_t { dcr, crd };  // The many channels as [block, block, C], or as [C, block, block].

struct SpaceToDepth {
  static constexpr std::string_view kName = "SpaceToDepth";
  int64_t block = 1;
  BlockOrder mode = BlockOrder::dcr;

  static SpaceToDepth bind(Attributes& attributes, int version);
  static Types types(const Types& inputs) { return {type_of(inputs, 0)}; }
  Shapes shapes(const Inputs& inputs) const;
  void reference(const Inputs& inputs, Outputs& outputs) const;
  bool operator==(const SpaceToDepth&) const = default;
};

struct DepthToSpace {
  static constexpr std::string_view kName = "DepthToSpace";
  using Mode = BlockOrder;
  int64_t block = 1;
  Mode mode = Mode::dcr;

  static DepthToSpace bind(Attributes& attributes, int version);
  static Types types(const Types& inputs) { return {type_of(inputs, 0)}; }
  Shapes shapes(const Inputs& inputs) const;
  void reference(const Inputs& inputs, Outputs& outputs) const;
  bool operator==(const DepthToSpace&) const = default;
};

struct Trilu {
  static constexpr std::string_view kName = "Trilu";
  bool upper = true;

  static Trilu bind(Attributes& attributes, int) { return {attributes.flag("upper", true)}; }
  static Types types(const Types& inputs) { return {type_of(inputs, 0)}; }
  static Shapes shapes(const Inputs& inputs);
  void reference(const Inputs& inputs, Outputs& outputs) const;
  bool operator==(const Trilu&) const = default;
};

struct ReverseSequence {
  static constexpr std::string_view kName = "ReverseSequence";
  int64_t time_axis = 0;  // 0 or 1, and the batch axis is the other.

  static ReverseSequence bind(Attributes& attributes, int version);
  static Types types(const Types& inputs) { return {type_of(inputs, 0)}; }
  Shapes shapes(const Inputs& inputs) const;
  void reference(const Inputs& inputs, Outputs& outputs) const;
};

}  // namespace ortx
