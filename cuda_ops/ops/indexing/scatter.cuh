// A target is negative where an index was out of range, and nothing is written for it.
#pragma once

#include "cuda_ops/ops/indexing/gather.cuh"
#include "cuda_ops/ops/math/pointwise.cuh"

namespace ortx::device {

template <class Index, int Rank>
void element_targets(i64 i, Strided<Index, Rank> indices, Dims<Rank> data, int axis, i64* targets, Fault fault) {
  const Dims<Rank> at = unravel(i, indices.shape);
  Dims<Rank> tuple = at;
  for (int k = 0; k < Rank; ++k)
    if (k == axis) tuple[k] = indices[at];
  targets[i] = tuple_offset(tuple.at, data, fault);
}

template <class Index, int Depth>
void slice_targets(i64 i, const Index* indices, Dims<Depth> sizes, i64* targets, Fault fault) {
  targets[i] = tuple_offset(indices + i * Depth, sizes, fault);
}

// These two leave, for each row that is updated, the number of its last update.
inline void clear_last_updates(i64 i, const i64* targets, int* last) {
  if (targets[i] >= 0) last[targets[i]] = 0;
}
inline void find_last_updates(i64 i, const i64* targets, int* last) {
  if (targets[i] >= 0) atomicMax(last + targets[i], static_cast<int>(i));
}

template <class T, class Last>
void replace_rows(i64 i, const i64* targets, const Last* last, Strided<T, 2> updates, T* y) {
  const Dims<2> at = unravel(i, updates.shape);
  const i64 target = targets[at[0]];
  if (target < 0) return;
  if constexpr (present<Last>)
    if (last[target] != at[0]) return;
  y[target * updates.shape[1] + at[1]] = updates[at];
}

enum class ScatterReduction : u8 { none, add, mul, max, min };

// `order` brings the updates of each row together, and the thread of the first one applies them all.
template <int Reduction, class T>
void reduce_rows(i64 i, const i64* targets, const i64* order, Strided<T, 2> updates, T* y) {
  constexpr auto kReduction = static_cast<ScatterReduction>(Reduction);
  const Dims<2> at = unravel(i, updates.shape);
  const i64 target = targets[order[at[0]]];
  if (target < 0 || (at[0] > 0 && targets[order[at[0] - 1]] == target)) return;
  T& element = y[target * updates.shape[1] + at[1]];
  using Wide = Conditional<kReduction == ScatterReduction::none, T, Conditional<is_float<T>, double, Accumulator<T>>>;
  Wide result = convert<Wide>(element);
  for (i64 place = at[0]; place < updates.shape[0] && targets[order[place]] == target; ++place) {
    const Wide update = convert<Wide>(updates(order[place], at[1]));
    if constexpr (kReduction == ScatterReduction::none) result = update;
    if constexpr (kReduction == ScatterReduction::add) result = pointwise::Add<Wide>(result, update);
    if constexpr (kReduction == ScatterReduction::mul) result = pointwise::Mul<Wide>(result, update);
    if constexpr (kReduction == ScatterReduction::max) result = pointwise::Max<Wide>(result, update);
    if constexpr (kReduction == ScatterReduction::min) result = pointwise::Min<Wide>(result, update);
  }
  element = convert<T>(result);
}

// The cache and the update are [batch, heads, steps, width].
// `threads` share the work. If y is the cache itself, only the update is written.
template <class T, class Start>
void tensor_scatter(i64 thread, i64 threads, Strided<T, 4> cache, Strided<T, 4> update, const Start* starts,
                    bool circular, T* y, Fault fault) {
  const i64 length = cache.shape[2];
  const auto start_of = [&](i64 sequence) {
    i64 start = 0;
    if constexpr (present<Start>) start = starts[sequence];
    if (!circular && (start < 0 || start > length - update.shape[2])) fault.raise();
    return (start % length + length) % length;
  };
  if (y == cache.data) {
    for (i64 i = thread; i < update.shape.product(); i += threads) {
      const Dims<4> at = unravel(i, update.shape);
      cache(at[0], at[1], (start_of(at[0]) + at[2]) % length, at[3]) = update[at];
    }
    return;
  }
  for (i64 i = thread; i < cache.shape.product(); i += threads) {
    const Dims<4> at = unravel(i, cache.shape);
    const i64 step = (at[2] - start_of(at[0]) + length) % length;
    y[i] = step < update.shape[2] ? update(at[0], at[1], step, at[3]) : cache[at];
  }
}

// Each pixel adds up the taps that fall on it. `columns` is [planes, taps, blocks].
template <class T, int Rank>
void col2im(i64 i, const T* columns, Dims<Rank> image, Dims<Rank> kernel, Dims<Rank> blocks, Dims<Rank> strides,
            Dims<Rank> dilations, Dims<Rank> pads, T* y) {
  using Wide = Conditional<is_float<T>, double, u64>;
  const Dims<Rank> pixel = unravel(i % image.product(), image);
  const i64 taps = kernel.product();
  columns += i / image.product() * taps * blocks.product();
  Wide sum = 0;
  for (i64 k = 0; k < taps; ++k) {
    const Dims<Rank> tap = unravel(k, kernel);
    i64 offset = k;
    for (int axis = 0; axis < Rank && offset >= 0; ++axis) {
      const i64 start = pixel[axis] + pads[axis] - tap[axis] * dilations[axis];
      const i64 block = start / strides[axis];
      offset =
          start >= 0 && block * strides[axis] == start && block < blocks[axis] ? offset * blocks[axis] + block : -1;
    }
    if (offset >= 0) sum += convert<Wide>(columns[offset]);
  }
  y[i] = convert<T>(sum);
}

}  // namespace ortx::device
