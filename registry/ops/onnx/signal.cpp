// Transforms are computed in float64 whatever the type: rounding errors of the size of the largest bin land in all.
#include "registry/ops/onnx/signal.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <complex>
#include <numbers>

#include "engine/support/parallel.h"
#include "registry/ops/helpers/operands.h"

namespace ortx {
namespace {

using Complex = std::complex<double>;
using Complexes = std::vector<Complex>;

constexpr int64_t kLargestRadix = 128;
constexpr DTypeSet kWindowTypes = kFloatTypes | kIntegerTypes;

// Half a turn is exact, so that the last bin of a real signal is real, and its phase does not hang on a rounding error.
Complex unit_turn(int64_t numerator, int64_t denominator) {
  if (2 * numerator == denominator) return -1;
  return std::polar(1.0, -2 * std::numbers::pi * static_cast<double>(numerator) / static_cast<double>(denominator));
}

Complexes complexes_of(const Tensor& pairs) {
  Complexes values(pairs.size() / 2);
  pairs.read<double>(0, {reinterpret_cast<double*>(values.data()), 2 * values.size()});
  return values;
}

Tensor pairs_of(const Complexes& values) {
  Tensor pairs(DType::f64, {std::ssize(values), 2});
  pairs.write<double>(0, {reinterpret_cast<const double*>(values.data()), 2 * values.size()});
  return pairs;
}

// Cooley and Tukey's method, on every `stride`th element from x. `factors` multiply to their number.
void transform(const Complex* x, int64_t stride, std::span<const int64_t> factors, const Complexes& roots, Complex* y) {
  if (factors.empty()) {
    *y = *x;
    return;
  }
  const int64_t radix = factors[0];
  const int64_t length = std::ssize(roots) / stride;
  const int64_t part = length / radix;
  for (int64_t r = 0; r < radix; ++r)
    transform(x + r * stride, stride * radix, factors.subspan(1), roots, y + r * part);
  Complexes column(radix);
  for (int64_t k = 0; k < part; ++k) {
    for (int64_t r = 0; r < radix; ++r) column[r] = y[r * part + k];
    for (int64_t bin = k; bin < length; bin += part) {
      y[bin] = column[0];
      for (int64_t r = 1; r < radix; ++r) y[bin] += column[r] * roots[r * bin % length * stride];
    }
  }
}

// Cuts one axis of x to `size`, or pads it with zeros.
ValueId resized(Decomposer& graph, ValueId x, int64_t axis, int64_t size) {
  const int64_t missing = size - graph.shape(x)[axis];
  if (missing == 0) return x;
  if (missing < 0) return graph.slice(x, axis, 0, size);
  return graph.add("Pad", {x, graph.ints({0, missing}), kNoValue, graph.ints({axis})});
}

// In these, a signal is float64 [rows, length, 2].
ValueId scaled_conjugate(Decomposer& graph, ValueId signal, double scale) {
  return graph.add("Mul", {signal, graph.constant(pairs_of({{scale, -scale}}))});
}

ValueId multiplied(Decomposer& graph, ValueId signal, const Complexes& factors) {
  Complexes straight;
  Complexes crossed;
  for (const Complex& factor : factors) {
    straight.emplace_back(factor.real(), factor.real());
    crossed.emplace_back(-factor.imag(), factor.imag());
  }
  const ValueId swapped = graph.slice(signal, 2, -1, INT64_MIN, -1);
  return graph.add("Add", {graph.add("Mul", {signal, graph.constant(pairs_of(straight))}),
                           graph.add("Mul", {swapped, graph.constant(pairs_of(crossed))})});
}

ValueId inverse_transform(Decomposer& graph, ValueId signal);

// Bluestein's method turns a length with a large prime factor into a convolution whose length is a power of two.
ValueId forward_transform(Decomposer& graph, ValueId signal) {
  const int64_t length = graph.shape(signal)[1];
  if (length == 1) return signal;
  if (Fourier::prime_factors(length).back() <= kLargestRadix) return graph.add(make_op(Fourier{}), {signal});
  const auto padded = static_cast<int64_t>(std::bit_ceil<uint64_t>(2 * length - 1));
  Complexes chirp(length);
  Complexes filter(padded);
  for (int64_t k = 0, square = 0; k < length; square = (square + 2 * k++ + 1) % (2 * length)) {
    chirp[k] = unit_turn(square, 2 * length);
    filter[k] = filter[(padded - k) % padded] = std::conj(chirp[k]);
  }
  Complexes response(padded);
  transform(filter.data(), 1, Fourier::prime_factors(padded), complexes_of(Fourier::roots_of_unity(padded)),
            response.data());
  const ValueId spectrum = forward_transform(graph, resized(graph, multiplied(graph, signal, chirp), 1, padded));
  return multiplied(graph, resized(graph, inverse_transform(graph, multiplied(graph, spectrum, response)), 1, length),
                    chirp);
}

ValueId inverse_transform(Decomposer& graph, ValueId signal) {
  const auto length = static_cast<double>(graph.shape(signal)[1]);
  return scaled_conjugate(graph, forward_transform(graph, scaled_conjugate(graph, signal, 1)), 1 / length);
}

// The real signal of `length` samples whose spectrum starts with `half`.
ValueId real_inverse_transform(Decomposer& graph, ValueId half, int64_t length) {
  const ValueId lower = resized(graph, half, 1, length / 2 + 1);
  const ValueId upper = scaled_conjugate(graph, graph.slice(lower, 1, (length - 1) / 2, 0, -1), 1);
  return graph.slice(inverse_transform(graph, graph.add("Concat", {lower, upper}, {{"axis", 1}})), 2, 0, 1);
}

void check_signal(const Shape& shape) {
  if (shape.size() < 2 || (shape.back() != 1 && shape.back() != 2))
    throw ModelError("the signal has shape {}, but must end in a length and then 1 or 2", describe(shape));
}

struct Dft {
  static constexpr std::string_view kName = "DFT";
  bool inverse = false;
  bool onesided = false;
  int64_t default_axis = -2;

  static Dft bind(Attributes& attributes, int version) {
    return {attributes.flag("inverse"), attributes.flag("onesided"),
            version < 20 ? attributes.get<int64_t>("axis", 1) : -2};
  }
  Traits traits() const { return {.shape_inputs = {1, 2}}; }
  Types types(const Types& inputs) const { return {type_of(inputs, 0)}; }
  ValueIds decompose(Decomposer& graph) const {
    const Inputs& inputs = graph.inputs();
    check_signal(inputs.shape(0));
    const int64_t last = inputs[0].rank() - 1;
    const int64_t axis = normalize_axis(inputs.has(2) ? inputs[2].item<int64_t>() : default_axis, last + 1);
    if (axis == last) throw ModelError("the last axis holds real and imaginary parts, so it cannot be transformed");
    Ints order = iota(last + 1);
    std::swap(order[axis], order[last - 1]);
    Shape shape = permute(inputs.shape(0), order);
    const int64_t given = shape[last - 1];
    const int64_t natural = inverse && onesided ? checked_multiply(2, given - 1) : given;
    const int64_t length = require_at_least(1, inputs.has(1) ? inputs[1].item<int64_t>() : natural, "dft_length");
    const int64_t rows = element_count(shape, 0, last - 1);
    shape[last] = inverse && onesided ? 1 : 2;
    shape[last - 1] = onesided && !inverse ? length / 2 + 1 : length;
    if (inputs[0].size() == 0) return {zeros(graph, inputs[0].type(), permute(shape, order))};

    const ValueId x = graph.transpose(graph.cast(graph.input(0), DType::f64), order);
    const ValueId signal = resized(graph, graph.reshape(x, {rows, given, inputs.shape(0).back()}), 2, 2);
    const ValueId y = !inverse   ? forward_transform(graph, resized(graph, signal, 1, length))
                      : onesided ? real_inverse_transform(graph, signal, length)
                                 : inverse_transform(graph, resized(graph, signal, 1, length));
    const ValueId bins = graph.cast(resized(graph, y, 1, shape[last - 1]), inputs[0].type());
    return {graph.transpose(graph.reshape(bins, shape), order)};
  }
};

struct Stft {
  static constexpr std::string_view kName = "STFT";
  bool onesided;

  static Stft bind(Attributes& attributes, int) { return {attributes.flag("onesided", true)}; }
  Traits traits() const { return {.shape_inputs = {1, 3}}; }
  Types types(const Types& inputs) const { return {type_of(inputs, 0)}; }
  ValueIds decompose(Decomposer& graph) const {
    const Inputs& inputs = graph.inputs();
    // PyTorch's exporter leaves out the last axis of a real signal.
    Shape shape = inputs.shape(0);
    if (shape.size() == 2) shape.push_back(1);
    if (shape.size() != 3) throw ModelError("the signal has shape {}, but must have rank 3", describe(shape));
    const int64_t step = require_at_least(1, inputs[1].item<int64_t>(), "frame_step");
    const int64_t length = inputs.has(3)   ? Size(inputs[3].item<int64_t>())
                           : inputs.has(2) ? inputs[2].size()
                                           : shape[1];
    if (length < 1 || length > shape[1])
      throw ModelError("the frame length is {}, but must be from 1 to the signal's {}", length, shape[1]);
    check_optional_shape(inputs, 2, "window", {length});

    const ValueId starts = counting(graph, {(shape[1] - length) / step + 1, 1}, step);
    const ValueId positions = graph.add("Add", {starts, counting(graph, {length})});
    const ValueId signal = graph.reshape(graph.cast(graph.input(0), DType::f64), shape);
    ValueId frames = graph.add("Gather", {signal, positions}, {{"axis", 1}});
    if (inputs.has(2)) frames = with_optional(graph, "Mul", frames, graph.reshape(graph.input(2), {length, 1}));
    return {graph.cast(graph.add(make_op(Dft{.onesided = onesided}), {frames}), inputs[0].type())};
  }
};

DType bind_output_type(Attributes& attributes) {
  const DType type = type_attribute(attributes, "output_datatype", kWindowTypes);
  return type == DType::undefined ? DType::f32 : type;
}

// Each is a sum of cosines. Like the mel matrix, it depends only on values that the planner knows, so it is a constant.
struct CosineWindow {
  std::string_view name;
  bool periodic;
  DType type;
  double alpha = 25.0 / 46;  // Of a Hamming window.
  double beta = 21.0 / 46;

  static CosineWindow bind(std::string_view name, Attributes& attributes, int version) {
    CosineWindow op{name, attributes.flag("periodic", true), bind_output_type(attributes)};
    if (name == "HammingWindow" && version >= 29) {
      op.alpha = attributes.get<double>("alpha", 0.54F);
      op.beta = attributes.get<double>("beta", 0.46F);
    }
    return op;
  }
  Traits traits() const { return {.shape_inputs = {0}}; }
  Types types(const Types&) const { return {type}; }
  double at(double angle) const {
    if (name == "HannWindow") return 0.5 - 0.5 * std::cos(angle);
    if (name == "HammingWindow") return alpha - beta * std::cos(angle);
    return 0.42 - 0.5 * std::cos(angle) + 0.08 * std::cos(2 * angle);
  }
  ValueIds decompose(Decomposer& graph) const {
    const int64_t size = require_at_least(0, graph.inputs()[0].item<int64_t>(), "size");
    const auto period = static_cast<double>(periodic ? size : size - 1);
    Tensor window(type, {size});
    for (int64_t i = 0; i < size; ++i) window.set(i, at(2 * std::numbers::pi * static_cast<double>(i) / period));
    return {graph.constant(window)};
  }
};

struct MelWeightMatrix {
  static constexpr std::string_view kName = "MelWeightMatrix";
  DType type;

  static MelWeightMatrix bind(Attributes& attributes, int) { return {bind_output_type(attributes)}; }
  Traits traits() const { return {.shape_inputs = {0, 1, 2, 3, 4}}; }
  Types types(const Types&) const { return {type}; }
  ValueIds decompose(Decomposer& graph) const {
    const Inputs& inputs = graph.inputs();
    const int64_t bands = require_at_least(0, inputs[0].item<int64_t>(), "num_mel_bins");
    const int64_t length = require_at_least(0, inputs[1].item<int64_t>(), "dft_length");
    const auto rate = static_cast<double>(require_at_least(1, inputs[2].item<int64_t>(), "sample_rate"));
    const auto low = inputs[3].item<double>();
    const auto high = inputs[4].item<double>();
    const auto bin_of = [&](double hertz) { return std::floor((static_cast<double>(length) + 1) * hertz / rate); };
    Tensor weights(type, {length / 2 + 1, bands});
    if (!(low >= 0 && low <= high && bin_of(high) < static_cast<double>(weights.shape()[0])))
      throw ModelError("the edges are {} and {} Hz, but must ascend between 0 and {} Hz", low, high, rate / 2);
    // Even steps in mels are even ratios in 700 + f. As in ONNX's test, the last corner is a step short of the edge.
    const auto corner = [&](int64_t i) {
      const double ratio =
          std::pow((700 + high) / (700 + low), static_cast<double>(i) / static_cast<double>(bands + 2));
      return static_cast<int64_t>(bin_of(std::clamp((700 + low) * ratio - 700, low, high)));
    };
    for (int64_t band = 0; band < bands; ++band) {
      const int64_t peak = corner(band + 1);
      for (const int64_t foot : {corner(band), corner(band + 2)})
        for (int64_t bin = std::min(foot, peak); bin <= std::max(foot, peak); ++bin)
          weights.set(bin * bands + band,
                      bin == peak ? 1 : std::abs(static_cast<double>(bin - foot) / static_cast<double>(peak - foot)));
    }
    return {graph.constant(weights)};
  }
};

}  // namespace

Ints Fourier::prime_factors(int64_t length) {
  Ints factors;
  for (int64_t divisor = 2; divisor <= length / divisor; ++divisor)
    for (; length % divisor == 0; length /= divisor) factors.push_back(divisor);
  if (length > 1) factors.push_back(length);
  return factors;
}

Tensor Fourier::roots_of_unity(int64_t length) {
  Complexes roots(length);
  for (int64_t k = 0; k < length; ++k) roots[k] = unit_turn(k, length);
  return pairs_of(roots);
}

void Fourier::reference(const Inputs& inputs, Outputs& outputs) const {
  const int64_t length = inputs.shape(0)[1];
  const Ints factors = prime_factors(length);
  const Complexes roots = complexes_of(roots_of_unity(length));
  parallel_for(inputs.shape(0)[0], ceil_div(4096, length), [&](int64_t begin, int64_t end) {
    Complexes bins(length);
    for (int64_t row = begin; row < end; ++row) {
      transform(complexes_of(inputs[0].row(row)).data(), 1, factors, roots, bins.data());
      copy_elements(pairs_of(bins), 0, outputs[0], 2 * row * length, 2 * length);
    }
  });
}

ORTX_OP(Dft, "DFT", {17, 20});
ORTX_OP(Stft, "STFT", {17});
ORTX_OP(CosineWindow, "BlackmanWindow", {17});
ORTX_OP(CosineWindow, "HammingWindow", {17, 29});
ORTX_OP(CosineWindow, "HannWindow", {17});
ORTX_OP(MelWeightMatrix, "MelWeightMatrix", {17});

}  // namespace ortx
