// A trace's conditions: setting them, learning from them, and checking them for another request.
#include <algorithm>
#include <utility>

#include "engine/sizes/trace.h"
#include "engine/support/error.h"

namespace ortx {
namespace {

constexpr size_t kMostRememberedAnswers = 1024;

struct WouldPin : std::exception {};

}  // namespace

bool Trace::test_equal(Size a, Size b) {
  a = resolve(a);
  b = resolve(b);
  if (a.identity() == b.identity()) return true;
  if (const Bounds gap = range_of_difference(a, b); gap.most < 0 || gap.least > 0) return false;

  if (a.node_ < b.node_) std::swap(a, b);
  const bool equal = tape_.value(a) == tape_.value(b);
  const bool is_new = add_condition({equal ? Condition::Kind::equal : Condition::Kind::different, a, b});
  // What holds only for a part of the plan must not change the sizes that the other parts use.
  if (is_new && equal && ledger_ == &plan_) learn_equal(a, b);
  return equal;
}

bool Trace::test_less(Size a, Size b) {
  a = resolve(a);
  b = resolve(b);
  if (const Bounds gap = range_of_difference(a, b); gap.most < 0 || gap.least >= 0) return gap.most < 0;
  const bool less = tape_.value(a) < tape_.value(b);
  add_condition({less ? Condition::Kind::less : Condition::Kind::not_less, a, b});
  return less;
}

int64_t Trace::pin(Size size) {
  size = resolve(size);
  if (size.is_traced() && !may_pin_) throw WouldPin{};
  const int64_t value = tape_.value(size);
  test_equal(size, value);
  return value;
}

bool Trace::without_pinning(const std::function<void()>& work) {
  const bool outer = std::exchange(may_pin_, false);
  try {
    work();
  } catch (const WouldPin&) {
    may_pin_ = outer;
    return false;
  } catch (...) {
    may_pin_ = outer;
    throw;
  }
  may_pin_ = outer;
  return true;
}

bool Trace::add_condition(const Condition& condition) {
  const Pair key{static_cast<uint8_t>(condition.kind), condition.a.identity(), condition.b.identity()};
  if (plan_.known.contains(key) || !ledger_->known.insert(key).second) return false;
  ledger_->conditions.push_back(condition);
  return true;
}

// Solves a = b for its newest node, if that stands alone in a term. The other nodes are older, so none depends on it.
void Trace::learn_equal(Size a, Size b) {
  std::optional<Polynomial> rest = add_multiple(polynomial_of(a), polynomial_of(b), -1);
  uint32_t newest = 0;
  for (const auto& [monomial, coefficient] : rest.value_or(Polynomial{}))
    if (!monomial.empty()) newest = std::max(newest, monomial.back());
  if (newest == 0) return;

  const auto alone = rest->extract({newest});
  const auto has_newest = [&](const auto& term) { return !term.first.empty() && term.first.back() == newest; };
  if (!alone || std::ranges::any_of(*rest, has_newest)) return;
  if (const std::optional<Size> solution = intern(divide_exactly(*rest, polynomial_of(-alone.mapped()))))
    substitute(newest, *solution);
}

// Builds again, on the replacement, every expression that depends on the node.
void Trace::substitute(uint32_t node, Size replacement) {
  replacements_[node] = replacement;
  const auto is_replaced = [&](uint32_t other) { return replacements_[other].node_ != other; };
  for (uint32_t later = node + 1, end = tape_.size(); later < end; ++later) {
    if (is_replaced(later)) continue;
    Size rebuilt = size_of(later);
    if (const Polynomial* polynomial = tape_[later].polynomial) {
      const auto is_stale = [&](const auto& term) { return std::ranges::any_of(term.first, is_replaced); };
      if (std::ranges::none_of(*polynomial, is_stale)) continue;
      rebuilt = 0;
      for (const auto& [monomial, coefficient] : *polynomial) {
        Size term = coefficient;
        for (const uint32_t factor : monomial) term = apply(Size::Operation::product, term, size_of(factor));
        rebuilt = apply(Size::Operation::sum, rebuilt, term);
      }
    } else if (tape_[later].kind == SizeExpression::Kind::operation) {
      rebuilt = apply(tape_[later].operation, tape_[later].operands[0], tape_[later].operands[1]);
    }
    replacements_[later] = resolve(rebuilt);
  }
}

int64_t Trace::decide(const std::string& question, const std::vector<Size>& arguments,
                      const std::function<int64_t(const Ints&)>& answer) {
  if (std::ranges::all_of(arguments, &Size::is_fixed)) return answer({arguments.begin(), arguments.end()});

  Trace& trace = current();
  std::vector<Size::Identity> identities;
  for (const Size argument : arguments) identities.push_back(argument.resolved().identity());
  const auto [entry, is_new] = trace.question_numbers_.try_emplace({question, identities}, trace.questions_.size());
  if (is_new) trace.questions_.push_back({question, arguments, answer});
  const int64_t result = trace.ask(trace.questions_[entry->second]);
  trace.add_condition({Condition::Kind::same_answer, entry->second, result});
  return result;
}

int64_t Trace::ask(Question& question) {
  thread_local Ints arguments;  // Asked for every product of every new shape, so it allocates nothing.
  arguments.clear();
  for (const Size argument : question.arguments) arguments.push_back(tape_.value(argument));
  if (const auto known = question.answers.find(arguments); known != question.answers.end()) return known->second;

  if (question.answers.size() == kMostRememberedAnswers) question.answers.clear();
  const Ints key = arguments;
  return question.answers[key] = question.answer(key);
}

bool Trace::evaluate() {
  verdicts_.assign(sets_.size(), std::nullopt);
  return tape_.evaluate();
}

bool Trace::fits() { return evaluate() && holds(plan_.conditions); }

bool Trace::holds(ConditionSet set) {
  std::optional<bool>& verdict = verdicts_[static_cast<size_t>(set)];
  if (!verdict) verdict = holds(sets_[static_cast<size_t>(set)]);
  return *verdict;
}

// In order, so that a question is asked only where all that came before it holds.
bool Trace::holds(const Conditions& conditions) {
  return std::ranges::all_of(conditions, [&](const Condition& condition) {
    const int64_t a = tape_.value(condition.a);
    const int64_t b = tape_.value(condition.b);
    switch (condition.kind) {
      using enum Condition::Kind;
      case equal: return a == b;
      case different: return a != b;
      case less: return a < b;
      case not_less: return a >= b;
      case same_answer: return ask(questions_[a]) == b;
    }
    return false;
  });
}

Trace::ConditionSet Trace::conditions_of(const std::function<void()>& work) {
  Ledger own;
  const std::unique_ptr<Ledger, std::function<void(Ledger*)>> restore(std::exchange(ledger_, &own),
                                                                      [this](Ledger* outer) { ledger_ = outer; });
  work();

  std::vector<Pair> key;
  for (const auto& [kind, a, b] : own.conditions)
    key.emplace_back(static_cast<uint8_t>(kind), a.identity(), b.identity());
  const auto [entry, is_new] = set_numbers_.try_emplace(std::move(key), static_cast<ConditionSet>(sets_.size()));
  if (is_new) {
    sets_.push_back(std::move(own.conditions));
    verdicts_.emplace_back(true);
  }
  return entry->second;
}

std::string Trace::describe(const Condition& condition) const {
  if (condition.kind == Condition::Kind::same_answer)
    return fmt::format("the same choice of {}", questions_[condition.a.value_].name);
  constexpr std::array kRelations{"==", "!=", "<", ">="};
  return fmt::format("{} {} {}", tape_.describe(condition.a), kRelations.at(static_cast<size_t>(condition.kind)),
                     tape_.describe(condition.b));
}

std::vector<std::string> Trace::describe(ConditionSet set) const {
  std::vector<std::string> texts;
  for (const Condition& condition : sets_[static_cast<size_t>(set)]) texts.push_back(describe(condition));
  return texts;
}

std::vector<Trace::Explanation> Trace::explain() const {
  std::vector<Explanation> result;
  for (size_t i = 0; i < plan_.conditions.size(); ++i)
    result.push_back({describe(plan_.conditions[i]), i < sources_.size() ? sources_[i] : ""});
  return result;
}

}  // namespace ortx
