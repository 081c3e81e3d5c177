#include "registry/ops/onnx/recurrent.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <numeric>

#include "engine/graph/reference.h"
#include "engine/support/parallel.h"
#include "registry/ops/onnx/matmul.h"

namespace ortx {
namespace {

using Kind = Activation::Kind;

// In the order of Activation::Kind. A function takes an alpha or a beta if it has a default for it.
struct ActivationInfo {
  std::string_view name;
  std::optional<double> alpha;
  std::optional<double> beta;
};
constexpr std::array<ActivationInfo, 11> kActivations{{{"Sigmoid"},
                                                       {"Tanh"},
                                                       {"Relu"},
                                                       {"Affine", 1, 0},
                                                       {"LeakyRelu", 0.01F},
                                                       {"ThresholdedRelu", 1},
                                                       {"ScaledTanh", 1, 1},
                                                       {"HardSigmoid", 0.2F, 0.5},
                                                       {"Elu", 1},
                                                       {"Softsign"},
                                                       {"Softplus"}}};

double activate(const Activation& f, double x) {
  switch (f.kind) {
    case Kind::sigmoid: return 1 / (1 + std::exp(-x));
    case Kind::tanh: return std::tanh(x);
    case Kind::relu: return x < 0 ? 0 : x;
    case Kind::affine: return f.alpha * x + f.beta;
    case Kind::leaky_relu: return x < 0 ? f.alpha * x : x;
    case Kind::thresholded_relu: return x < f.alpha ? 0 : x;
    case Kind::scaled_tanh: return f.alpha * std::tanh(f.beta * x);
    case Kind::hard_sigmoid: return std::clamp(f.alpha * x + f.beta, 0.0, 1.0);
    case Kind::elu: return x < 0 ? f.alpha * std::expm1(x) : x;
    case Kind::softsign: return x / (1 + std::abs(x));
    case Kind::softplus: return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
  }
  internal_error("unknown activation");
}

std::vector<Activation> default_activations(const Recurrence& op) {
  std::vector<Activation> all;
  for (int64_t direction = 0; direction < op.directions(); ++direction) {
    if (op.cell != CellKind::rnn) all.push_back({Kind::sigmoid});
    all.insert(all.end(), op.cell == CellKind::lstm ? 2 : 1, {Kind::tanh});
  }
  return all;
}

std::vector<Activation> bind_activations(const Recurrence& op, Attributes& attributes) {
  std::vector<Activation> activations = default_activations(op);
  Strings names = attributes.get<Strings>("activations", {});
  Doubles alphas = attributes.get<Doubles>("activation_alpha", {});
  Doubles betas = attributes.get<Doubles>("activation_beta", {});
  if (names.empty()) return activations;
  if (op.cell == CellKind::rnn && names.size() == 2) names.resize(activations.size());  // The default lists two.
  if (names.size() != activations.size())
    throw ModelError("there are {} activations, but {} are needed", names.size(), activations.size());
  const auto consume = [](Doubles& values, std::optional<double> fallback) {
    if (!fallback || values.empty()) return fallback.value_or(0);
    const double value = values.front();
    values.erase(values.begin());
    return value;
  };
  const auto lower = [](unsigned char c) { return std::tolower(c); };
  for (size_t i = 0; i < names.size(); ++i) {
    const auto* found = std::ranges::find_if(kActivations, [&](const ActivationInfo& info) {
      return std::ranges::equal(info.name, names[i], {}, lower, lower);
    });
    if (found == kActivations.end()) throw ModelError("{:?} is not an activation that ONNX defines", names[i]);
    activations[i] = {static_cast<Kind>(found - kActivations.begin()), consume(alphas, found->alpha),
                      consume(betas, found->beta)};
  }
  return activations;
}

void check_shape(const Inputs& inputs, size_t i, std::string_view name, const Shape& expected) {
  if (inputs.has(i) && inputs.shape(i) != expected)
    throw ModelError("{} is {}, but must be {}", name, describe(inputs.shape(i)), describe(expected));
}

void require_rank_three(const Inputs& inputs, size_t i, std::string_view name) {
  if (inputs[i].rank() != 3) throw ModelError("{} is {}, but must have rank 3", name, describe(inputs.shape(i)));
}

// The index-th run of `count` elements of an input, or zeros if it is omitted.
Doubles part_of(const Inputs& inputs, size_t i, int64_t index, int64_t count) {
  Doubles values(count);
  if (inputs.has(i)) inputs[i].read<double>(index * count, values);
  return values;
}

// One direction's weights, and the equations of one step.
class Cell {
 public:
  Cell(const Recurrence& op, const Inputs& inputs, int64_t direction)
      : op_(op),
        size_(inputs.shape(Recurrence::kR)[2]),
        weights_(part_of(inputs, Recurrence::kR, direction, op.gates() * size_ * size_)),
        input_bias_(part_of(inputs, Recurrence::kBias, 2 * direction, op.gates() * size_)),
        hidden_bias_(part_of(inputs, Recurrence::kBias, 2 * direction + 1, op.gates() * size_)),
        peepholes_(part_of(inputs, Recurrence::kPeepholes, direction, 3 * size_)),
        functions_(std::span(op.activations).subspan(direction * op.activations.size() / 2)) {}

  void step(const Doubles& x, Doubles& hidden, Doubles& state) const {
    const Doubles before = hidden;
    if (op_.cell == CellKind::lstm) return lstm(x, before, hidden, state);
    if (op_.cell == CellKind::gru) return gru(x, before, hidden);
    for (int64_t j = 0; j < size_; ++j) hidden[j] = gate(0, total(x, before, 0, j));
  }

 private:
  double gate(size_t function, double x) const {
    return activate(functions_[function], std::clamp(x, -op_.clip, op_.clip));
  }
  double from_input(const Doubles& x, int64_t gate, int64_t j) const {
    return x[gate * size_ + j] + input_bias_[gate * size_ + j];
  }
  double from_hidden(const Doubles& h, int64_t gate, int64_t j) const {
    const int64_t row = gate * size_ + j;
    return std::transform_reduce(h.begin(), h.end(), weights_.begin() + row * size_, hidden_bias_[row]);
  }
  double total(const Doubles& x, const Doubles& h, int64_t gate, int64_t j) const {
    return from_input(x, gate, j) + from_hidden(h, gate, j);
  }

  void lstm(const Doubles& x, const Doubles& before, Doubles& hidden, Doubles& state) const {
    for (int64_t j = 0; j < size_; ++j) {
      const auto peeping = [&](int64_t g) {
        return gate(0, total(x, before, g, j) + peepholes_[g * size_ + j] * state[j]);
      };
      const double input = peeping(0);
      const double forget = op_.input_forget ? 1 - input : peeping(2);
      state[j] = forget * state[j] + input * gate(1, total(x, before, 3, j));
      hidden[j] = peeping(1) * activate(functions_[2], state[j]);
    }
  }

  void gru(const Doubles& x, const Doubles& before, Doubles& hidden) const {
    Doubles reset(size_);
    for (int64_t j = 0; j < size_; ++j)
      reset[j] = gate(0, total(x, before, 1, j)) * (op_.linear_before_reset ? 1 : before[j]);
    for (int64_t j = 0; j < size_; ++j) {
      const double recalled = op_.linear_before_reset ? reset[j] * from_hidden(before, 2, j) : from_hidden(reset, 2, j);
      const double update = gate(0, total(x, before, 0, j));
      hidden[j] = (1 - update) * gate(1, from_input(x, 2, j) + recalled) + update * before[j];
    }
  }

  const Recurrence& op_;
  int64_t size_;
  Doubles weights_;
  Doubles input_bias_;
  Doubles hidden_bias_;
  Doubles peepholes_;
  std::span<const Activation> functions_;
};

Tensor permuted_copy(const Tensor& tensor, const Ints& order) {
  return gather_strided(tensor, Layout::dense(tensor.shape()).permuted(order));
}

// RNN, GRU and LSTM.
struct Recurrent {
  Recurrence recurrence;
  std::optional<int64_t> hidden_size;
  bool batch_first = false;

  static Recurrent bind(std::string_view name, Attributes& attributes, int version) {
    Recurrence op{.cell = name == "LSTM" ? CellKind::lstm : name == "GRU" ? CellKind::gru : CellKind::rnn};
    op.direction = attributes.choice<Recurrence::Direction>("direction", {"forward", "reverse", "bidirectional"});
    op.activations = bind_activations(op, attributes);
    op.clip = attributes.get<double>("clip", op.clip);
    if (!(op.clip > 0)) throw ModelError("clip is {}, but must be positive", op.clip);
    op.input_forget = op.cell == CellKind::lstm && attributes.flag("input_forget");
    op.linear_before_reset = op.cell == CellKind::gru && attributes.flag("linear_before_reset");
    if (version < 7) attributes.ignore("output_sequence");
    return {op, attributes.find<int64_t>("hidden_size"), attributes.flag("layout")};
  }
  std::string_view name() const {
    return recurrence.cell == CellKind::lstm ? "LSTM" : recurrence.cell == CellKind::gru ? "GRU" : "RNN";
  }
  Types types(const Types& inputs) const { return recurrence.types(inputs); }

  // What swaps the batch axis of an input to or from the front, and what brings that of an output there.
  std::optional<Ints> input_order(size_t i) const {
    const bool has_batch = i == Recurrence::kX || i == Recurrence::kInitialHidden || i == Recurrence::kInitialCell;
    return batch_first && has_batch ? std::optional(Ints{1, 0, 2}) : std::nullopt;
  }
  static Ints output_order(size_t i) { return i == 0 ? Ints{2, 0, 1, 3} : Ints{1, 0, 2}; }

  Shapes shapes(const Inputs& inputs) const {
    require_rank_three(inputs, Recurrence::kX, "X");
    require_rank_three(inputs, Recurrence::kR, "R");
    const int64_t hidden = inputs.shape(Recurrence::kR)[2];
    if (hidden_size.value_or(hidden) != hidden)
      throw ModelError("hidden_size is {}, but R is {}", *hidden_size, describe(inputs.shape(Recurrence::kR)));
    const int64_t rows = checked_multiply(recurrence.gates(), hidden);
    check_shape(inputs, Recurrence::kW, "W", {recurrence.directions(), rows, inputs.shape(0)[2]});
    Tensors operands = inputs.all();
    for (size_t i = 0; i < operands.size(); ++i) {
      if (!inputs.has(i)) continue;
      Shape shape = inputs.shape(i);
      if (input_order(i) && shape.size() == 3) std::swap(shape[0], shape[1]);
      if (i == Recurrence::kX) shape[2] = checked_multiply(recurrence.directions(), rows);
      operands[i] = Tensor::placeholder(inputs[i].type(), shape);
    }
    Shapes results = recurrence.shapes(operands);
    for (size_t i = 0; i < results.size() && batch_first; ++i) results[i] = permute(results[i], output_order(i));
    return results;
  }

  // The steps of `decompose`, without rounding between them.
  void reference(const Inputs& inputs, Outputs& outputs) const {
    Tensors operands = inputs.all();
    for (size_t i = 0; i < operands.size(); ++i)
      if (const std::optional<Ints> order = input_order(i); order && inputs.has(i))
        operands[i] = permuted_copy(inputs[i], *order);
    const Shape& w = inputs.shape(Recurrence::kW);
    const Tensor weights = permuted_copy(inputs[Recurrence::kW].reshaped({w[0] * w[1], w[2]}), {1, 0});
    operands[0] = run_reference(*make_op(MatMul{}), Tensors{operands[0], weights}, {DType::f64})[0];
    const Tensors results = run_reference(*make_op(recurrence), operands, Types(outputs.size(), inputs[0].type()));
    for (size_t i = 0; i < results.size(); ++i)
      if (outputs.has(i)) outputs[i] = batch_first ? permuted_copy(results[i], output_order(i)) : results[i];
  }

  ValueIds decompose(Decomposer& graph) const {
    ValueIds operands;
    for (size_t i = 0; i < graph.inputs().size(); ++i) {
      const std::optional<Ints> order = input_order(i);
      operands.push_back(order && graph.inputs().has(i) ? graph.transpose(graph.input(i), *order) : graph.input(i));
    }
    const Shape& w = graph.inputs().shape(Recurrence::kW);
    const ValueId weights = graph.transpose(graph.reshape(operands[Recurrence::kW], {w[0] * w[1], w[2]}), {1, 0});
    operands[Recurrence::kX] = graph.add("MatMul", {operands[Recurrence::kX], weights});
    operands[Recurrence::kW] = kNoValue;
    ValueIds results = graph.add(make_op(recurrence), operands, 3);
    for (size_t i = 0; i < results.size() && batch_first; ++i)
      results[i] = graph.transpose(results[i], output_order(i));
    return results;
  }
};

}  // namespace

bool Recurrence::has_default_activations() const { return activations == default_activations(*this); }

Shapes Recurrence::shapes(const Inputs& inputs) const {
  const int64_t steps = inputs.shape(kX)[0];
  const int64_t batch = inputs.shape(kX)[1];
  const int64_t hidden = inputs.shape(kR)[2];
  const Shape state{directions(), batch, hidden};
  check_shape(inputs, kR, "R", {directions(), gates() * hidden, hidden});
  check_shape(inputs, kBias, "B", {directions(), 2 * gates() * hidden});
  check_shape(inputs, kLengths, "sequence_lens", {batch});
  check_shape(inputs, kInitialHidden, "initial_h, with its directions first,", state);
  check_shape(inputs, kInitialCell, "initial_c, with its directions first,", state);
  check_shape(inputs, kPeepholes, "P", {directions(), 3 * hidden});
  return {{steps, directions(), batch, hidden}, state, state};
}

void Recurrence::reference(const Inputs& inputs, Outputs& outputs) const {
  const int64_t steps = inputs.shape(kX)[0];
  const int64_t batch = inputs.shape(kX)[1];
  const int64_t size = inputs.shape(kR)[2];
  if (inputs[kX].size() == 0) return;
  std::vector<Cell> cells;
  for (int64_t d = 0; d < directions(); ++d) cells.emplace_back(*this, inputs, d);
  parallel_for(directions() * batch, 1, [&](int64_t sequence, int64_t) {
    const int64_t d = sequence / batch;
    const int64_t b = sequence % batch;
    const int64_t length = inputs.has(kLengths) ? inputs[kLengths].at<int64_t>(b) : steps;
    if (length < 0 || length > steps)
      throw ModelError("a sequence length is out of range: it is {}, and there are {} steps", length, steps);
    Doubles hidden = part_of(inputs, kInitialHidden, sequence, size);
    Doubles state = part_of(inputs, kInitialCell, sequence, size);
    for (int64_t step = 0; step < length; ++step) {
      const int64_t t = d == 1 || direction == Direction::reverse ? length - 1 - step : step;
      cells[d].step(part_of(inputs, kX, (t * batch + b) * directions() + d, gates() * size), hidden, state);
      if (outputs.has(0)) outputs[0].write<double>((t * directions() * batch + sequence) * size, hidden);
    }
    if (length > 0 && outputs.has(1)) outputs[1].write<double>(sequence * size, hidden);
    if (length > 0 && outputs.has(2)) outputs[2].write<double>(sequence * size, state);
  });
}

ORTX_OP(Recurrent, "RNN", {1, 7, 14, 22});
ORTX_OP(Recurrent, "GRU", {1, 3, 7, 14, 22});
ORTX_OP(Recurrent, "LSTM", {1, 7, 14, 22});

}  // namespace ortx
