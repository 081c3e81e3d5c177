// Squeeze-and-excitation. The blocks of an image each have a slice of its channels and a share of its pixels. The mean
// and the first layer are both linear, so each block takes its own part through both, and only those partial sums of
// the hidden layer are exchanged. Each block then works out the gates of its own slice, and applies them.
//
// On sm_90 the blocks of an image can be a cluster, and exchange through each other's shared memory: the cluster's
// barrier says that all have set up the mbarrier `received`, which counts the bytes that arrive. Otherwise the two
// halves are launched one after the other, and exchange through global memory. Sums are added in a fixed order.
#pragma once

#include "cuda_ops/fusion/elementwise.cuh"
#include "cuda_ops/ops/helpers/column_sums.cuh"
#include "cuda_ops/ops/image/squeeze_excite_sizes.cuh"

namespace ortx::device {

// Both layers' weights are [hidden, channels].
template <class T>
class ExciteBlock {
  static constexpr int kTeam = 8;  // Lanes that add up one sum.
  static constexpr int kTeams = kExciteThreads / kTeam;
  using Sums = Vector<float, 8>;

 public:
  explicit ExciteBlock(const ExciteSizes& sizes)
      : sizes_(sizes),
        pitch_(8 * static_cast<int>(sizes.vectors)),
        first_channel_(static_cast<int>(blockIdx.x) % sizes.slices * pitch_),
        width_(smaller(pitch_, sizes.channels - first_channel_)),
        first_pixel_(static_cast<int>(blockIdx.x) / sizes.slices * sizes.share),
        end_pixel_(smaller(first_pixel_ + sizes.share, sizes.pixels)),
        rows_(kExciteThreads / sizes.vectors),
        row_(static_cast<int>(threadIdx.x) / sizes.vectors),
        column_(static_cast<int>(threadIdx.x) % sizes.vectors * 8),
        active_(row_ < rows_ && column_ < width_) {}

  struct Weights {
    const T* data;
    int stride;
  };

  // The slice's weights of a layer. Where they fit, they are on their way into shared memory.
  Weights fetch(const T* weights, int layer) const {
    if (!sizes_.stages_weights) return {weights + first_channel_, sizes_.channels};
    T* staged = reinterpret_cast<T*>(dynamic_shared() + sizes_.weights_offset) + layer * sizes_.hidden * pitch_;
    for (int unit = row_; active_ && unit < sizes_.hidden; unit += rows_)
#pragma unroll
      for (int i = 0; i < 8; i += 16 / sizeof(T))
        copy_async(shared_address(staged + unit * pitch_ + column_ + i),
                   weights + unit * sizes_.channels + first_channel_ + column_ + i, 16);
    commit_copies();
    return {staged, pitch_};
  }

  // Calls deliver(unit, lane, sum) in each lane of a team, with this block's part of each hidden unit.
  template <class Deliver>
  __forceinline__ void squeeze(const T* x, Weights weights, const Deliver& deliver) const {
    constexpr int kInFlight = 16 / sizeof(T);
    const T* image = x + blockIdx.y * sizes_.pixels * sizes_.pixel_stride + first_channel_ + column_;
    Sums sums{};
#pragma unroll 1
    for (int pixel = first_pixel_ + row_; active_ && pixel < end_pixel_; pixel += kInFlight * rows_) {
      Vector<T, 8> values[kInFlight] = {};
#pragma unroll
      for (int k = 0; k < kInFlight; ++k)
        if (pixel + k * rows_ < end_pixel_)
          values[k] = load_vector<8>(image + (pixel + k * rows_) * sizes_.pixel_stride);
#pragma unroll
      for (int i = 0; i < 8 * kInFlight; ++i) sums[i % 8] += widen(values[i / 8][i % 8]);
    }
    wait_for_copies<0>();
    add_rows(sums, smaller(rows_, end_pixel_ - first_pixel_));

    const float share = 1.0F / static_cast<float>(sizes_.pixels);
#pragma unroll 2
    for (int first = 0; first < sizes_.hidden; first += kTeams) {
      const int unit = first + threadIdx.x / kTeam;
      float sum = 0;
      for (int column = threadIdx.x % kTeam * 8; unit < sizes_.hidden && column < width_; column += 8 * kTeam) {
        const auto weight = load_vector<8>(weights.data + unit * weights.stride + column);
        const Sums total = load_vector<8>(totals() + column);
#pragma unroll
        for (int i = 0; i < 8; ++i) sum += widen(weight[i]) * total[i];
      }
      sum = group_sum<kTeam>(sum);
      if (unit < sizes_.hidden) deliver(unit, threadIdx.x % kTeam, sum * share);
    }
  }

  // The constant operands of both layers' element-wise work, such as biases.
  template <class Hidden, class Gate>
  struct Operands {
    typename Hidden::Loaded hidden;
    typename Gate::Loaded gate;
  };
  template <class Hidden, class Gate>
  Operands<Hidden, Gate> fetch(const Hidden& hidden, const Gate& gate) const {
    return {hidden.load(0, smaller<int>(threadIdx.x, sizes_.hidden - 1)),
            gate.load(0, smaller<int>(first_channel_ + threadIdx.x, sizes_.channels - 1))};
  }

  // `parts` is [blocks of the image, hidden].
  template <class Hidden, class Gate, class Store>
  __forceinline__ void excite(const float* parts, Weights weights, const Hidden& hidden, const Gate& gate,
                              const Operands<Hidden, Gate>& operands, const Store& store) const {
    if (threadIdx.x < sizes_.hidden) {
      Vector<float, 1> sum{};
#pragma unroll 8
      for (int part = 0; part < gridDim.x; ++part) sum[0] += parts[part * sizes_.hidden + threadIdx.x];
      units()[threadIdx.x] = hidden.compute(operands.hidden, sum)[0];
    }
    wait_for_copies<0>();
    __syncthreads();

    Sums sums{};
#pragma unroll 4
    for (int unit = row_; active_ && unit < sizes_.hidden; unit += rows_) {
      const auto weight = load_vector<8>(weights.data + unit * weights.stride + column_);
#pragma unroll
      for (int i = 0; i < 8; ++i) sums[i] += widen(weight[i]) * units()[unit];
    }
    add_rows(sums, smaller(rows_, sizes_.hidden));
    if (threadIdx.x < width_) totals()[threadIdx.x] = gate.compute(operands.gate, totals() + threadIdx.x)[0];
    __syncthreads();

    static_assert(8 % Store::kWidth == 0, "a thread has 8 channels");
    constexpr int kVectors = 8 / Store::kWidth;
    constexpr int kPixelBytes = kVectors * sizeof(typename Store::Loaded);
    constexpr int kInFlight = kPixelBytes <= 16 ? 4 : kPixelBytes <= 32 ? 2 : 1;
    const Sums gates = load_vector<8>(totals() + column_);
    const int first_row = blockIdx.y * sizes_.pixels;
    const auto channel_of = [&](int item) { return first_channel_ + column_ + item % kVectors * Store::kWidth; };
#pragma unroll 1
    for (int first = first_pixel_ + row_; active_ && first < end_pixel_; first += kInFlight * rows_) {
      const auto pixel_of = [&](int item) { return first + item / kVectors * rows_; };
      typename Store::Loaded loaded[kInFlight * kVectors];
#pragma unroll
      for (int i = 0; i < kInFlight * kVectors; ++i)
        loaded[i] = store.load(first_row + smaller(pixel_of(i), end_pixel_ - 1), channel_of(i));
#pragma unroll
      for (int i = 0; i < kInFlight * kVectors; ++i)
        if (pixel_of(i) < end_pixel_)
          store.finish(loaded[i], first_row + pixel_of(i), channel_of(i), &gates[i % kVectors * Store::kWidth]);
    }
  }

  float* partials() const { return reinterpret_cast<float*>(dynamic_shared() + sizes_.partials_offset); }

 private:
  // Shared memory starts with the mbarrier.
  static float* totals() { return shared_memory<float>() + 4; }
  static float* units() { return totals() + kExciteThreads; }

  // Adds the sums of the first `rows` rows of threads into totals().
  void add_rows(const Sums& sums, int rows) const {
    float* table = units() + kExciteThreads;
    if (active_) store_vector(table + row_ * (pitch_ + 4) + column_, sums);
    __syncthreads();
    sum_columns<kExciteThreads>(table, rows, width_, pitch_ + 4, [](int column, float sum) { totals()[column] = sum; });
    __syncthreads();
  }

  const ExciteSizes& sizes_;
  int pitch_;
  int first_channel_;
  int width_;  // The last slice may be short.
  int first_pixel_;
  int end_pixel_;
  int rows_;  // The threads form a table, with a column for each vector of the slice.
  int row_;
  int column_;
  bool active_;
};

template <class T>
__forceinline__ void squeeze(const T* x, const T* weights, const ExciteSizes& sizes, float* parts) {
  const ExciteBlock<T> block(sizes);
  const auto staged = block.fetch(weights, 0);
  wait_for_producers();
  block.squeeze(x, staged, [&](int unit, int lane, float sum) {
    if (lane == 0) parts[(blockIdx.y * gridDim.x + blockIdx.x) * sizes.hidden + unit] = sum;
  });
}

template <class T, class Hidden, class Gate, class Store>
__forceinline__ void excite(const float* parts, const T* weights, const ExciteSizes& sizes, const Hidden& hidden,
                            const Gate& gate, const Store& store) {
  const ExciteBlock<T> block(sizes);
  const auto staged = block.fetch(weights, 0);
  const auto operands = block.fetch(hidden, gate);
  wait_for_producers();
  block.excite(parts + blockIdx.y * gridDim.x * sizes.hidden, staged, hidden, gate, operands, store);
}

#if __CUDA_ARCH__ >= 900
template <class T, class Hidden, class Gate, class Store>
__forceinline__ void squeeze_excite(const T* x, const T* first_weights, const T* second_weights,
                                    const ExciteSizes& sizes, const Hidden& hidden, const Gate& gate,
                                    const Store& store) {
  const Barrier received{shared_address(dynamic_shared())};
  if (threadIdx.x == 0) {
    received.init(1);
    received.arrive_expecting(gridDim.x * sizes.hidden * sizeof(float));
    publish_barriers();
  }
  __syncthreads();
  arrive_at_cluster();
  const ExciteBlock<T> block(sizes);
  const auto first = block.fetch(first_weights, 0);
  const auto second = block.fetch(second_weights, 1);
  const auto operands = block.fetch(hidden, gate);
  wait_for_cluster();
  wait_for_producers();

  block.squeeze(x, first, [&](int unit, int lane, float sum) {
    float* place = block.partials() + blockIdx.x * sizes.hidden + unit;
    if (gridDim.x == 1 && lane == 0) *place = sum;
    if (gridDim.x > 1 && lane < gridDim.x) send_one(lane, shared_address(place), received, sum);
  });
  if (gridDim.x == 1)
    __syncthreads();
  else
    received.wait(0);
  block.excite(block.partials(), second, hidden, gate, operands, store);
}
#endif

}  // namespace ortx::device
