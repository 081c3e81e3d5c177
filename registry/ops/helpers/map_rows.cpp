#include "registry/ops/helpers/map_rows.h"

#include "engine/support/parallel.h"

namespace ortx {
namespace {

constexpr int64_t kElementsPerTask = 1 << 15;
constexpr int64_t kRowsPerBundle = 32;  // Interleaved rows are moved together, since each access has a fixed cost.

// Neighbouring rows, each made contiguous.
class Bundle {
 public:
  Bundle(const Rows& rows, int64_t width) : rows_(rows), values_(width * rows.length), line_(width) {}

  std::span<double> row(int64_t i) { return std::span(values_).subspan(i * rows_.length, rows_.length); }

  void read(const Tensor& tensor, int64_t first_row, int64_t count) {
    const int64_t start = rows_.start(first_row);
    if (rows_.inner == 1) return tensor.read(start, row(0));
    for (int64_t k = 0; k < rows_.length; ++k) {
      tensor.read(start + k * rows_.inner, std::span(line_).first(count));
      for (int64_t i = 0; i < count; ++i) row(i)[k] = line_[i];
    }
  }

  void write(Tensor& tensor, int64_t first_row, int64_t count) {
    const int64_t start = rows_.start(first_row);
    if (rows_.inner == 1) return tensor.write<double>(start, row(0));
    for (int64_t k = 0; k < rows_.length; ++k) {
      for (int64_t i = 0; i < count; ++i) line_[i] = row(i)[k];
      tensor.write<double>(start + k * rows_.inner, std::span(line_).first(count));
    }
  }

 private:
  Rows rows_;
  std::vector<double> values_;
  std::vector<double> line_;
};

}  // namespace

void map_rows(const Tensor& x, const Rows& rows, Tensor& y, const RowFunction& function) {
  if (y.size() == 0) return;
  const Rows results{rows.outer, y.size() / rows.count(), rows.inner};
  const int64_t width = std::min(rows.inner, kRowsPerBundle);
  const int64_t across = ceil_div(rows.inner, width);
  const int64_t grain = kElementsPerTask / (width * (rows.length + results.length));
  parallel_for(rows.outer * across, grain, [&](int64_t begin, int64_t end) {
    Bundle in(rows, width);
    Bundle out(results, width);
    for (int64_t bundle = begin; bundle < end; ++bundle) {
      const int64_t column = bundle % across * width;
      const int64_t first = bundle / across * rows.inner + column;
      const int64_t count = std::min(width, rows.inner - column);
      in.read(x, first, count);
      for (int64_t i = 0; i < count; ++i) function(first + i, in.row(i), out.row(i));
      out.write(y, first, count);
    }
  });
}

}  // namespace ortx
