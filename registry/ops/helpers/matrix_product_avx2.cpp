// Eigen for AVX2 and FMA. The linker keeps one copy of each inline function, so no function that other files share may
// be compiled for these instructions: standard headers come before the pragma, and Eigen gets a namespace of its own.
#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <complex>
#include <functional>
#include <limits>
#include <memory>
#include <random>
#include <sstream>
#include <thread>
#include <vector>

#include "registry/ops/helpers/matrix_product.h"

#if defined(__x86_64__) && !defined(__clang__)
#pragma GCC push_options
#pragma GCC target("avx2,fma")
#endif
#define Eigen EigenAvx2
#include "registry/ops/helpers/matrix_product.inc"
#if defined(__x86_64__) && !defined(__clang__)
#pragma GCC pop_options
#endif

namespace ortx::detail {

void multiply_add_avx2(int64_t rows, int64_t columns, int64_t depth, const double* a, const double* b, double* c) {
  eigen_multiply_add(rows, columns, depth, a, b, c);
}

}  // namespace ortx::detail
