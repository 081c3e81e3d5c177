// Compiled once for each instruction set.
#include <Eigen/Core>

namespace {

void eigen_multiply_add(int64_t rows, int64_t columns, int64_t depth, const double* a, const double* b, double* c) {
  using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  Eigen::Map<Matrix>(c, rows, columns).noalias() +=
      Eigen::Map<const Matrix>(a, rows, depth) * Eigen::Map<const Matrix>(b, depth, columns);
}

}  // namespace
