// LU decomposition in place, two launches for each column.
#pragma once

#include "cuda_ops/device/prelude.cuh"

namespace ortx::device {

// Brings the row with the largest entry in `column` up. The row that goes down is negated, which keeps the determinant.
inline void raise_pivot(i64 matrix, Strided<double, 3> a, i64 column) {
  const i64 size = a.shape[1];
  i64 best = column;
  for (i64 row = column + 1; row < size; ++row) {
    const double entry = fabs(a(matrix, row, column));
    if (entry != entry || entry > fabs(a(matrix, best, column))) best = row;
  }
  if (best == column) return;
  for (i64 k = column; k < size; ++k) {
    const double upper = a(matrix, column, k);
    a(matrix, column, k) = a(matrix, best, k);
    a(matrix, best, k) = -upper;
  }
}

// Updates one entry below and to the right of the pivot.
inline void eliminate_column(i64 i, Strided<double, 3> a, i64 column) {
  const i64 rest = a.shape[1] - column - 1;
  const i64 matrix = i / rest / rest;
  const i64 row = column + 1 + i / rest % rest;
  const i64 k = column + 1 + i % rest;
  const double pivot = a(matrix, column, column);
  if (pivot != 0) a(matrix, row, k) -= a(matrix, row, column) / pivot * a(matrix, column, k);
}

template <class T>
void multiply_diagonal(i64 matrix, Strided<double, 3> a, T* y) {
  double product = 1;
  int exponent = 0;
  for (i64 k = 0; k < a.shape[1]; ++k) {
    product *= a(matrix, k, k);
    const int shift = product != 0 && product - product == 0 ? ilogb(product) : 0;
    product = ldexp(product, -shift);
    exponent += shift;
  }
  y[matrix] = convert<T>(ldexp(product, exponent));
}

}  // namespace ortx::device
