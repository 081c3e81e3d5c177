#include "engine/check/scales.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "engine/check/summary.h"

namespace ortx {
namespace {

constexpr int64_t kBlock = 4096;
constexpr int kOctaves = 2047;  // The exponents of a finite double.
constexpr int kOctaveOfOne = 1023;
constexpr int kLeastGap = 2;  // Empty octaves between two bands.
constexpr size_t kMostBands = 8;
constexpr int64_t kLeastSlice = 3;
constexpr double kChance = 1e-4;     // That a tensor of normal values seems to have a second kind.
constexpr double kLeastMask = 1000;  // Negative values of this size are a mask, however few others there are.
constexpr double kNoiseMargin = 4;   // How many times the RMS of its kind's noise an element may be off.

int octave_of(double value) { return static_cast<int>(std::bit_cast<uint64_t>(std::abs(value)) >> 52); }

long double top_of(int octave) { return std::ldexp(1.0L, octave + 1 - kOctaveOfOne); }

// Calls body(index, value, noise) for each element that is finite and not zero.
template <class Body>
void for_each_sized(const Tensor& values, const Tensor& noise, const Body& body) {
  Doubles block;
  Doubles noises;
  for (int64_t first = 0; first < values.size(); first += kBlock) {
    block.resize(std::min<int64_t>(kBlock, values.size() - first));
    noises.resize(block.size());
    values.read<double>(first, block);
    if (noise.on_host()) noise.read<double>(first, noises);
    for (int64_t i = 0; i < std::ssize(block); ++i)
      if (block[i] != 0 && std::isfinite(block[i])) body(first + i, block[i], noises[i]);
  }
}

// The elements of some neighbouring octaves.
struct Crowd {
  int64_t count = 0;
  int64_t positive = 0;
  long double squares = 0;  // Taking each element for the top of its octave.

  // Whether the `others`, which are all below `limit`, are more than this crowd's own tail. That tail would have a
  // Poisson count.
  bool is_apart_from(int64_t others, long double limit) const {
    const long double rms = std::sqrt(squares / count);
    if (positive == 0 && rms >= kLeastMask) return true;
    const long double likely = (count + others) * limit / rms;
    return others * (std::log(others / likely) - 1) > -std::log(kChance);
  }
};

}  // namespace

Scales::Scales(const Tensor& values, const Tolerance& tolerance, const Tensor& noise)
    : whole_(summarize(values).rms),
      least_(tolerance.least_scale * std::min(whole_, 1.0)),
      noise_weight_(kNoiseMargin / tolerance.rms_share) {
  if (tolerance.kinds == Kinds::none) return;
  find_bands(values, tolerance.kinds);
  add_up(values, noise);
  for (Band& band : bands_) keep_small_slices(band);
}

void Scales::find_bands(const Tensor& values, Kinds kinds) {
  std::vector<Crowd> octaves(kOctaves);
  int64_t below = 0;
  for_each_sized(values, {}, [&](int64_t, double value, double) {
    Crowd& octave = octaves[octave_of(value)];
    ++octave.count;
    octave.positive += value > 0 ? 1 : 0;
    ++below;
  });

  Crowd crowd;
  for (int octave = kOctaves - 1; below > 0; --octave) {
    if (octaves[octave].count == 0) continue;
    if (bands_.empty() || (bands_.back().lowest_octave - octave > kLeastGap && bands_.size() < kMostBands &&
                           crowd.is_apart_from(below, top_of(octave)))) {
      bands_.push_back({.top = static_cast<double>(top_of(octave - 1))});
      crowd = {};
    }
    bands_.back().lowest_octave = octave;
    crowd.count += octaves[octave].count;
    crowd.positive += octaves[octave].positive;
    crowd.squares += octaves[octave].count * top_of(octave) * top_of(octave);
    below -= octaves[octave].count;
  }

  if (kinds != Kinds::by_size_and_axis) return;
  for (Band& band : bands_)
    for (int64_t axis = values.rank() - 1, stride = 1; axis >= 0; stride *= values.shape()[axis--])
      if (const int64_t length = values.shape()[axis]; length > 1 && values.size() / length >= kLeastSlice)
        band.axes.push_back({.stride = stride, .slices = std::vector<Sums>(length)});
}

void Scales::add_up(const Tensor& values, const Tensor& noise) {
  for_each_sized(values, noise, [&](int64_t index, double value, double moved) {
    Band& band = bands_[band_of(value)];
    const double size = value / band.top;
    const double change = moved / band.top;
    const auto add_to = [&](Sums& sums) {
      sums.squares += size * size;
      sums.noise += change * change;
      ++sums.count;
    };
    add_to(band.sums);
    for (Axis& axis : band.axes) add_to(axis.slices[index / axis.stride % std::ssize(axis.slices)]);
  });
}

// The RMS of n normal values is below t times their deviation with a probability of at most (t * sqrt(e))^n.
void Scales::keep_small_slices(Band& band) const {
  const auto rms = [](const Sums& sums) { return std::sqrt(sums.squares / static_cast<double>(sums.count)); };
  for (Axis& axis : band.axes) {
    const double chance = kChance / static_cast<double>(axis.slices.size());
    for (Sums& slice : axis.slices) {
      if (slice.count == 0) continue;
      const double share = std::pow(chance, 1 / static_cast<double>(slice.count)) / std::sqrt(std::numbers::e);
      if (rms(slice) >= share * rms(band.sums)) slice = {};
    }
  }
  std::erase_if(band.axes, [](const Axis& axis) {
    return std::ranges::all_of(axis.slices, [](const Sums& slice) { return slice.count == 0; });
  });
}

size_t Scales::band_of(double value) const {
  size_t band = 0;
  while (band + 1 < bands_.size() && octave_of(value) < bands_[band].lowest_octave) ++band;
  return band;
}

double Scales::scale_of(const Sums& sums) const {
  const auto count = static_cast<double>(sums.count);
  return std::max(std::sqrt(sums.squares / count), noise_weight_ * std::sqrt(sums.noise / count));
}

double Scales::of(int64_t index, double value) const {
  if (bands_.empty()) return whole_;
  const Band& band = bands_[band_of(value)];
  double scale = scale_of(band.sums);
  for (const Axis& axis : band.axes)
    if (const Sums& slice = axis.slices[index / axis.stride % std::ssize(axis.slices)]; slice.count > 0)
      scale = std::min(scale, scale_of(slice));
  return std::min(whole_, std::max(least_, scale * band.top));
}

}  // namespace ortx
