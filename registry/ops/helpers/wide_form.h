#pragma once

#include "engine/values/tensor.h"

namespace ortx {

// Calls visit(T{}) with the wide form that holds every value of a real type.
template <class Visit>
void with_wide_form(DType type, const Visit& visit) {
  if (is_float(type))
    visit(double{});
  else if (is_signed_integer(type))
    visit(int64_t{});
  else
    visit(uint64_t{});
}

// The same for sums and products, in which signed integers wrap around as unsigned ones do.
template <class Visit>
void with_wrapping_form(DType type, const Visit& visit) {
  if (is_float(type))
    visit(double{});
  else
    visit(uint64_t{});
}

}  // namespace ortx
