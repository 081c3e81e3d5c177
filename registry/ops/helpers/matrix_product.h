// The reference's matrix product: in double, a block at a time, on all cores.
#pragma once

#include <functional>

#include "engine/values/tensor.h"

namespace ortx {

// Part of one matrix in a batch. Its values are row-major.
struct Block {
  int64_t batch;
  int64_t first_row;
  int64_t rows;
  int64_t first_column;
  int64_t columns;
};
using BlockAccess = std::function<void(const Block&, std::span<double>)>;

// `batches` products of [rows, depth] by [depth, columns]. The callbacks run on several threads at once.
struct MatrixProduct {
  int64_t batches;
  int64_t rows;
  int64_t columns;
  int64_t depth;
  BlockAccess read_left;
  BlockAccess read_right;
  BlockAccess write_result;

  void run() const;
};

// Access to the matrices in the last two axes of `layout`, one of which has stride 1. `tensor` must outlive it.
BlockAccess matrix_reader(const Tensor& tensor, const Layout& layout);
// Into dense matrices of [rows, columns].
void write_block(Tensor& tensor, int64_t rows, int64_t columns, const Block& block, std::span<const double> values);

// c += a b, for row-major matrices, on the calling thread.
void multiply_add(int64_t rows, int64_t columns, int64_t depth, const double* a, const double* b, double* c);

namespace detail {

// The same, on a processor with AVX2 and FMA.
void multiply_add_avx2(int64_t rows, int64_t columns, int64_t depth, const double* a, const double* b, double* c);

}  // namespace detail
}  // namespace ortx
