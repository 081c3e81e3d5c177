// A trace's arithmetic. Its conditions are in conditions.cpp.
#include "engine/sizes/trace.h"

#include <atomic>
#include <utility>

#include "engine/support/error.h"

namespace ortx {
namespace {

thread_local Trace* current_trace = nullptr;

uint32_t next_serial() {
  static std::atomic<uint32_t> serial = 0;
  return ++serial;
}

int64_t wrapped(Size::Operation operation, uint64_t a, uint64_t b) {
  using enum Size::Operation;
  ensure(operation != gcd, "a size has no magnitude");
  return static_cast<int64_t>(operation == sum ? a + b : operation == difference ? a - b : a * b);
}

}  // namespace

Size Size::apply(Operation operation, Size a, Size b) {
  if (a.is_traced() || b.is_traced()) return Trace::current().apply(operation, a, b);
  const std::optional<int64_t> result = compute(operation, a.value_, b.value_);
  return result ? *result : wrapped(operation, a.value_, b.value_);
}
Size Size::resolved() const { return is_traced() ? Trace::current().resolve(*this) : *this; }
int64_t Size::pinned() const { return Trace::current().pin(*this); }
int64_t Size::current_value() const { return Trace::current().tape_.value(resolved()); }
bool Size::test_equal(Size a, Size b) { return Trace::current().test_equal(a, b); }
bool Size::test_less(Size a, Size b) { return Trace::current().test_less(a, b); }

Trace::Scope::Scope(Trace& trace) : outer_(std::exchange(current_trace, &trace)) {}
Trace::Scope::~Scope() { current_trace = outer_; }

Trace::Trace() : serial_(next_serial()) {}

Trace& Trace::current() {
  ensure(is_active(), "a traced size is used outside its plan");
  return *current_trace;
}

bool Trace::is_active() { return current_trace != nullptr; }

Size Trace::size_of(uint32_t node) const {
  Size size;
  size.node_ = node;
  size.trace_ = serial_;
  return size;
}

Size Trace::resolve(Size size) const {
  ensure(!size.is_traced() || size.trace_ == serial_, "a traced size is used in another plan");
  while (size.is_traced() && replacements_[size.node_].node_ != size.node_) size = replacements_[size.node_];
  return size;
}

Size Trace::add_node(SizeExpression expression, int64_t value) {
  return replacements_.emplace_back(size_of(tape_.add(std::move(expression), value)));
}

Size Trace::add_symbol(std::string name, int64_t value, int64_t least) {
  return add_node({.range = {.least = least}, .name = std::move(name)}, value);
}

std::vector<Size> Trace::call(const std::vector<Size>& arguments, std::function<Ints(const Ints&)> function) {
  Ints values;
  for (const Size argument : arguments) values.push_back(tape_.value(resolve(argument)));
  values = function(values);

  add_node({.kind = SizeExpression::Kind::call, .operands = arguments, .function = std::move(function)},
           std::ssize(values));
  std::vector<Size> results;
  for (const int64_t value : values)
    results.push_back(add_symbol(fmt::format("computed{}", tape_.size()), value, INT64_MIN));
  return results;
}

bool Trace::match(Size pattern, int64_t value) {
  if (!pattern.is_traced()) return pattern.value_ == value;
  tape_.set(pattern.node_, value);
  return value >= tape_[pattern.node_].range.least;
}

Polynomial Trace::polynomial_of(Size size) const {
  if (!size.is_traced()) return size.value_ == 0 ? Polynomial{} : Polynomial{{Monomial{}, size.value_}};
  const Polynomial* polynomial = tape_[size.node_].polynomial;
  return polynomial ? *polynomial : Polynomial{{Monomial{size.node_}, 1}};
}

std::optional<Size> Trace::intern(const std::optional<Polynomial>& polynomial) {
  if (!polynomial) return std::nullopt;
  if (polynomial->empty()) return Size(0);
  const auto& [leading, coefficient] = *polynomial->begin();
  if (leading.empty()) return Size(coefficient);
  if (polynomial->size() == 1 && leading.size() == 1 && coefficient == 1) return resolve(size_of(leading[0]));

  const std::optional<int64_t> value = tape_.evaluate(*polynomial);
  if (!value) return std::nullopt;
  const auto [entry, is_new] = polynomials_.try_emplace(*polynomial, tape_.size());
  if (is_new)
    add_node({.kind = SizeExpression::Kind::polynomial, .polynomial = &entry->first, .range = tape_.range(*polynomial)},
             *value);
  return resolve(size_of(entry->second));
}

Size Trace::apply(Size::Operation operation, Size a, Size b) {
  using enum Size::Operation;
  if (operation == quotient || operation == remainder) ensure(!test_equal(b, 0), "a size is divided by zero");
  a = resolve(a);
  b = resolve(b);
  if (!a.is_traced() && !b.is_traced()) return Size::apply(operation, a, b);
  const Pair key{static_cast<uint8_t>(operation), a.identity(), b.identity()};
  if (const auto known = results_.find(key); known != results_.end()) return resolve(known->second);

  const std::optional<int64_t> value = compute(operation, tape_.value(a), tape_.value(b));
  if (!value) return Size::apply(operation, pin(a), pin(b));
  std::optional<Size> result = simplify(operation, a, b);
  if (!result)
    result = add_node({.kind = SizeExpression::Kind::operation,
                       .operation = operation,
                       .operands = {a, b},
                       .range = range_of(operation, tape_.range(a), tape_.range(b))},
                      *value);
  return results_[key] = *result;
}

std::optional<Size> Trace::simplify(Size::Operation operation, Size a, Size b) {
  const auto divides = [&](Size divisor, Size x) { return divide_exactly(polynomial_of(x), polynomial_of(divisor)); };
  switch (operation) {
    using enum Size::Operation;
    case sum: return intern(add_multiple(polynomial_of(a), polynomial_of(b), 1));
    case difference: return intern(add_multiple(polynomial_of(a), polynomial_of(b), -1));
    case product: return intern(multiply(polynomial_of(a), polynomial_of(b)));
    case quotient: return simplify_quotient(a, b);
    case remainder: return divides(b, a) ? std::optional(Size(0)) : std::nullopt;
    case gcd:
      if (tape_.range(a).least > 0 && divides(a, b)) return a;
      return tape_.range(b).least > 0 && divides(b, a) ? std::optional(b) : std::nullopt;
    case least:
    case most: {
      const Bounds gap = range_of_difference(a, b);
      if (gap.most > 0 && gap.least < 0) return std::nullopt;
      return (gap.most <= 0) == (operation == least) ? a : b;
    }
  }
  return std::nullopt;
}

// (8 x + 7) / 8 is x, where the dividend is not negative.
std::optional<Size> Trace::simplify_quotient(Size a, Size b) {
  Polynomial dividend = polynomial_of(a);
  const auto constant = dividend.find({});
  if (constant != dividend.end() && !b.is_traced() && b.value_ > 0 && tape_.range(a).least >= 0) {
    const int64_t left_over = constant->second % b.value_ + (constant->second % b.value_ < 0 ? b.value_ : 0);
    if (const auto whole = add_multiple(dividend, polynomial_of(left_over), -1)) dividend = *whole;
  }
  return intern(divide_exactly(std::move(dividend), polynomial_of(b)));
}

Bounds Trace::range_of_difference(Size a, Size b) const {
  const Bounds apart = range_of(Size::Operation::difference, tape_.range(a), tape_.range(b));
  if (!a.is_traced() || !b.is_traced() || apart.most < 0 || apart.least > 0) return apart;
  const std::optional<Polynomial> difference = add_multiple(polynomial_of(a), polynomial_of(b), -1);
  if (!difference) return apart;
  const Bounds together = tape_.range(*difference);
  return {std::max(apart.least, together.least), std::min(apart.most, together.most)};
}

}  // namespace ortx
