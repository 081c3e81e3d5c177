#include "engine/sizes/tape.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "engine/support/error.h"

namespace ortx {
namespace {

constexpr int kDeepestDescription = 4;

// Exact for every int64_t, and it cannot overflow here.
struct WideBounds {
  long double least;
  long double most;

  WideBounds(long double least, long double most) : least(least), most(most) {}
  WideBounds(Bounds bounds) : WideBounds(bounds.least, bounds.most) {}
  WideBounds operator+(WideBounds other) const { return {least + other.least, most + other.most}; }
  WideBounds operator*(WideBounds other) const {
    const auto [low, high] =
        std::minmax({least * other.least, least * other.most, most * other.least, most * other.most});
    return {low, high};
  }
  // A request for which an expression overflows never uses the plan.
  Bounds narrowed() const {
    const auto narrow = [](long double x) {
      return static_cast<int64_t>(std::clamp<long double>(x, INT64_MIN, INT64_MAX));
    };
    return {narrow(least), narrow(most)};
  }
};

}  // namespace

std::optional<int64_t> compute(Size::Operation operation, int64_t a, int64_t b) {
  int64_t result = 0;
  const auto unless = [&](bool overflows) { return overflows ? std::nullopt : std::optional(result); };
  switch (operation) {
    using enum Size::Operation;
    case sum: return unless(__builtin_add_overflow(a, b, &result));
    case difference: return unless(__builtin_sub_overflow(a, b, &result));
    case product: return unless(__builtin_mul_overflow(a, b, &result));
    case quotient: return b == -1 ? compute(difference, 0, a) : b == 0 ? 0 : a / b;
    case remainder: return b == -1 || b == 0 ? 0 : a % b;
    case least: return std::min(a, b);
    case most: return std::max(a, b);
    case gcd: return a == INT64_MIN || b == INT64_MIN ? std::nullopt : std::optional(std::gcd(a, b));
  }
  return std::nullopt;
}

Bounds range_of(Size::Operation operation, Bounds a, Bounds b) {
  const bool natural = a.least >= 0 && b.least > 0;
  switch (operation) {
    using enum Size::Operation;
    case sum: return (WideBounds(a) + b).narrowed();
    case difference: return (WideBounds(a) + WideBounds(b) * WideBounds(-1, -1)).narrowed();
    case product: return (WideBounds(a) * b).narrowed();
    case quotient: return natural ? Bounds{a.least / b.most, a.most / b.least} : Bounds{};
    case remainder: return natural ? Bounds{0, std::min(a.most, b.most - 1)} : Bounds{};
    case least: return {std::min(a.least, b.least), std::min(a.most, b.most)};
    case most: return {std::max(a.least, b.least), std::max(a.most, b.most)};
    case gcd: return {0, INT64_MAX};
  }
  return {};
}

uint32_t Tape::add(SizeExpression expression, int64_t value) {
  nodes_.push_back(std::move(expression));
  values_.push_back(value);
  return size() - 1;
}

bool Tape::evaluate() {
  for (uint32_t node = 1; node < size(); ++node) {
    const SizeExpression& expression = nodes_[node];
    std::optional<int64_t> result = values_[node];
    switch (expression.kind) {
      using enum SizeExpression::Kind;
      case symbol: break;
      case polynomial: result = evaluate(*expression.polynomial); break;
      case operation:
        result = compute(expression.operation, value(expression.operands[0]), value(expression.operands[1]));
        break;
      case call:
        if (!this->call(node)) return false;
    }
    if (!result) return false;
    values_[node] = *result;
  }
  return true;
}

std::optional<int64_t> Tape::evaluate(const Polynomial& polynomial) const {
  int64_t sum = 0;
  bool overflows = false;
  for (const auto& [monomial, coefficient] : polynomial) {
    int64_t term = coefficient;
    for (const uint32_t factor : monomial) overflows |= __builtin_mul_overflow(term, values_[factor], &term);
    overflows |= __builtin_add_overflow(sum, term, &sum);
  }
  return overflows ? std::nullopt : std::optional(sum);
}

bool Tape::call(uint32_t node) {
  Ints arguments;
  for (const Size operand : nodes_[node].operands) arguments.push_back(value(operand));
  try {
    const Ints results = nodes_[node].function(arguments);
    if (std::ssize(results) != values_[node]) return false;
    std::ranges::copy(results, values_.begin() + node + 1);
    return true;
  } catch (const Error&) {
    return false;  // Planning afresh for this request will say what is wrong, and where.
  }
}

Bounds Tape::range(Size size) const {
  const auto [value, node] = size.identity();
  return size.is_traced() ? nodes_[node].range : Bounds{value, value};
}

Bounds Tape::range(const Polynomial& polynomial) const {
  WideBounds sum(0, 0);
  for (const auto& [monomial, coefficient] : polynomial) {
    WideBounds term(Bounds{coefficient, coefficient});
    for (const uint32_t factor : monomial) term = term * nodes_[factor].range;
    sum = sum + term;
  }
  return sum.narrowed();
}

std::string Tape::describe(Size size) const {
  return size.is_traced() ? describe(size.identity().node, 0) : std::to_string(size.identity().value);
}

std::string Tape::describe(uint32_t node, int depth) const {
  const SizeExpression& expression = nodes_[node];
  if (expression.kind == SizeExpression::Kind::symbol) return expression.name;
  if (depth == kDeepestDescription) return "...";

  std::vector<std::string> parts;
  if (!expression.polynomial) {
    constexpr std::array kNames{"sum", "difference", "product", "div", "mod", "min", "max", "gcd"};
    for (const Size operand : expression.operands)
      parts.push_back(operand.is_traced() ? describe(operand.identity().node, depth + 1) : describe(operand));
    return fmt::format("{}({})", kNames.at(static_cast<size_t>(expression.operation)), fmt::join(parts, ", "));
  }
  for (const auto& [monomial, coefficient] : *expression.polynomial) {
    std::vector<std::string> factors;
    if (coefficient != 1 || monomial.empty()) factors.push_back(std::to_string(coefficient));
    for (const uint32_t factor : monomial) factors.push_back(describe(factor, depth + 1));
    parts.push_back(fmt::to_string(fmt::join(factors, "*")));
  }
  return fmt::to_string(fmt::join(parts, " + "));
}

}  // namespace ortx
