// What each reduction computes, and the portable pass. A reducer of elements X has
//
//   State start()                               that of no elements
//   State add(State, Compute<X> x, i64 index)   a thread adds its elements in ascending order of index
//   State merge(State, State)                   in any order
//   void write(Y* y, i64 i, State)              the i-th result
#pragma once

#include "cuda_ops/ops/helpers/quick_math.cuh"
#include "cuda_ops/ops/reduce/reduce_pass.cuh"

namespace ortx::device {
namespace reducers {

// In the order of ortx::Reduction, whose max, min and log_sum_exp have reducers of their own.
enum Kind { sum, mean, product = 4, l1, l2, sum_square, log_sum, lp = 10 };

template <class X, int kKind>
struct Total {
  static constexpr bool kReal = is_float<X> || kKind == l2 || kKind >= log_sum;
  // Integers wrap around, which only unsigned arithmetic does safely.
  using State = Conditional<is_float<X>, Compute<X>, Conditional<kReal, double, u64>>;
  ReducePass pass;

  State start() const { return kKind == product ? 1 : 0; }
  State merge(State a, State b) const { return kKind == product ? a * b : a + b; }
  State add(State total, Compute<X> x, i64) const {
    const auto value = static_cast<State>(x);
    if constexpr (kKind == l1)
      return total + (x < 0 ? -value : value);
    else if constexpr (kKind == l2 || kKind == sum_square)
      return total + value * value;
    else if constexpr (kKind == lp)
      return total + pow(fabs(value), static_cast<State>(pass.parameter));
    else
      return merge(total, value);
  }
  template <class Y>
  void write(Y* y, i64 i, State total) const {
    using Sum = Accumulator<X>;
    if constexpr (kKind == mean)
      y[i] = convert<Y>(static_cast<Sum>(total) / static_cast<Sum>(kReal ? pass.terms : larger<i64>(pass.terms, 1)));
    else if constexpr (kKind == l2)
      y[i] = convert<Y>(sqrt(total));
    else if constexpr (kKind == log_sum)
      y[i] = convert<Y>(log(total));
    else if constexpr (kKind == lp)
      y[i] = convert<Y>(pow(total, static_cast<State>(1 / pass.parameter)));
    else
      y[i] = convert<Y>(total);
  }
};

template <class X, bool kLargest>
struct Extreme {
  using State = Compute<X>;
  ReducePass pass;

  State start() const { return kLargest ? lowest<X>() : highest<X>(); }
  State merge(State a, State b) const { return extreme_of<kLargest>(a, b); }
  State add(State best, State x, i64) const { return merge(best, x); }
  template <class Y>
  void write(Y* y, i64 i, State best) const {
    y[i] = convert<Y>(best);
  }
};

template <class X, bool kLargest, bool kLast, class Index>
struct Winner {
  struct State {
    Compute<X> value;
    Index index;
  };
  ReducePass pass;

  static bool beats(Compute<X> a, Compute<X> b) { return b == b && !(kLargest ? a <= b : a >= b); }
  // This can tie only in a row of nothing but the weakest value, where 0 is the first index and loses to the last.
  State start() const { return {kLargest ? lowest<X>() : highest<X>(), 0}; }
  State add(State best, Compute<X> x, i64 index) const {
    const bool wins = kLast ? !beats(best.value, x) : beats(x, best.value);
    return {wins ? x : best.value, wins ? static_cast<Index>(index) : best.index};
  }
  State merge(State a, State b) const {
    const bool wins =
        (kLast ? b.index > a.index : b.index < a.index) ? !beats(a.value, b.value) : beats(b.value, a.value);
    return {wins ? b.value : a.value, wins ? b.index : a.index};
  }
  void write(i64* y, i64 i, State best) const { y[i] = best.index; }
};

// The sum of exp(x - peak), where the peak is the largest x so far.
template <class X>
struct LogSumExp {
  using Real = Conditional<is_float<X>, Compute<X>, double>;
  struct State {
    Real peak;
    Real sum;
  };
  ReducePass pass;

  State start() const { return {-infinity(), 0}; }
  State merge(State a, State b) const {
    const Real ratio = a.peak == b.peak ? 1 : quick_exp(-fabs(a.peak - b.peak));  // Equal infinities have no gap.
    return b.peak > a.peak ? State{b.peak, a.sum * ratio + b.sum} : State{a.peak, b.sum * ratio + a.sum};
  }
  State add(State state, Compute<X> x, i64) const { return merge(state, {static_cast<Real>(x), 1}); }
  template <class Y>
  void write(Y* y, i64 i, State state) const {
    y[i] = convert<Y>(state.peak + log(state.sum));
  }
};

// Writes {peak, the sum's logarithm or reciprocal}. For the logarithm, the sum leaves out the peak's own 1, which would
// absorb the small terms that a dominant element's result consists of.
template <class X, bool kLogarithm>
struct SoftmaxStatistics : LogSumExp<X> {
  using Real = Compute<X>;
  using State = typename LogSumExp<X>::State;

  State start() const { return {-infinity(), kLogarithm ? Real(-1) : Real(0)}; }
  State merge(State a, State b) const {
    if constexpr (kLogarithm) (b.peak > a.peak ? a.sum : b.sum) += 1;
    return LogSumExp<X>::merge(a, b);
  }
  State add(State state, Real x, i64) const { return merge(state, {x, kLogarithm ? Real(0) : Real(1)}); }
  static Real finish(State state) {
    if (isinf(state.peak)) return quiet_nan();  // As exp(peak - peak) would be.
    return kLogarithm ? log1p(state.sum) : 1 / state.sum;
  }
  void write(Real* y, i64 i, State state) const {
    y[2 * i] = state.peak;
    y[2 * i + 1] = finish(state);
  }
};

// Welford's running mean and variance. The mean is origin + offset, where the origin is one of the elements, so that
// a mean far larger than the deviation costs no accuracy. Writes {origin, offset, 1 / sqrt(variance + epsilon)}.
template <class X, bool kCentres>
struct Moments {
  using Real = Compute<X>;
  struct State {
    Real count;
    Real origin;
    Real offset;
    Real squares;
  };
  ReducePass pass;

  State start() const { return {}; }
  State add(State state, Real x, i64) const {
    if constexpr (!kCentres) return {0, 0, 0, state.squares + x * x};
    const Real origin = state.count == 0 ? x : state.origin;
    const Real gap = x - origin - state.offset;
    const Real offset = state.offset + quick_divide<Real>(gap, state.count + 1);
    return {state.count + 1, origin, offset, state.squares + gap * (x - origin - offset)};
  }
  State merge(State a, State b) const {
    if constexpr (!kCentres) return {0, 0, 0, a.squares + b.squares};
    if (a.count == 0) return b;
    if (b.count == 0) return a;
    const Real gap = (b.origin - a.origin) + (b.offset - a.offset);
    const Real step = gap * quick_divide(b.count, a.count + b.count);
    return {a.count + b.count, a.origin, a.offset + step, a.squares + b.squares + gap * step * a.count};
  }
  void write(Real* y, i64 i, State state) const {
    y[3 * i] = state.origin;
    y[3 * i + 1] = pass.terms == 0 ? quiet_nan() : state.offset;
    y[3 * i + 2] = 1 / sqrt(state.squares / static_cast<Real>(pass.terms) + static_cast<Real>(pass.parameter));
  }
};

}  // namespace reducers

// A reducer's place among the passes: all but the first read states, and all but the last write them.
template <class X, class Reducer, bool kFirst, bool kLast>
struct Stage : Reducer {
  using State = typename Reducer::State;
  using Input = Conditional<kFirst, X, State>;
  static_assert((sizeof(State) & (sizeof(State) - 1)) == 0, "states are moved as vectors");

  explicit Stage(const ReducePass& pass) : Reducer{pass} {}

  State absorb(State state, Input input, i64 index) const {
    if constexpr (kFirst)
      return this->add(state, widen(input), index);
    else
      return this->merge(state, input);
  }
  template <class Y>
  void emit(Y* y, i64 i, State state) const {
    if constexpr (kLast)
      this->write(y, i, state);
    else
      reinterpret_cast<State*>(y)[i] = state;
  }
};

template <class Step, class Y>
void reduce_serially(i64 i, const void* input, Y* y, ReducePass pass) {
  const Step step(pass);
  i64 chunk = i;
  const i64 inner = split_off(chunk, pass.inner);
  const i64 outer = split_off(chunk, pass.outer);
  const auto* x = static_cast<const typename Step::Input*>(input) + outer * pass.length * pass.inner + inner;
  const i64 end = smaller((chunk + 1) * pass.chunk_length, pass.length);
  auto state = step.start();
  for (i64 k = chunk * pass.chunk_length; k < end; ++k) state = step.absorb(state, x[k * pass.inner], k);
  step.emit(y, i, state);
}

}  // namespace ortx::device
