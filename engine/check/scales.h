// The size of the values that are of one element's own kind. Masks, or coordinates beside scores, are of another.
#pragma once

#include "engine/check/tolerance.h"

namespace ortx {

// Elements are first parted into bands, where a wide range of magnitudes holds none of them. Within a band, each slice
// along each axis has an RMS of its own, which counts if it is too far below the band's for that to be chance.
class Scales {
 public:
  // `noise` is empty, or has the shape of `values` and holds how far rounding moves each. A kind that is small only
  // because its terms cancel then gets the scale of those terms.
  Scales(const Tensor& values, const Tolerance& tolerance, const Tensor& noise = {});

  double of(int64_t index, double value) const;  // Never more than `whole`.
  double whole() const { return whole_; }        // The RMS of the tensor.

 private:
  // Of the elements that are finite and not zero, in units of their band's top.
  struct Sums {
    double squares = 0;
    double noise = 0;
    int64_t count = 0;
  };
  struct Axis {
    int64_t stride = 1;
    std::vector<Sums> slices;
  };
  struct Band {
    int lowest_octave = 0;
    double top = 1;
    Sums sums;
    std::vector<Axis> axes;
  };

  void find_bands(const Tensor& values, Kinds kinds);
  void add_up(const Tensor& values, const Tensor& noise);
  void keep_small_slices(Band& band) const;
  size_t band_of(double value) const;
  double scale_of(const Sums& sums) const;

  double whole_;
  double least_;
  double noise_weight_;
  std::vector<Band> bands_;  // From the largest magnitudes down.
};

}  // namespace ortx
