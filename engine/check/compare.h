// A result against its reference, element by element.
#pragma once

#include "engine/check/tolerance.h"

namespace ortx {

// The element at which some measure of error is largest.
struct Extreme {
  double error = 0;
  Ints index;
  std::string actual;  // Empty while no element differs.
  std::string expected;
};

struct Comparison {
  std::string mismatch;        // Why the elements could not be compared: the kinds, types or shapes differ.
  std::optional<size_t> item;  // In a sequence, the tensor that this describes: the first bad one, or else the worst.
  int64_t elements = 0;
  int64_t out_of_tolerance = 0;
  int64_t not_finite_on_one_side = 0;  // These are also out of tolerance. NaN equals NaN.
  Extreme absolute;                    // This and the next two cover the elements that are finite on both sides.
  Extreme relative;
  double relative_l2 = 0;
  Extreme worst;        // The element furthest out of tolerance.
  Tolerance tolerance;  // As applied to that element, or else to the largest kind, with its scale's share in atol.
  double strain = 0;    // The largest error of a finite element, in units of what that element may have.
  bool exact = false;   // The type admits no tolerance.

  bool ok() const { return mismatch.empty() && out_of_tolerance == 0 && relative_l2 <= tolerance.relative_l2; }
};

// `noise` is how far rounding moves each element, if that has been measured.
Comparison compare_values(const Value& actual, const Value& expected, const Tolerance& tolerance,
                          const Value& noise = {});

std::string describe(const Value& value);            // float32[1,3], "sequence of 2" or "nothing"
std::string describe(const Comparison& comparison);  // One line on what is wrong. Empty if nothing is.
std::string describe_element(const Tensor& tensor, int64_t index);

}  // namespace ortx
