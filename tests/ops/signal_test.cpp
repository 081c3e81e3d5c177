#include <cmath>
#include <complex>
#include <numbers>

#include "tests/support/check.h"

namespace ortx::test {
namespace {

using enum DType;

// The sum that defines the transform of [1, length, 2].
Tensor by_definition(const Tensor& x, bool inverse) {
  const int64_t length = x.shape()[1];
  const Doubles parts = x.to<double>();
  const double turn = (inverse ? 2 : -2) * std::numbers::pi / static_cast<double>(length);
  Doubles bins;
  for (int64_t k = 0; k < length; ++k) {
    std::complex<double> sum;
    for (int64_t n = 0; n < length; ++n)
      sum += std::complex(parts[2 * n], parts[2 * n + 1]) * std::polar(1.0, turn * static_cast<double>(k * n % length));
    if (inverse) sum /= static_cast<double>(length);
    bins.insert(bins.end(), {sum.real(), sum.imag()});
  }
  return tensor(x.type(), x.shape(), bins);
}

TEST_CASE("DFT") {
  for (const int64_t length : {1, 2, 64, 127, 131, 400, 2 * 257})
    for (const int inverse : {0, 1}) {
      const Tensor x = random(f64, {1, length, 2});
      check_op("DFT",
               {fmt::format("{} points", length), 20, {{"inverse", inverse}}, {x}, {by_definition(x, inverse != 0)}});
    }
  const auto number = [](int64_t value) { return int64s({}, {value}); };
  const Attribute onesided{"onesided", 1};
  const Tensor pairs = floats({1, 2, 1, 1}, {1, 2});
  const Tensor half = floats({1, 3, 2}, {3, 0, 1, -2, -1, 0});
  check_cases("DFT", {{"axis 1 before 20", 17, {}, {pairs}, {floats({1, 2, 1, 2}, {3, 0, -1, 0})}},
                      {"the last from 20", 20, {}, {pairs}, {floats({1, 2, 1, 2}, {1, 0, 2, 0})}},
                      {"padded", 20, {onesided}, {floats({1, 2, 1}, {1, 2}), number(4)}, {half}},
                      {"and back", 20, {onesided, {"inverse", 1}}, {half}, {floats({1, 4, 1}, {1, 2, 0, 0})}},
                      {"bins beyond the length are dropped",
                       20,
                       {onesided, {"inverse", 1}},
                       {half, number(2)},
                       {floats({1, 2, 1}, {2, 1})}},
                      {"cut", 20, {}, {random(f16, {50, 3, 4, 1}), number(30), number(0)}},
                      {.name = "a long prime", .inputs = {random(f32, {1, 10007, 1})}},
                      {.name = "no rows", .inputs = {random(f32, {0, 5, 1})}},
                      {.name = "the parts", .inputs = {half, {}, number(-1)}, .error = "cannot be transformed"}});
}

TEST_CASE("the last bin of a real signal has no imaginary part at all") {
  check_op("DFT", {.name = "alternating",
                   .inputs = {floats({1, 2, 1}, {1, -1})},
                   .expected = {floats({1, 2, 2}, {0, 0, 2, 0})},
                   .tolerance = Tolerance{}});
}

TEST_CASE("STFT") {
  const Tensor signal = floats({1, 5, 1}, {1, 2, 3, 4, 5});
  const Tensor two = int64s({}, {2});
  check_cases(
      "STFT",
      {{"window", 17, {}, {signal, two, floats({2}, {1, 10})}, {floats({1, 2, 2, 2}, {21, 0, -19, 0, 43, 0, -37, 0})}},
       {"complex", 17, {{"onesided", 0}}, {random(f32, {2, 900, 2}), int64s({}, {7}), {}, int64s({}, {20})}},
       {.name = "too short", .inputs = {signal, two, {}, int64s({}, {6})}, .error = "frame length is 6"}});
}

TEST_CASE("windows and the mel matrix") {
  const auto number = [](int64_t value) { return int64s({}, {value}); };
  const Attribute symmetric{"periodic", 0};
  check_cases("HannWindow", {{"periodic", 17, {}, {number(4)}, {floats({4}, {0, 0.5, 1, 0.5})}},
                             {.name = "negative", .inputs = {number(-1)}, .error = "at least 0"}});
  check_cases("HammingWindow", {{"symmetric", 17, {symmetric}, {number(3)}, {floats({3}, {2.0 / 23, 1, 2.0 / 23})}}});
  check_cases("BlackmanWindow",
              {{"double", 17, {{"output_datatype", 11}}, {number(4)}, {tensor(f64, {4}, {0, 0.34, 1, 0.34})}}});
  // 700 + f doubles at each corner: 0, 700 and 2100 Hz, in bins of 600 Hz.
  Doubles band(9);
  band[1] = 1;
  band[2] = 0.5;
  const auto edges = [&](double high) -> Tensors {
    return {number(1), number(16), number(10200), floats({}, {0}), floats({}, {high})};
  };
  check_cases("MelWeightMatrix", {{"one band", 17, {}, edges(4900), {floats({9, 1}, band)}},
                                  {.name = "beyond the spectrum", .inputs = edges(9000), .error = "must ascend"}});
}

}  // namespace
}  // namespace ortx::test
