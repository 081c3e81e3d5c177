// What planning did with the sizes of a request: see size.h. A trace serves one thread at a time.
#pragma once

#include <deque>
#include <memory>
#include <set>

#include "engine/sizes/tape.h"

namespace ortx {

// Something that held while a plan, or a part of one, was made.
struct Condition {
  enum class Kind : uint8_t { equal, different, less, not_less, same_answer };
  Kind kind;
  Size a;  // For same_answer, the question's number and the answer.
  Size b;
};
using Conditions = std::vector<Condition>;

class Trace {
 public:
  // Makes a trace the one that this thread's sizes belong to.
  class Scope {
   public:
    explicit Scope(Trace& trace);
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    Trace* outer_;
  };

  Trace();
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;
  static Trace& current();
  static bool is_active();

  // A size of the request. The plan serves no request in which it is under `least`.
  Size add_symbol(std::string name, int64_t value, int64_t least);
  // The results of a function that is run again for each request. It must hold no traced size.
  std::vector<Size> call(const std::vector<Size>& arguments, std::function<Ints(const Ints&)> function);
  // The same for a choice that planning then depends on, such as a tile: the answer is pinned. Answers are remembered,
  // and questions with one name share them.
  static int64_t decide(const std::string& question, const std::vector<Size>& arguments,
                        const std::function<int64_t(const Ints&)>& answer);

  // Runs `work` unless it would pin a size, in which case it is cut short, and this returns false.
  bool without_pinning(const std::function<void()>& work);

  // For another request: `match` each of its sizes with what stood for it in the first, and then ask `fits`.
  bool match(Size pattern, int64_t value);
  bool fits();
  // Only evaluates, whatever the conditions say.
  bool evaluate();
  SizeValues values() const { return tape_.values(); }

  // Runs `work`, and returns its conditions in place of adding them to those of the whole plan.
  // The layers of a model have the same ones, so each set is checked once for each request.
  enum class ConditionSet : uint32_t {};
  ConditionSet conditions_of(const std::function<void()>& work);
  bool holds(ConditionSet set);
  std::vector<std::string> describe(ConditionSet set) const;

  // Says what set the plan's conditions that have no source yet.
  template <class Describe>
  void blame(const Describe& source) {
    if (sources_.size() < plan_.conditions.size()) sources_.resize(plan_.conditions.size(), source());
  }
  struct Explanation {
    std::string condition;
    std::string source;
  };
  std::vector<Explanation> explain() const;
  std::string describe(Size size) const { return tape_.describe(resolve(size)); }
  size_t expression_count() const { return tape_.size() - 1; }

 private:
  friend class Size;
  using Pair = std::tuple<uint8_t, Size::Identity, Size::Identity>;

  struct Ledger {
    Conditions conditions;
    std::set<Pair> known;
  };
  struct Question {
    std::string name;
    std::vector<Size> arguments;
    std::function<int64_t(const Ints&)> answer;
    std::map<Ints, int64_t> answers;
  };

  Size size_of(uint32_t node) const;
  Size resolve(Size size) const;
  Size add_node(SizeExpression expression, int64_t value);
  Polynomial polynomial_of(Size size) const;
  std::optional<Size> intern(const std::optional<Polynomial>& polynomial);

  Size apply(Size::Operation operation, Size a, Size b);
  std::optional<Size> simplify(Size::Operation operation, Size a, Size b);
  std::optional<Size> simplify_quotient(Size a, Size b);
  Bounds range_of_difference(Size a, Size b) const;

  bool test_equal(Size a, Size b);
  bool test_less(Size a, Size b);
  int64_t pin(Size size);
  bool add_condition(const Condition& condition);
  void learn_equal(Size a, Size b);
  void substitute(uint32_t node, Size replacement);
  bool holds(const Conditions& conditions);
  std::string describe(const Condition& condition) const;
  int64_t ask(Question& question);

  uint32_t serial_;
  Tape tape_;
  std::vector<Size> replacements_{1};  // For each node: itself, or a simpler size that a condition makes equal to it.
  std::map<Polynomial, uint32_t> polynomials_;
  std::map<Pair, Size> results_;
  std::deque<Question> questions_;
  std::map<std::pair<std::string, std::vector<Size::Identity>>, size_t> question_numbers_;

  std::vector<Conditions> sets_;
  std::map<std::vector<Pair>, ConditionSet> set_numbers_;
  std::vector<std::optional<bool>> verdicts_;  // On each set, for the request at hand.

  bool may_pin_ = true;
  Ledger plan_;
  Ledger* ledger_ = &plan_;
  std::vector<std::string> sources_;
};

}  // namespace ortx
