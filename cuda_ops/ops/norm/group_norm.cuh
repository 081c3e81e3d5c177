// The coefficients of a group norm over a channels-last image, in one launch on sm_90. A cluster has a slice of one
// image's channels, of whole groups, and each of its blocks has a share of the pixels. The first block gathers their
// sums: the cluster's barrier says that it has set up the mbarrier `received`, which counts the bytes that arrive.
#pragma once

#include "cuda_ops/ops/helpers/column_sums.cuh"

namespace ortx::device {

// x is [images, lines, `line`, channels]. A slice has `vectors` of 8 channels, and a group `members`.
template <int Threads, class X, class Parameter>
void cluster_group_coefficients(const Strided<X, 4>& x, Divisor line, Divisor vectors, Divisor members, int share,
                                const Parameter* scale, const Parameter* bias, Divisor channels_per_parameter,
                                float epsilon, float* centre, float* factor, float* shift) {
  constexpr int kInFlight = 4;
  const int pixels = static_cast<int>(x.shape[1] * x.shape[2]);
  const int channels = static_cast<int>(x.shape[3]);
  const int pitch = 8 * static_cast<int>(vectors);
  const int first_channel = blockIdx.y * pitch;
  const int width = smaller(pitch, channels - first_channel);
  const int rows = Threads / vectors;
  const int row = static_cast<int>(threadIdx.x) / vectors;
  const int column = static_cast<int>(threadIdx.x) % vectors * 8;
  const Barrier received{shared_address(dynamic_shared())};
  float* parts = shared_memory<float>() + 4;  // [blocks, 2, pitch]
  float* table = parts + gridDim.x * 2 * pitch;

  if (threadIdx.x == 0 && blockIdx.x == 0) {
    received.init(1);
    received.arrive_expecting((gridDim.x - 1) * 2 * pitch * sizeof(float));
    publish_barriers();
  }
  __syncthreads();
  arrive_at_cluster();
  wait_for_cluster();
  wait_for_producers();

  // Each channel is measured from its first pixel, so that a large mean does not swamp the squares.
  const X* image = &x(blockIdx.z, 0, 0, first_channel);
  const int own = smaller<int>(threadIdx.x, width - 1);
  const int parameter = (first_channel + own) / channels_per_parameter;
  const float own_origin = widen(image[own]);
  const float own_scale = convert<float>(scale[parameter]);
  const float own_bias = convert<float>(bias[parameter]);
  Vector<float, 8> sums{};
  Vector<float, 8> squares{};
  if (row < rows && column < width) {
    const Vector<X, 8> origins = load_vector<8>(image + column);
    const int end = smaller<int>((blockIdx.x + 1) * share, pixels);
#pragma unroll 1
    for (int pixel = blockIdx.x * share + row; pixel < end; pixel += kInFlight * rows) {
      Vector<X, 8> values[kInFlight];
#pragma unroll
      for (int k = 0; k < kInFlight; ++k) {
        const int at = pixel + k * rows < end ? pixel + k * rows : 0;
        values[k] = load_vector<8>(image + at / line * x.strides[1] + at % line * x.strides[2] + column);
      }
#pragma unroll
      for (int i = 0; i < 8 * kInFlight; ++i) {
        const float gap = widen(values[i / 8][i % 8]) - widen(origins[i % 8]);
        sums[i % 8] += gap;
        squares[i % 8] += gap * gap;
      }
    }
  }
  if (row < rows) {
    store_vector(table + row * (2 * pitch + 4) + column, sums);
    store_vector(table + row * (2 * pitch + 4) + pitch + column, squares);
  }
  __syncthreads();
  sum_columns<Threads>(table, rows, 2 * pitch, 2 * pitch + 4, [&](int place, float sum) {
    if (blockIdx.x == 0)
      parts[place] = sum;
    else
      send_one(0, shared_address(parts + blockIdx.x * 2 * pitch + place), received, sum);
  });
  if (blockIdx.x != 0) return;

  // A thread for each channel, which then merges the channels of its group. Means are kept as origin and offset.
  received.wait(0);
  __syncthreads();
  struct Moments {
    float origin;
    float offset;
    float variance;
  };
  Moments* moments = reinterpret_cast<Moments*>(table);
  float sum = 0;
  float square = 0;
  for (int part = 0; part < gridDim.x; ++part)
    sum += parts[part * 2 * pitch + own], square += parts[(part * 2 + 1) * pitch + own];
  const float offset = sum / static_cast<float>(pixels);
  if (threadIdx.x < width) moments[own] = {own_origin, offset, square / static_cast<float>(pixels) - offset * offset};
  __syncthreads();
  if (threadIdx.x >= width) return;

  const int count = static_cast<int>(members);
  const Moments* group = moments + own / members * count;
  const auto mean_of = [&](int i) { return group[i].origin - group[0].origin + group[i].offset; };
  float mean = 0;
  for (int i = 0; i < count; ++i) mean += mean_of(i);
  mean /= static_cast<float>(count);
  float variance = 0;
  for (int i = 0; i < count; ++i) variance += group[i].variance + (mean_of(i) - mean) * (mean_of(i) - mean);
  const float own_factor = own_scale / sqrt(larger(variance / static_cast<float>(count), 0.0F) + epsilon);

  // What rounding takes from the centre goes into the shift.
  const i64 place = static_cast<i64>(blockIdx.z) * channels + first_channel + own;
  const float rounded = group[0].origin + mean;
  centre[place] = rounded;
  factor[place] = own_factor;
  shift[place] = own_bias - (group[0].origin - rounded + mean) * own_factor;
}

}  // namespace ortx::device
