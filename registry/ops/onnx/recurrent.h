#pragma once

#include <limits>

#include "registry/op.h"

namespace ortx {

enum class CellKind : uint8_t { rnn, gru, lstm };

struct Activation {
  enum class Kind : uint8_t {
    sigmoid,
    tanh,
    relu,
    affine,
    leaky_relu,
    thresholded_relu,
    scaled_tanh,
    hard_sigmoid,
    elu,
    softsign,
    softplus,
  };
  Kind kind = Kind::sigmoid;
  double alpha = 0;
  double beta = 0;

  bool operator==(const Activation&) const = default;
};

// What is left of RNN, GRU or LSTM once every step's input has been multiplied by W, which one MatMul can do. Its
// inputs and outputs are theirs with layout 0, but X is that product, [steps, batch, directions * gates * hidden], and
// W is omitted. A sequence of length 0 ends in a state of zeros.
struct Recurrence {
  static constexpr std::string_view kName = "Recurrence";
  enum class Direction : uint8_t { forward, reverse, bidirectional };
  enum Input : uint8_t { kX, kW, kR, kBias, kLengths, kInitialHidden, kInitialCell, kPeepholes };

  CellKind cell = CellKind::lstm;
  Direction direction = Direction::forward;
  std::vector<Activation> activations;  // Those of the first direction, then those of the second.
  // Bounds what goes into a gate's activation. As in ONNX Runtime, that leaves out the cell state.
  double clip = std::numeric_limits<double>::infinity();
  bool input_forget = false;
  bool linear_before_reset = false;

  int64_t directions() const { return direction == Direction::bidirectional ? 2 : 1; }
  int64_t gates() const { return cell == CellKind::lstm ? 4 : cell == CellKind::gru ? 3 : 1; }
  bool has_default_activations() const;

  Types types(const Types& inputs) const { return Types(3, type_of(inputs, 0)); }
  Shapes shapes(const Inputs& inputs) const;
  void reference(const Inputs& inputs, Outputs& outputs) const;
  bool operator==(const Recurrence&) const = default;
  Doubles float_attributes() const {
    Doubles all{clip};
    for (const Activation& activation : activations) all.insert(all.end(), {activation.alpha, activation.beta});
    return all;
  }
};

}  // namespace ortx
