#include "engine/sizes/polynomial.h"

#include <algorithm>
#include <iterator>

namespace ortx {
namespace {

constexpr size_t kMostTerms = 64;
constexpr size_t kHighestDegree = 12;

bool add_term(Polynomial& sum, const Monomial& monomial, int64_t a, int64_t b) {
  int64_t& coefficient = sum[monomial];
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product) || __builtin_add_overflow(coefficient, product, &coefficient) ||
      coefficient == INT64_MIN)
    return false;
  if (coefficient == 0) sum.erase(monomial);
  return sum.size() <= kMostTerms && monomial.size() <= kHighestDegree;
}

}  // namespace

std::optional<Polynomial> add_multiple(Polynomial a, const Polynomial& b, int64_t factor) {
  for (const auto& [monomial, coefficient] : b)
    if (!add_term(a, monomial, coefficient, factor)) return std::nullopt;
  return a;
}

std::optional<Polynomial> multiply(const Polynomial& a, const Polynomial& b) {
  Polynomial product;
  for (const auto& [left, left_coefficient] : a)
    for (const auto& [right, right_coefficient] : b) {
      Monomial both;
      std::ranges::merge(left, right, std::back_inserter(both));
      if (!add_term(product, both, left_coefficient, right_coefficient)) return std::nullopt;
    }
  return product;
}

// Long division: each round cancels the leading term.
std::optional<Polynomial> divide_exactly(Polynomial a, const Polynomial& b) {
  if (b.empty()) return std::nullopt;
  const auto& [divisor, divisor_coefficient] = *b.begin();
  Polynomial quotient;
  while (!a.empty()) {
    const auto [leading, coefficient] = *a.begin();
    if (!std::ranges::includes(leading, divisor) || coefficient == INT64_MIN || coefficient % divisor_coefficient != 0)
      return std::nullopt;
    Monomial factors;
    std::ranges::set_difference(leading, divisor, std::back_inserter(factors));
    const int64_t factor = coefficient / divisor_coefficient;

    const std::optional<Polynomial> part = multiply({{factors, factor}}, b);
    std::optional<Polynomial> rest = part ? add_multiple(std::move(a), *part, -1) : std::nullopt;
    if (!rest || !add_term(quotient, factors, factor, 1)) return std::nullopt;
    a = *std::move(rest);
  }
  return quotient;
}

}  // namespace ortx
