// Positions are kept in double: in float, one in an image 4,000 pixels wide is already off by 1/4,000 of a pixel.
#pragma once

#include "cuda_ops/device/prelude.cuh"

namespace ortx::device {

enum GridPadding { kPadWithZeros, kPadWithBorder, kPadWithReflection };  // As GridSample::Padding.

// What a coordinate reads along one axis: 1 pixel for the nearest, 2 for linear and 4 for cubic interpolation.
template <int Taps>
struct AxisTaps {
  i64 pixels[Taps];  // -1 for one that counts as zero.
  double weights[Taps];

  void place(double position, i64 size, int padding, bool align_corners) {
    if (padding == kPadWithBorder) position = clamp(position, -2.0, size + 1.0);
    const bool finite = position - position == 0;
    const double base = Taps == 1 ? rint(position) : floor(position);
    const double t = position - base;
    const double period = align_corners ? larger(2.0 * (size - 1), 1.0) : 2.0 * size;
    for (int k = 0; k < Taps; ++k) {
      double pixel = base + (Taps == 4 ? k - 1 : k);
      if (padding == kPadWithReflection) {
        pixel -= floor(pixel / period) * period;
        if (pixel >= size) pixel = period - pixel - (align_corners ? 0 : 1);
      }
      if (padding != kPadWithZeros) pixel = clamp(pixel, 0.0, size - 1.0);
      pixels[k] = finite && pixel >= 0 && pixel < size ? static_cast<i64>(pixel) : -1;
      const double s = k < Taps / 2 ? t : 1 - t;  // How far the nearer pixel on this side is.
      if constexpr (Taps == 4)
        weights[k] = k == 0 || k == 3 ? -0.75 * s * (1 - s) * (1 - s) : 1 + s * s * (1.25 * s - 2.25);
      else
        weights[k] = 1 - s;
    }
  }
};

template <int Taps, class T, int Rank, class Position>
void grid_sample(i64 i, Strided<T, Rank> x, const Position* grid, i64 points, int padding, bool align_corners,
                 bool in_pixels, T* y) {
  constexpr int kAxes = Rank - 2;
  Dims<Rank> index{};
  index[0] = i / points / x.shape[1];
  index[1] = i / points % x.shape[1];
  grid += (index[0] * points + i % points) * kAxes;
  AxisTaps<Taps> taps[kAxes];
  i64 corners = 1;
  for (int axis = 0; axis < kAxes; ++axis) {
    const i64 size = x.shape[2 + axis];
    double position = widen(grid[kAxes - 1 - axis]);
    if (!in_pixels) position = 0.5 * (align_corners ? (position + 1) * (size - 1) : (position + 1) * size - 1);
    taps[axis].place(position, size, padding, align_corners);
    corners *= Taps;
  }
  double sum = 0;
  for (i64 corner = 0; corner < corners; ++corner) {
    double weight = 1;
    bool inside = true;
    i64 digits = corner;
    for (int axis = kAxes - 1; axis >= 0; --axis, digits /= Taps) {
      index[2 + axis] = taps[axis].pixels[digits % Taps];
      weight *= taps[axis].weights[digits % Taps];
      inside = inside && index[2 + axis] >= 0;
    }
    if constexpr (Taps == 1)
      y[i] = inside ? x[index] : T{};
    else if (inside)
      sum += weight * widen(x[index]);
  }
  if constexpr (Taps > 1) y[i] = convert<T>(sum);
}

// The evenly spaced samples of one bin along one axis.
struct BinSamples {
  double start;
  double length;
  double count;

  BinSamples(double from, double to, double scale, bool half_pixel, i64 bin, i64 bins, i64 ratio) {
    const double extent = scale * (to - from);
    length = (half_pixel ? extent : larger(extent, 1.0)) / bins;
    start = scale * from - (half_pixel ? 0.5 : 0) + bin * length;
    count = ratio > 0 ? ratio : ceil(static_cast<float>(length));
  }
  // Whether sample k lies within a pixel of the image, and if so its taps.
  bool place(int k, i64 size, AxisTaps<2>& taps) const {
    const double position = start + length * (k + 0.5) / count;
    taps.place(clamp(position, 0.0, size - 1.0), size, kPadWithBorder, false);
    return position >= -1 && position <= size;
  }
};

template <class T>
void roi_align(i64 i, Strided<T, 4> x, const T* regions, const i64* images, Dims<4> shape, double scale, i64 ratio,
               i64 most_samples, bool half_pixel, bool takes_max, Fault bad_region, T* y) {
  const Dims<4> at = unravel(i, shape);
  const T* box = regions + 4 * at[0];
  const i64 image = images[at[0]];
  const BinSamples down(widen(box[1]), widen(box[3]), scale, half_pixel, at[2], shape[2], ratio);
  const BinSamples across(widen(box[0]), widen(box[2]), scale, half_pixel, at[3], shape[3], ratio);
  y[i] = T{};
  if (image < 0 || image >= x.shape[0] || !(down.count <= most_samples && across.count <= most_samples))
    return bad_region.raise();
  if (down.count < 1 || across.count < 1) return;
  double result = takes_max ? lowest<double>() : 0;
  AxisTaps<2> rows;
  AxisTaps<2> columns;
  for (int r = 0; r < down.count; ++r) {
    const bool row_inside = down.place(r, x.shape[2], rows);
    for (int c = 0; c < across.count; ++c) {
      const bool inside = across.place(c, x.shape[3], columns) && row_inside;
      for (int corner = 0; corner < 4; ++corner) {
        const double weight = rows.weights[corner / 2] * columns.weights[corner % 2];
        const double term =
            inside ? weight * widen(x(image, at[1], rows.pixels[corner / 2], columns.pixels[corner % 2])) : 0;
        result = takes_max ? larger(result, term) : result + term;
      }
    }
  }
  y[i] = convert<T>(takes_max ? result : result / (down.count * across.count));
}

// The pixels of one bin along one axis: from `begin` to before `end`.
struct BinPixels {
  i64 begin;
  i64 end;

  BinPixels(double from, double to, double scale, i64 bin, i64 bins, i64 size) {
    const double first = round(static_cast<float>(from * scale));
    const double extent = larger(round(static_cast<float>(to * scale)) - first + 1, 1.0);
    begin = clamp<i64>(convert<i64>(first + floor(bin * extent / bins)), 0, size);
    end = clamp<i64>(convert<i64>(first + ceil((bin + 1) * extent / bins)), 0, size);
  }
};

template <class T>
void max_roi_pool(i64 i, Strided<T, 4> x, const T* regions, Dims<4> shape, double scale, Fault bad_region, T* y) {
  const Dims<4> at = unravel(i, shape);
  const T* region = regions + 5 * at[0];
  const double image = widen(region[0]);
  y[i] = T{};
  if (!(image >= 0 && image < x.shape[0])) return bad_region.raise();
  const BinPixels rows(widen(region[2]), widen(region[4]), scale, at[2], shape[2], x.shape[2]);
  const BinPixels columns(widen(region[1]), widen(region[3]), scale, at[3], shape[3], x.shape[3]);
  if (rows.begin >= rows.end || columns.begin >= columns.end) return;
  Compute<T> peak = lowest<T>();
  for (i64 row = rows.begin; row < rows.end; ++row)
    for (i64 column = columns.begin; column < columns.end; ++column)
      peak = larger(peak, widen(x(image, at[1], row, column)));
  y[i] = convert<T>(peak);
}

}  // namespace ortx::device
