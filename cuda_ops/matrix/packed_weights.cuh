// Reading packed weights one code, or eight, at a time. These kernels are portable.
#pragma once

#include "cuda_ops/fusion/elementwise.cuh"
#include "cuda_ops/matrix/skinny_arguments.cuh"

namespace ortx::device {

template <int Bits>
int code_at(const u8* bytes, i64 index) {
  return bytes[index * Bits / 8] >> (index * Bits % 8) & ((1 << Bits) - 1);
}

template <class T, int Bits, int Block, class Zero>
float zero_point(const PackedWeights<T, Bits, Block, Zero>& weights, i64 row, i64 block) {
  if constexpr (is_same<Zero, u8>)
    return code_at<Bits>(weights.zero_points + row * weights.zero_stride, block);
  else if constexpr (present<Zero>)
    return widen(weights.zero_points[row * weights.zero_stride + block]);
  else
    return 1 << (Bits - 1);
}

// Weights k to k + 7 of a row, rounded as the operator has it. Their codes are `Bits` aligned bytes.
template <class T, int Bits, int Block, class Zero>
Vector<T, 8> expand_eight(const PackedWeights<T, Bits, Block, Zero>& weights, i64 row, i64 k) {
  const Vector<u8, Bits> bytes = load_vector<Bits>(weights.codes + row * weights.code_stride + k * Bits / 8);
  const float scale = widen(weights.scales[row * weights.scale_stride + k / Block]);
  const float zero = zero_point(weights, row, k / Block);
  Vector<T, 8> values;
#pragma unroll
  for (int i = 0; i < 8; ++i) values[i] = convert<T>((code_at<Bits>(bytes.at, i) - zero) * scale);
  return values;
}

template <class Weights, class T>
void expand_weights(i64 i, const Weights& weights, Divisor pieces_in_row, T* y) {
  const int piece = static_cast<int>(i);
  store_vector(y + 8 * i, expand_eight(weights, piece / pieces_in_row, 8 * (piece % pieces_in_row)));
}

template <class T, class Weights, class Store>
void general_packed_matmul(i64 i, const T* x, const Weights& weights, i64 n, i64 k, const Store& store) {
  float sum[1] = {};
  for (i64 first = 0; first < k; first += 8) {
    const Vector<T, 8> values = expand_eight(weights, i % n, first);
    for (int j = 0; j < 8; ++j) sum[0] += widen(x[i / n * k + first + j]) * widen(values[j]);
  }
  const auto row = static_cast<typename Store::Index>(i / n);
  const auto column = static_cast<typename Store::Index>(i % n);
  store.finish(store.load(row, column), row, column, sum);
}

}  // namespace ortx::device
