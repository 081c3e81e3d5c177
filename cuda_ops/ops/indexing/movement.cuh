#pragma once

#include "cuda_ops/device/prelude.cuh"

namespace ortx::device {

// Where an element lies among matrices that stand side by side.
template <class T, class... Later>
const T* side_by_side(i64 row, i64 column, const Strided<T, 2>& first, const Later&... later) {
  if constexpr (sizeof...(Later) > 0)
    if (column >= first.shape[1]) return side_by_side(row, column - first.shape[1], later...);
  return &first(row, column);
}

template <class T, class... Parts>
void concat(i64 i, Strided<T, 2> y, Parts... parts) {
  const Dims<2> at = unravel(i, y.shape);
  y[at] = *side_by_side(at[0], at[1], parts...);
}

enum class PadMode : u8 { constant, reflect, edge, wrap };

// For a place outside [0, size).
template <PadMode Mode>
i64 repeated_place(i64 place, i64 size) {
  if constexpr (Mode == PadMode::edge) return place < 0 ? 0 : size - 1;
  const i64 period = Mode == PadMode::wrap ? size : larger<i64>(2 * size - 2, 1);
  const i64 phase = place % period + (place % period < 0 ? period : 0);
  return phase < size ? phase : period - phase;
}

// Each thread writes Width neighbours; if that is more than one, the last axis is not padded.
template <int Mode, int Width, class T, int Rank>
void pad(i64 i, Strided<T, Rank> x, Dims<Rank> before, const T* value, Dims<Rank> shape, T* y) {
  constexpr auto kMode = static_cast<PadMode>(Mode);
  Dims<Rank> at = unravel(i * Width, shape);
  bool filled = false;
  for (int axis = 0; axis < Rank; ++axis) {
    at[axis] -= before[axis];
    if (at[axis] >= 0 && at[axis] < x.shape[axis]) continue;
    if constexpr (kMode == PadMode::constant)
      filled = true;
    else
      at[axis] = repeated_place<kMode>(at[axis], x.shape[axis]);
  }
  Vector<T, Width> result;
  if (filled)
    for (int k = 0; k < Width; ++k) result[k] = *value;
  else
    result = load_vector<Width>(&x[at]);
  store_vector(y + i * Width, result);
}

template <class T, class K>
void trilu(i64 i, Strided<T, 3> x, const K* k, bool upper, T* y) {
  const Dims<3> at = unravel(i, x.shape);
  i64 boundary = 0;
  if constexpr (present<K>) boundary = *k;
  y[i] = (upper ? at[2] - at[1] >= boundary : at[2] - at[1] <= boundary) ? x[at] : T{};
}

// x and y are [time, batch, rest].
template <class T>
void reverse_sequence(i64 i, Strided<T, 3> x, const i64* lengths, Strided<T, 3> y, Fault fault) {
  const Dims<3> at = unravel(i, x.shape);
  const i64 length = lengths[at[1]];
  const bool valid = length >= 0 && length <= x.shape[0];
  if (!valid) fault.raise();
  y[at] = x(valid && at[0] < length ? length - 1 - at[0] : at[0], at[1], at[2]);
}

// `Number` is double or u64.
template <class Number, class T>
void range(i64 i, Number start, Number delta, T* y) {
  if constexpr (is_float<Number>)
    y[i] = convert<T>(start + __dmul_rn(static_cast<double>(i), delta));
  else
    y[i] = convert<T>(static_cast<u64>(start) + i * static_cast<u64>(delta));
}

}  // namespace ortx::device
