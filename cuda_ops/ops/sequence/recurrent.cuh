// The equations of RNN, GRU and LSTM for one hidden unit, and the kernel that takes one step.
#pragma once

#include "cuda_ops/ops/helpers/quick_math.cuh"
#include "cuda_ops/ops/sequence/recurrent_settings.cuh"

namespace ortx::device {

// gru resets the state before it multiplies it, so its step has two phases; linear_gru does so after.
enum class CellKind { rnn, gru, linear_gru, lstm };

// All dense. Inputs that the node omits are there too, filled with their defaults.
template <class X, class Weight, class Y, class Final>
struct RecurrenceArrays {
  using Real = Compute<X>;
  const X* x;             // [steps, batch, directions, gates, hidden]
  const Weight* weights;  // [directions, gates, hidden, hidden]
  const Real* bias;       // [directions, 2, gates, hidden]
  const Real* peepholes;  // [directions, 3, hidden]
  const int* lengths;     // [batch]
  Y* y;                   // [steps, batch, directions, hidden]
  Final* final_hidden;    // [directions, batch, hidden], like every state.
  Final* final_cell;
  Fault bad_length;
};

template <class Real>
Real sigmoid_of(Real x) {
  return quick_divide<Real>(1, 1 + quick_exp(-x));
}

template <class Real>
Real activate(const ActivationCall& call, Real x) {
  enum : i64 { kSigmoid, kTanh, kRelu, kAffine, kLeaky, kThresholded, kScaledTanh, kHardSigmoid, kElu, kSoftsign };
  const auto alpha = static_cast<Real>(call.alpha);
  const auto beta = static_cast<Real>(call.beta);
  switch (call.kind) {
    case kSigmoid: return sigmoid_of(x);
    case kTanh: return tanh(x);
    case kRelu: return x < 0 ? 0 : x;
    case kAffine: return alpha * x + beta;
    case kLeaky: return x < 0 ? alpha * x : x;
    case kThresholded: return x < alpha ? 0 : x;
    case kScaledTanh: return alpha * tanh(beta * x);
    case kHardSigmoid: return clamp<Real>(alpha * x + beta, 0, 1);
    case kElu: return x < 0 ? alpha * expm1(x) : x;
    case kSoftsign: return x / (1 + fabs(x));
    default: return larger<Real>(x, 0) + log1p(exp(-fabs(x)));
  }
}

// One hidden unit of one sequence in one direction. kUsual means the default activations, and no clip.
template <CellKind kCellKind, bool kUsual, class Arrays>
struct Unit {
  using Real = typename Arrays::Real;
  static constexpr CellKind kKind = kCellKind;
  static constexpr int kGates = kKind == CellKind::lstm ? 4 : kKind == CellKind::rnn ? 1 : 3;
  struct Gates {
    Real at[kGates];
  };

  const Arrays& arrays;
  const RecurrenceSettings& settings;
  i64 direction;
  i64 sequence;
  i64 unit;
  i64 length;
  Real bias[kGates];
  Real reset_bias = 0;  // The part of the last gate's bias that linear_gru resets.
  Real peepholes[3]{};

  Unit(const Arrays& all, const RecurrenceSettings& sizes, i64 own_direction, i64 own_sequence, i64 own_unit)
      : arrays(all), settings(sizes), direction(own_direction), sequence(own_sequence), unit(own_unit) {
    length = clamp<i64>(arrays.lengths[sequence], 0, settings.steps);
    if (length != arrays.lengths[sequence]) arrays.bad_length.raise();
#pragma unroll
    for (int gate = 0; gate < kGates; ++gate) {
      const Real* both = arrays.bias + (2 * direction * kGates + gate) * settings.hidden + unit;
      const Real of_hidden = both[kGates * settings.hidden];
      const bool apart = kKind == CellKind::linear_gru && gate == 2;
      bias[gate] = apart ? both[0] : both[0] + of_hidden;
      if (apart) reset_bias = of_hidden;
      if (kKind == CellKind::lstm && gate < 3)
        peepholes[gate % 3] = arrays.peepholes[(direction * 3 + gate) * settings.hidden + unit];
    }
  }

  i64 state_index() const { return (direction * settings.batch + sequence) * settings.hidden + unit; }
  // The row of x and y for a step. Steps past the sequence's end keep their place, in either direction.
  i64 row(i64 step) const {
    const bool reversed = step < length && (direction == 1 || settings.first_is_reversed != 0);
    return ((reversed ? length - 1 - step : step) * settings.batch + sequence) * settings.directions + direction;
  }
  auto stored_input(i64 step, int gate) const { return arrays.x[(row(step) * kGates + gate) * settings.hidden + unit]; }

  template <int kFunction>
  Real function(Real x) const {
    if constexpr (kUsual)
      return kFunction == 0 && kKind != CellKind::rnn ? sigmoid_of(x) : tanh(x);
    else
      return activate(direction == 0 ? settings.activations[0][kFunction] : settings.activations[1][kFunction], x);
  }
  template <int kFunction>
  Real gate(Real x) const {
    const auto limit = static_cast<Real>(settings.clip);
    return function<kFunction>(kUsual ? x : clamp(x, -limit, limit));
  }

  // `x` is the step's input, and `sums` the products of the weights with the hidden state.
  Real reset_gate(const Gates& x, const Gates& sums) const { return gate<0>(x.at[1] + bias[1] + sums.at[1]); }

  void advance(i64 step, const Gates& x, const Gates& sums, Real& hidden, Real& cell) const {
    if (step >= length) return;
    const auto total = [&](int g) { return x.at[g] + bias[g] + sums.at[g]; };
    if constexpr (kKind == CellKind::rnn) {
      hidden = gate<0>(total(0));
    } else if constexpr (kKind == CellKind::lstm) {
      const Real input = gate<0>(total(0) + peepholes[0] * cell);
      const Real forget = gate<0>(total(2) + peepholes[2] * cell);
      cell = (settings.input_forget != 0 ? 1 - input : forget) * cell + input * gate<1>(total(3));
      hidden = gate<0>(total(1) + peepholes[1] * cell) * function<2>(cell);
    } else {
      const Real recalled = kKind == CellKind::gru ? sums.at[2] : reset_gate(x, sums) * (sums.at[2] + reset_bias);
      const Real update = gate<0>(total(0));
      hidden = (1 - update) * gate<1>(x.at[2] + bias[2] + recalled) + update * hidden;
    }
  }

  void write(i64 step, Real hidden, Real cell) const {
    const auto store = []<class T>(T* place, Real value) { *place = convert<T>(value); };
    store(arrays.y + row(step) * settings.hidden + unit, step < length ? hidden : 0);
    if (step + 1 < settings.steps) return;
    store(arrays.final_hidden + state_index(), length > 0 ? hidden : 0);
    store(arrays.final_cell + state_index(), length > 0 ? cell : 0);
  }
};

// What one step reads and writes. A gru's first phase writes the reset state to `next_hidden`, and its second reads
// that as `recalled`; for the other cells, `recalled` is `hidden`.
template <class Real>
struct StepStates {
  const Real* hidden;
  const Real* recalled;
  const Real* cell;
  Real* next_hidden;
  Real* next_cell;
  i64 step;
};

// Task i of [directions, batch / kBatch, hidden] is one unit of kBatch sequences. kLanes threads share its products,
// `sum` adds over them, and each of the first kBatch finishes one sequence.
template <CellKind kKind, bool kUsual, bool kResetPhase, int kLanes, int kBatch, int kWidth, class Arrays, class Real,
          class Sum>
void take_step(i64 i, int lane, const Arrays& arrays, const RecurrenceSettings& settings,
               const StepStates<Real>& states, const Sum& sum) {
  using Own = Unit<kKind, kUsual, Arrays>;
  const i64 size = settings.hidden;
  i64 direction = i;
  const i64 unit = split_off(direction, size);
  const i64 first = split_off(direction, ceil_div<i64>(settings.batch, kBatch)) * kBatch;
  const auto needed = [](int gate) { return !kResetPhase || gate == 1; };

  typename Own::Gates partial[kBatch]{};
#pragma unroll 2
  for (i64 k = lane * kWidth; k < size; k += kLanes * kWidth) {
#pragma unroll
    for (int gate = 0; gate < Own::kGates; ++gate) {
      if (!needed(gate)) continue;
      const auto weights =
          load_vector<kWidth>(arrays.weights + ((direction * Own::kGates + gate) * size + unit) * size + k);
      const Real* source = kKind == CellKind::gru && gate == 2 ? states.recalled : states.hidden;
#pragma unroll
      for (int b = 0; b < kBatch; ++b) {
        const auto values = load_vector<kWidth>(
            source + (direction * settings.batch + smaller(first + b, settings.batch - 1)) * size + k);
#pragma unroll
        for (int j = 0; j < kWidth; ++j) partial[b].at[gate] += widen(weights[j]) * values[j];
      }
    }
  }
  typename Own::Gates sums{};
#pragma unroll
  for (int entry = 0; entry < kBatch * Own::kGates; ++entry) {
    const int gate = entry % Own::kGates;
    const Real total = needed(gate) ? sum(partial[entry / Own::kGates].at[gate]) : 0;
    if (lane == entry / Own::kGates) sums.at[gate] = total;
  }
  if (lane >= kBatch || first + lane >= settings.batch) return;

  const Own own(arrays, settings, direction, first + lane, unit);
  typename Own::Gates x;
#pragma unroll
  for (int gate = 0; gate < Own::kGates; ++gate) x.at[gate] = widen(own.stored_input(states.step, gate));
  Real hidden = states.hidden[own.state_index()];
  if constexpr (kResetPhase) {
    hidden *= own.reset_gate(x, sums);
  } else {
    Real cell = states.cell[own.state_index()];
    own.advance(states.step, x, sums, hidden, cell);
    own.write(states.step, hidden, cell);
    states.next_cell[own.state_index()] = cell;
  }
  states.next_hidden[own.state_index()] = hidden;
}

template <CellKind kKind, bool kUsual, bool kResetPhase, class Arrays, class Real>
void recurrence_step(i64 i, Arrays arrays, RecurrenceSettings settings, StepStates<Real> states) {
  take_step<kKind, kUsual, kResetPhase, 1, 1, 1>(i, 0, arrays, settings, states, [](Real value) { return value; });
}

}  // namespace ortx::device
