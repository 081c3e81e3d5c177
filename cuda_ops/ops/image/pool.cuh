// Pools over [planes, spatial..., channels] arrays, a vector of channels to a thread. Channels-first tensors
// have one channel here.
#pragma once

#include "cuda_ops/ops/helpers/quick_math.cuh"

namespace ortx::device {

enum class Pooling { max, average, lp };  // As ortx::Pooling.

template <int kRank>
struct PoolWindow {
  Dims<kRank> input;
  Dims<kRank> output;
  Dims<kRank> kernel;
  Dims<kRank> strides;
  Dims<kRank> dilations;
  Dims<kRank> pads_begin;
  // An average divides by the number of taps in [counted_begin, counted_end).
  Dims<kRank> counted_begin;
  Dims<kRank> counted_end;
  Dims<kRank> index_strides;
  i64 channels;
  i64 input_pitch;  // From one pixel to the next. It is more than `channels` within a Concat's output.
  i64 output_pitch;
  double p;

  // How many taps of the window at `start` lie before `limit`.
  i64 taps_before(int axis, i64 start, i64 limit) const {
    return limit <= start ? 0 : smaller(kernel[axis], (limit - start - 1) / dilations[axis] + 1);
  }
};

template <Pooling kPooling, class X, int kWidth>
struct Pooler {
  using Value = Compute<X>;
  Vector<Value, kWidth> values;
  Value p;

  explicit Pooler(double order) : p(static_cast<Value>(order)) {
#pragma unroll
    for (int i = 0; i < kWidth; ++i) values[i] = neutral();
  }

  static Value neutral() { return kPooling == Pooling::max ? lowest<X>() : 0; }

  void add(const Vector<X, kWidth>& tap, bool counts = true) {
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      const Value x = widen(tap[i]);
      const Value term = counts ? x : neutral();
      if constexpr (kPooling == Pooling::max)
        values[i] = extreme_of<true>(values[i], term);
      else if constexpr (kPooling == Pooling::average)
        values[i] += term;
      else
        values[i] += p == 2 ? term * term : pow(fabs(term), p);
    }
  }

  template <class Y>
  void store(Y* y, double counted) {
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      if constexpr (kPooling == Pooling::average) values[i] *= 1 / larger<Value>(static_cast<Value>(counted), 1);
      if constexpr (kPooling == Pooling::lp) values[i] = pow(values[i], 1 / p);
    }
    store_vector(y, convert_each<Y>(values));
  }
};

// Calls visit(position, index) for each tap inside the input, from kAxis on, in row-major order.
template <int kAxis, int kRank, class Visit>
void for_each_tap(const PoolWindow<kRank>& window, const Dims<kRank>& first, const Dims<kRank>& count, i64 position,
                  i64 index, const Visit& visit) {
  if constexpr (kAxis == kRank) {
    visit(position, index);
  } else {
    for (i64 tap = 0; tap < count[kAxis]; ++tap) {
      const i64 at = first[kAxis] + tap * window.dilations[kAxis];
      for_each_tap<kAxis + 1>(window, first, count, position * window.input[kAxis] + at,
                              index + at * window.index_strides[kAxis], visit);
    }
  }
}

template <Pooling kPooling, int kWidth, class X, class Y, class Index, int kRank>
void pool(i64 i, const X* x, Y* y, Index* indices, PoolWindow<kRank> window) {
  static_assert(kWidth == 1 || !present<Index>, "indices are found one channel at a time");
  i64 plane = i * kWidth;
  const i64 channel = split_off(plane, window.channels);
  const i64 target = plane * window.output_pitch + channel;
  Dims<kRank> first;
  Dims<kRank> count;
  double counted = 1;
#pragma unroll
  for (int axis = kRank - 1; axis >= 0; --axis) {
    const i64 start = split_off(plane, window.output[axis]) * window.strides[axis] - window.pads_begin[axis];
    const i64 skipped = window.taps_before(axis, start, 0);
    count[axis] = window.taps_before(axis, start, window.input[axis]) - skipped;
    first[axis] = count[axis] > 0 ? start + skipped * window.dilations[axis] : 0;
    counted *= static_cast<double>(window.taps_before(axis, start, window.counted_end[axis]) -
                                   window.taps_before(axis, start, window.counted_begin[axis]));
  }

  Pooler<kPooling, X, kWidth> pooler(window.p);
  i64 winner = -1;
  const i64 first_index = (plane * window.channels + channel) * window.input.product();
  for_each_tap<0>(window, first, count, plane, first_index, [&](i64 position, i64 index) {
    const auto before = pooler.values[0];
    pooler.add(load_vector<kWidth>(x + position * window.input_pitch + channel));
    if (winner < 0 || (before == before && pooler.values[0] != before)) winner = index;
  });
  if constexpr (present<Y>) pooler.store(y + target, counted);
  if constexpr (present<Index>) indices[i] = winner;
}

// The larger of each pair of 16-bit integers.
template <bool kSigned>
u32 larger_halves(u32 a, u32 b) {
#if __CUDA_ARCH__ >= 900
  if constexpr (kSigned)
    asm("max.s16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  else
    asm("max.u16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
#else
  using Half = Conditional<kSigned, i16, u16>;
  const auto half = [&](int shift) -> u32 { return static_cast<u16>(larger<Half>(a >> shift, b >> shift)); };
  return half(16) << 16 | half(0);
#endif
}

// The maxima of 8-bit integers, two to an instruction. A byte in the upper half of 16 bits orders them as it would
// alone.
template <class X, int kWidth, int kTaps>
Vector<u32, kWidth / 4> largest_bytes(const Vector<u32, kWidth / 4> (&taps)[kTaps], const bool (&inside)[kTaps]) {
  constexpr u32 kLowest = is_same<X, i8> ? 0x80808080 : 0;
  const auto largest = [](u32 a, u32 b) { return larger_halves<is_same<X, i8>>(a, b); };
  Vector<u32, kWidth / 4> words;
#pragma unroll
  for (int i = 0; i < kWidth / 4; ++i) {
    u32 odd = kLowest;
    u32 even = kLowest;
#pragma unroll
    for (int tap = 0; tap < kTaps; ++tap) {
      const u32 word = inside[tap] ? taps[tap][i] : kLowest;
      odd = largest(odd, word);
      even = largest(even, word << 8);
    }
    words[i] = (odd & 0xFF00FF00) | (even >> 8 & 0x00FF00FF);
  }
  return words;
}

// A small window in two dimensions, unrolled so that all its loads are in flight at once. Indices fit in 31 bits.
template <Pooling kPooling, int kWidth, int kRows, int kColumns, class X, class Y>
void pool_unrolled(i64 i, const X* x, Y* y, PoolWindow<2> window, Divisor channels, Divisor output_columns,
                   Divisor output_rows) {
  const auto narrow = [](i64 size) { return static_cast<int>(size); };
  int plane = narrow(i) * kWidth;
  const int channel = split_off(plane, channels);
  y += plane * window.output_pitch + channel;
  const int left = split_off(plane, output_columns) * narrow(window.strides[1]) - narrow(window.pads_begin[1]);
  const int top = split_off(plane, output_rows) * narrow(window.strides[0]) - narrow(window.pads_begin[0]);
  const int height = narrow(window.input[0]);
  const int width = narrow(window.input[1]);

  constexpr bool kInWords = kPooling == Pooling::max && sizeof(X) == 1 && kWidth % 4 == 0;
  using Tap = Conditional<kInWords, Vector<u32, kInWords ? kWidth / 4 : 1>, Vector<X, kWidth>>;
  Tap taps[kRows * kColumns];
  bool inside[kRows * kColumns];
  int counted = 0;
#pragma unroll
  for (int tap = 0; tap < kRows * kColumns; ++tap) {
    const int row = top + tap / kColumns * narrow(window.dilations[0]);
    const int column = left + tap % kColumns * narrow(window.dilations[1]);
    // Taps in the padding read the first pixel, which keeps every load free of conditions.
    inside[tap] = row >= 0 && row < height && column >= 0 && column < width;
    const int pixel = inside[tap] ? (plane * height + row) * width + column : 0;
    taps[tap] = *reinterpret_cast<const Tap*>(x + (pixel * narrow(window.input_pitch) + channel));
    counted += row >= narrow(window.counted_begin[0]) && row < narrow(window.counted_end[0]) &&
               column >= narrow(window.counted_begin[1]) && column < narrow(window.counted_end[1]);
  }

  if constexpr (kInWords) {
    store_vector(reinterpret_cast<u32*>(y), largest_bytes<X, kWidth>(taps, inside));
  } else {
    Pooler<kPooling, X, kWidth> pooler(window.p);
#pragma unroll
    for (int tap = 0; tap < kRows * kColumns; ++tap) pooler.add(taps[tap], inside[tap]);
    pooler.store(y, counted);
  }
}

}  // namespace ortx::device
