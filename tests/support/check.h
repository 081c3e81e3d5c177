// Runs operators and graphs on every backend: the reference, portable kernels as host code, the GPU if there is one,
// and a compile-only pass for each architecture.
#pragma once

#include <doctest/doctest.h>

#include "engine/plan/device.h"
#include "registry/op.h"

namespace ortx::test {

// |actual - expected| <= relative * |expected| + scaled * RMS(expected) + absolute.
struct Tolerance {
  double relative = 0;
  double scaled = 0;
  double absolute = 0;
};

struct OpCase {
  std::string name;
  int opset = 0;
  std::vector<Attribute> attributes;
  Tensors inputs;                       // A default-constructed Tensor is an omitted input.
  Tensors expected;                     // If empty, the reference's results are what the kernels must give.
  size_t output_count = 1;              // Unless `expected` gives it.
  std::vector<size_t> constant_inputs;  // Passed as initializers, as weights would be.
  std::string error;                    // If set, every backend must fail with a message that contains it.
  std::optional<Tolerance> tolerance;   // By default a few roundings of the output's type; integers are exact.
};

// The case runs with each candidate kernel, a library's too, and again with its inputs of rank 3 and up lying
// channels-last. A case that no kernel covers fails, unless it has strings.
void check_op(std::string_view op, const OpCase& op_case, std::string_view domain = {});
void check_op(const OpPtr& op, const OpCase& op_case);
void check_cases(std::string_view op, const std::vector<OpCase>& cases, std::string_view domain = {});

// The planned graph must give the reference's results.
void check_graph(const Graph& graph, const Values& inputs, const PlanOptions& options = {},
                 std::optional<Tolerance> tolerance = std::nullopt);

// The launches that a GPU of this architecture would get for the graph. Nothing runs.
std::vector<LaunchInfo> record_launches(const Graph& graph, const Values& inputs, const PlanOptions& options = {},
                                        int arch = 90);

void check_close(const Tensor& actual, const Tensor& expected, std::optional<Tolerance> tolerance = std::nullopt);

Tensor tensor(DType type, const Shape& shape, const Doubles& values);
inline Tensor floats(const Shape& shape, const Doubles& values) { return tensor(DType::f32, shape, values); }
inline Tensor int64s(const Shape& shape, const Ints& values) { return Tensor::of(DType::i64, shape, values); }
Tensor strings(const Shape& shape, const Strings& values);
Tensor full(DType type, const Shape& shape, double value);
// Uniform in [low, high], from a generator that is seeded anew for each test case.
Tensor random(DType type, const Shape& shape, double low = -1, double high = 1);

}  // namespace ortx::test
