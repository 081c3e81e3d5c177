#pragma once

#include "registry/op.h"

namespace ortx {

// NumPy's matmul: leading axes broadcast, and a vector counts as a row on the left and as a column on the right.
struct MatMul {
  static constexpr std::string_view kName = "MatMul";

  // The product as [batch..., rows, depth] x [batch..., depth, columns].
  struct Sizes {
    Shape batch;
    Size rows;
    Size columns;
    Size depth;
  };
  static Sizes sizes(const Shape& a, const Shape& b);

  static MatMul bind(Attributes&, int) { return {}; }
  Types types(const Types& inputs) const { return {type_of(inputs, 0)}; }
  Shapes shapes(const Inputs& inputs) const;
  void reference(const Inputs& inputs, Outputs& outputs) const;
  bool operator==(const MatMul&) const = default;
};

// alpha * A B + beta * C, for matrices A and B that may be stored transposed.
struct Gemm {
  static constexpr std::string_view kName = "Gemm";
  double alpha = 1;
  double beta = 1;
  bool transpose_a = false;
  bool transpose_b = false;
  bool any_rank = false;  // From version 29, A may be a vector or a stack of matrices.

  static Gemm bind(Attributes& attributes, int version);
  Types types(const Types& inputs) const { return {type_of(inputs, 0)}; }
  Shapes shapes(const Inputs& inputs) const;
  void reference(const Inputs& inputs, Outputs& outputs) const;
  ValueIds decompose(Decomposer& graph) const;
  bool operator==(const Gemm&) const = default;
  Doubles float_attributes() const { return {alpha, beta}; }
};

}  // namespace ortx
