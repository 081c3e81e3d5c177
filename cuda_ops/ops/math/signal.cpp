#include "registry/ops/onnx/signal.h"

#include "cuda_ops/kernel.h"

namespace ortx::cuda {
namespace {

struct StockhamFourier {
  static constexpr DTypeSet kTypes{DType::f64};
  static constexpr int64_t kJoinedRadix = 8;  // Small factors share a pass, which saves trips through memory.

  static Ints radices(int64_t length) {
    Ints joined{1};
    for (const int64_t factor : Fourier::prime_factors(length)) {
      if (joined.back() == 1 || joined.back() * factor <= kJoinedRadix)
        joined.back() *= factor;
      else
        joined.push_back(factor);
    }
    return joined;
  }

  static void launch(const Fourier&, Launcher& gpu) {
    Array from = gpu.input(0);
    const int64_t length = from.shape()[1];
    const Array roots = gpu.constant(Fourier::roots_of_unity(length));
    const Ints passes = radices(length);
    const std::array targets{gpu.output(0), passes.size() > 1 ? gpu.scratch(DType::f64, from.shape()) : Array{}};
    int64_t done = 1;
    for (size_t pass = 0; pass < passes.size(); ++pass) {
      const Array& to = targets[(passes.size() - 1 - pass) % 2];
      gpu.for_each(to.size() / 2, {"ops/math/signal.cuh", "fourier_pass"}, from, roots, length, done, passes[pass], to);
      done *= passes[pass];
      from = to;
    }
  }
};

}  // namespace

ORTX_CUDA_KERNEL(Fourier, StockhamFourier);

}  // namespace ortx::cuda
