// The expressions of a trace, each once and after its operands. Evaluating them in order is most of what a new shape
// costs.
#pragma once

#include <functional>
#include <string>

#include "engine/sizes/polynomial.h"
#include "engine/sizes/size.h"

namespace ortx {

using Ints = std::vector<int64_t>;

// The value of every size of a trace, for one request.
class SizeValues {
 public:
  SizeValues() = default;
  explicit SizeValues(Ints values) : values_(std::move(values)) {}
  int64_t operator()(Size size) const {
    return size.is_traced() ? values_[size.identity().node] : size.identity().value;
  }

 private:
  Ints values_;
};

struct Bounds {
  int64_t least = INT64_MIN;
  int64_t most = INT64_MAX;
};

struct SizeExpression {
  enum class Kind : uint8_t {
    symbol,      // Set from the request, or by the call before it.
    polynomial,  // Of nodes of the other kinds.
    operation,   // On two operands.
    call,        // Sets the symbols that follow it.
  };
  Kind kind = Kind::symbol;
  Size::Operation operation{};
  std::vector<Size> operands;
  const Polynomial* polynomial = nullptr;
  std::function<Ints(const Ints&)> function;
  Bounds range;
  std::string name;  // Of a symbol.
};

// Empty on overflow. Division by zero gives 0: whoever divides has set the condition that rules it out.
std::optional<int64_t> compute(Size::Operation operation, int64_t a, int64_t b);
Bounds range_of(Size::Operation operation, Bounds a, Bounds b);

class Tape {
 public:
  uint32_t size() const { return static_cast<uint32_t>(nodes_.size()); }
  const SizeExpression& operator[](uint32_t node) const { return nodes_[node]; }
  uint32_t add(SizeExpression expression, int64_t value);

  int64_t value(Size size) const { return size.is_traced() ? values_[size.identity().node] : size.identity().value; }
  void set(uint32_t symbol, int64_t value) { values_[symbol] = value; }
  SizeValues values() const { return SizeValues(values_); }
  // From the symbols. False if anything overflows, or a call fails.
  bool evaluate();
  std::optional<int64_t> evaluate(const Polynomial& polynomial) const;

  Bounds range(Size size) const;
  Bounds range(const Polynomial& polynomial) const;
  std::string describe(Size size) const;

 private:
  bool call(uint32_t node);
  std::string describe(uint32_t node, int depth) const;

  std::vector<SizeExpression> nodes_{1};  // Node 0 stands for no node.
  Ints values_{0};
};

}  // namespace ortx
