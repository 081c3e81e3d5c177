// The normal form of sums and products of sizes. It lets batch * tokens * 768 / (batch * tokens * 64) come out as 12,
// and lets every layer of a model share the same few expressions.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

namespace ortx {

using Monomial = std::vector<uint32_t>;  // The nodes that are multiplied, in ascending order.

struct HighestDegreeFirst {
  bool operator()(const Monomial& a, const Monomial& b) const {
    return a.size() != b.size() ? a.size() > b.size() : a < b;
  }
};

using Polynomial = std::map<Monomial, int64_t, HighestDegreeFirst>;  // No coefficient is 0.

// Each of these is empty if a coefficient would overflow, or the result would be unreasonably long.
std::optional<Polynomial> add_multiple(Polynomial a, const Polynomial& b, int64_t factor);  // a + factor * b
std::optional<Polynomial> multiply(const Polynomial& a, const Polynomial& b);
std::optional<Polynomial> divide_exactly(Polynomial a, const Polynomial& b);  // Also empty if anything is left over.

}  // namespace ortx
