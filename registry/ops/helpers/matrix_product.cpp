#include "registry/ops/helpers/matrix_product.h"

#include "engine/support/parallel.h"
#include "registry/ops/helpers/matrix_product.inc"

namespace ortx {
namespace {

// Large enough that reading the operands is a small part of the work, and small enough to stay in the cache.
constexpr int64_t kBlockRows = 512;
constexpr int64_t kBlockColumns = 384;
constexpr int64_t kBlockDepth = 256;
constexpr int64_t kProductsPerTask = 1 << 20;

bool has_avx2() {
#ifdef __x86_64__
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
#else
  return false;
#endif
}

// The size of the fewest equal blocks of at most `limit` that cover `size`.
int64_t even_block(int64_t size, int64_t limit) { return ceil_div(size, ceil_div(size, limit)); }

}  // namespace

void multiply_add(int64_t rows, int64_t columns, int64_t depth, const double* a, const double* b, double* c) {
  (has_avx2() ? detail::multiply_add_avx2 : eigen_multiply_add)(rows, columns, depth, a, b, c);
}

void MatrixProduct::run() const {
  if (batches == 0 || rows == 0 || columns == 0) return;
  const int64_t height = even_block(rows, kBlockRows);
  const int64_t width = even_block(columns, kBlockColumns);
  const int64_t step = std::clamp<int64_t>(depth, 1, kBlockDepth);
  const int64_t down = ceil_div(rows, height);
  const int64_t across = ceil_div(columns, width);
  parallel_for(
      batches * down * across, kProductsPerTask / (height * width * std::max(depth, step)),
      [&](int64_t begin, int64_t end) {
        std::vector<double> left(height * step);
        std::vector<double> right(step * width);
        std::vector<double> result;
        for (int64_t task = begin; task < end; ++task) {
          const int64_t batch = task / across / down;
          const int64_t row = task / across % down * height;
          const int64_t column = task % across * width;
          const Block block{batch, row, std::min(height, rows - row), column, std::min(width, columns - column)};
          result.assign(block.rows * block.columns, 0);
          for (int64_t k = 0; k < depth; k += step) {
            const int64_t count = std::min(step, depth - k);
            read_left({batch, row, block.rows, k, count}, std::span(left).first(block.rows * count));
            read_right({batch, k, count, column, block.columns}, std::span(right).first(count * block.columns));
            multiply_add(block.rows, block.columns, count, left.data(), right.data(), result.data());
          }
          write_result(block, result);
        }
      });
}

BlockAccess matrix_reader(const Tensor& tensor, const Layout& layout) {
  const int64_t row_axis = layout.rank() - 2;
  const int64_t row_stride = layout.strides[row_axis];
  const int64_t column_stride = layout.strides.back();
  const Layout corners = layout.sliced(row_axis, 0, 1).sliced(row_axis + 1, 0, 1);
  return [=, &tensor](const Block& block, std::span<double> values) {
    const int64_t first =
        corners.offset_of(block.batch) + block.first_row * row_stride + block.first_column * column_stride;
    if (column_stride == 1 || block.columns == 1) {
      for (int64_t row = 0; row < block.rows; ++row)
        tensor.read(first + row * row_stride, values.subspan(row * block.columns, block.columns));
      return;
    }
    std::vector<double> line(block.rows);
    for (int64_t column = 0; column < block.columns; ++column) {
      tensor.read<double>(first + column * column_stride, line);
      for (int64_t row = 0; row < block.rows; ++row) values[row * block.columns + column] = line[row];
    }
  };
}

void write_block(Tensor& tensor, int64_t rows, int64_t columns, const Block& block, std::span<const double> values) {
  for (int64_t row = 0; row < block.rows; ++row)
    tensor.write((block.batch * rows + block.first_row + row) * columns + block.first_column,
                 values.subspan(row * block.columns, block.columns));
}

}  // namespace ortx
