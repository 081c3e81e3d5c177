// How the rows of x get into shared memory: normalised if need be, in the weights' type, and in the order of their
// runs.
#pragma once

#include "cuda_ops/device/collective.cuh"
#include "cuda_ops/matrix/skinny_weights.cuh"

namespace ortx::device {

template <class Norm>
struct NormTraits {
  static constexpr bool kCentres = false;
  using Scale = None;
  using Bias = None;
};
template <class S, class B, bool Centres>
struct NormTraits<RowNorm<S, B, Centres>> {
  static constexpr bool kCentres = Centres;
  using Scale = S;
  using Bias = B;
};

// A panel has its rows' pieces of 16 bytes in order, but for a swizzle within each line. With the rows' padding, that
// keeps the lanes that read together, 4 on each of two rows, off each other's banks.
template <class Run>
struct PanelLayout {
  static constexpr u32 kPieces = Run::kLength * sizeof(typename Run::Element) / 16;  // For one run of weights.
  static constexpr int kPadding = kPieces == 1 ? kPanelPadding : 16;

  static u32 swizzle(u32 run) { return kPieces < 4 ? 0 : kPieces == 4 ? run & 2 : run % 4 * 2; }
  static u32 place(u32 piece) { return piece ^ swizzle(piece / kPieces); }
};

// Both stagers read no activation until `start`. `stage` writes columns `begin` to `end`, with zeros beyond K. The
// whole block must call each.

// Several rows are only copied, all at once.
template <int Threads, class Run>
class RowCopier {
  using T = typename Run::Element;

 public:
  static constexpr bool kOrders = false;  // Whether it applies Run::in_my_order.

  RowCopier(const T* x, None /*norm*/, const SkinnySizes& sizes, int first_row, int rows)
      : x_(x + first_row * sizes.x_stride), sizes_(sizes), rows_(rows) {}

  void start() const {}

  void stage(u8* panel, int pitch, int begin, int end) const {
    constexpr int kPiece = 16 / sizeof(T);
    const u32 lane = threadIdx.x % kWarpSize;
    for (int row = threadIdx.x / kWarpSize; row < rows_; row += Threads / kWarpSize) {
      const T* from = x_ + row * sizes_.x_stride;
      u32 to = shared_address(panel) + row * pitch;
#pragma unroll 4
      for (u32 piece = lane; piece < (end - begin) / kPiece; piece += kWarpSize) {
        const int column = begin + piece * kPiece;
        copy_async(to + 16 * PanelLayout<Run>::place(piece), from + smaller(column, sizes_.k - kPiece),
                   column < sizes_.k ? 16 : 0);
      }
    }
    commit_copies();
    wait_for_copies<0>();
  }

 private:
  const T* x_;
  const SkinnySizes& sizes_;
  int rows_;
};

// One row goes through registers, 8 elements at a time, so it may be of another type, and have a norm.
template <int Threads, class Run, class X, class Norm>
class RowNormalizer {
  using T = typename Run::Element;
  using Traits = NormTraits<Norm>;
  static constexpr int kBatch = present<Norm> || sizeof(X) > 2 ? 1 : 4;  // Loads in flight.
  using Values = Vector<X, 8>;

 public:
  static constexpr bool kOrders = true;

  RowNormalizer(const X* x, const Norm& norm, const SkinnySizes& sizes, int /*first_row*/, int /*rows*/)
      : norm_(norm), k_(sizes.k), x_(x), share_(1.F / k_), parameters_(load_parameters(8 * threadIdx.x)) {}

  void start() {
    load(first_, 0);
    if constexpr (Traits::kCentres) mean_ = sum_over_row([](float x) { return x; }) * share_;
    if constexpr (present<Norm>)
      factor_ = rsqrtf(sum_over_row([&](float x) { return (x - mean_) * (x - mean_); }) * share_ + norm_.epsilon);
  }

  void stage(u8* panel, int /*pitch*/, int begin, int end) const {
    for_each_vector(begin, end, [&](int column, const Values& values) {
      const Vector<T, 8> converted = column < k_ ? normalized(column, values) : Vector<T, 8>{};
      constexpr u32 kPiece = 16 / sizeof(T);
#pragma unroll
      for (int i = 0; i < 8 / kPiece; ++i)
        reinterpret_cast<Words*>(panel)[PanelLayout<Run>::place((column - begin) / kPiece + i)] =
            Run::in_my_order(reinterpret_cast<const Words*>(&converted)[i]);
    });
  }

 private:
  struct Parameters {
    Vector<typename Traits::Scale, 8> scales;
    Vector<typename Traits::Bias, 8> biases;
  };

  static int column_of(int begin, int i) { return begin + 8 * (i * Threads + threadIdx.x); }

  Parameters load_parameters(int column) const {
    Parameters loaded{};
    if constexpr (present<typename Traits::Scale>)
      loaded.scales = load_vector<8>(norm_.scale + smaller(column, k_ - 8));
    if constexpr (present<typename Traits::Bias>) loaded.biases = load_vector<8>(norm_.bias + smaller(column, k_ - 8));
    return loaded;
  }

  void load(Values (&batch)[kBatch], int begin) const {
#pragma unroll
    for (int i = 0; i < kBatch; ++i) batch[i] = load_vector<8>(x_ + smaller(column_of(begin, i), k_ - 8));
  }

  // The next batch loads while this one is visited. The row's first stays in registers, and may be all of it.
  template <class Visit>
  void for_each_vector(int begin, int end, const Visit& visit) const {
    constexpr int kStride = 8 * kBatch * Threads;
    Values next[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) next[i] = first_[i];
    if (begin > 0) load(next, begin);
#pragma unroll 1
    for (; begin < end; begin += kStride) {
      Values batch[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) batch[i] = next[i];
      if (begin + kStride < end) load(next, begin + kStride);
#pragma unroll
      for (int i = 0; i < kBatch; ++i)
        if (const int column = column_of(begin, i); column < end) visit(column, batch[i]);
    }
  }

  template <class Term>
  float sum_over_row(const Term& term) const {
    float sum = 0;
    for_each_vector(0, k_, [&](int /*column*/, const Values& values) {
#pragma unroll
      for (int i = 0; i < 8; ++i) sum += term(widen(values[i]));
    });
    return group_sum<Threads>(sum);
  }

  Vector<T, 8> normalized(int column, const Values& values) const {
    if constexpr (!present<Norm> && is_same<X, T>) {
      return values;
    } else {
      const Parameters parameters = column == column_of(0, 0) ? parameters_ : load_parameters(column);
      Vector<T, 8> result;
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        float value = (widen(values[i]) - mean_) * factor_;
        if constexpr (present<typename Traits::Scale>) value *= widen(parameters.scales[i]);
        if constexpr (present<typename Traits::Bias>) value += widen(parameters.biases[i]);
        result[i] = convert<T>(value);
      }
      return result;
    }
  }

  const Norm& norm_;
  const int k_;
  const X* x_;
  const float share_;
  const Parameters parameters_;
  Values first_[kBatch];
  float mean_ = 0;
  float factor_ = 1;
};

}  // namespace ortx::device
