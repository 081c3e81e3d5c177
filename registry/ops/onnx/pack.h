// Pack and Unpack: small codes to and from a stream of bits along one axis, least significant first.
#pragma once

#include "registry/op.h"

namespace ortx {

// Each `group_size` codes are the digits of one number in base `radix`, which takes `group_bits` bits.
struct CodePacking {
  int64_t axis = -1;
  int64_t radix = 2;
  int64_t group_size = 1;
  int64_t group_bits = 1;

  static CodePacking bind(Attributes& attributes);
  int64_t words_for(int64_t codes, DType word) const;
  bool operator==(const CodePacking&) const = default;
};

struct Pack {
  static constexpr std::string_view kName = "Pack";
  CodePacking packing;
  DType word = DType::u8;

  static Pack bind(Attributes& attributes, int version);
  Types types(const Types&) const { return {word}; }
  Shapes shapes(const Inputs& inputs) const;
  void reference(const Inputs& inputs, Outputs& outputs) const;
  bool operator==(const Pack&) const = default;
};

struct Unpack {
  static constexpr std::string_view kName = "Unpack";
  CodePacking packing;

  static Unpack bind(Attributes& attributes, int) { return {CodePacking::bind(attributes)}; }
  static Traits traits() { return {.shape_inputs = {1}}; }
  static Types types(const Types&) { return {DType::u8}; }
  Shapes shapes(const Inputs& inputs) const;
  void reference(const Inputs& inputs, Outputs& outputs) const;
  bool operator==(const Unpack&) const = default;
};

}  // namespace ortx
