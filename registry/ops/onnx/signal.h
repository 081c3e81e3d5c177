#pragma once

#include "registry/op.h"

namespace ortx {

// The forward transform of each row of float64 [rows, length, 2]. Its time grows with the sum of the length's prime
// factors, so DFT gives it no large ones.
struct Fourier {
  static constexpr std::string_view kName = "Fourier";

  static Ints prime_factors(int64_t length);     // Ascending.
  static Tensor roots_of_unity(int64_t length);  // exp(-2 pi i k / length), as [length, 2].

  Types types(const Types&) const { return {DType::f64}; }
  Shapes shapes(const Inputs& inputs) const { return {inputs.shape(0)}; }
  void reference(const Inputs& inputs, Outputs& outputs) const;
  bool operator==(const Fourier&) const = default;
};

}  // namespace ortx
