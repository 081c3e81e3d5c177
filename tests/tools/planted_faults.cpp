// --device planted-<fault>: the emulated device, with one subtly wrong kernel ahead of the right ones.
#include "cli/common/devices.h"
#include "cuda_ops/fusion/expression.h"
#include "cuda_ops/kernel.h"
#include "cuda_ops/plan/recorder.h"
#include "engine/support/parse.h"
#include "registry/ops/onnx/conv.h"
#include "registry/ops/onnx/matmul.h"
#include "registry/ops/onnx/norm.h"
#include "registry/ops/onnx/pool.h"
#include "registry/ops/onnx/reduce.h"
#include "registry/ops/onnx/softmax.h"
#include "tests/devices/backends.h"

namespace ortx::test {
namespace {

using cuda::Array;
using cuda::Launcher;

template <class Op>
void launch_right_kernel(const Op& op, Launcher& gpu) {
  cuda::kernels_for(typeid(Op)).back().launch(*make_op(op), gpu);
}

// Calls body(i) for each output element, which it gives as a float, and applies the node's epilogue.
template <class... Args>
void launch_source(Launcher& gpu, std::string_view parameters, std::string_view body, const Args&... arguments) {
  const Array sums = gpu.scratch(DType::f32, gpu.outputs().shape(0));
  gpu.for_each(sums.size(),
               {"device/types.cuh", "planted",
                fmt::format("void planted(i64 i, float* y, {}) {{ y[i] = [&] {{ {} }}(); }}", parameters, body)},
               sums, arguments...);
  cuda::launch_expression(gpu.epilogue().applied_to({sums}), gpu.stored_output(0, iota(sums.rank())), gpu);
}

// A product of two matrices, in which `step` adds one term to `sum`.
void launch_product(Launcher& gpu, std::string_view first_term, std::string_view step) {
  const Array b = gpu.input(1);
  launch_source(gpu, "const float* a, const float* b, i64 depth, i64 columns",
                fmt::format("float sum = 0; for (i64 k = {}; k < depth; ++k) {{ const float x = a[i / columns * depth "
                            "+ k], w = b[k * columns + i % columns]; {} }} return sum;",
                            first_term, step),
                gpu.input(0), b, b.shape()[0], b.shape()[1]);
}

void off_by_one_pad(const Conv& op, Launcher& gpu) {
  Conv shifted = op;
  --shifted.window.pads[1];
  ++shifted.window.pads[3];
  launch_right_kernel(shifted, gpu);
}

// For 1 x 1 filters and one image.
void dropped_bias(const Conv& /*op*/, Launcher& gpu) {
  const Array x = gpu.input(0);
  launch_source(gpu, "const float* x, const float* w, i64 channels, i64 pixels",
                "float sum = 0; for (i64 c = 0; c < channels; ++c) sum += x[c * pixels + i % pixels] * w[i / pixels * "
                "channels + c]; return sum;",
                x, gpu.input(1), x.shape()[1], x.size() / x.shape()[1]);
}

void wrong_epsilon(const Normalize& op, Launcher& gpu) {
  Normalize careless = op;
  careless.epsilon = 1e-12;
  launch_right_kernel(careless, gpu);
}

void unwritten_element(const Softmax& op, Launcher& gpu) {
  launch_right_kernel(op, gpu);
  const Array whole = dynamic_cast<cuda::Recorder&>(gpu).work().results[0].array;
  const Array y = gpu.output(0);
  gpu.copy(gpu.dense(whole).reshaped({y.size()}).sliced(0, 0, y.size() - 1),
           y.reshaped({y.size()}).sliced(0, 0, y.size() - 1));
}

void fp16_accumulation(const MatMul& /*op*/, Launcher& gpu) {
  launch_product(gpu, "0", "sum = widen(convert<f16>(sum + x * w));");
}

void silent_tf32(const MatMul& /*op*/, Launcher& gpu) {
  launch_product(gpu, "0", "sum += widen(convert<f16>(x)) * widen(convert<f16>(w));");
}

void dropped_term(const MatMul& /*op*/, Launcher& gpu) {
  launch_product(gpu, "i % columns == columns - 1 ? 1 : 0", "sum += x * w;");
}

// ORTX_PLANTED_ERROR is DEPTH,PERIOD,FIRST,GAIN,OFFSET. In a product of that depth, element FIRST of every PERIOD
// becomes sum * GAIN + OFFSET.
void chosen_error(const MatMul& /*op*/, Launcher& gpu) {
  const char* setting = std::getenv("ORTX_PLANTED_ERROR");
  const Doubles error = parse_numbers(setting != nullptr ? setting : "");
  ensure(error.size() == 5, "ORTX_PLANTED_ERROR must hold five numbers");
  const auto as_floats = [&](size_t i) { return gpu.convert(gpu.stored_input(i), DType::f32, iota(2)); };
  const Array b = as_floats(1);
  launch_source(
      gpu, "const float* a, const float* b, i64 depth, i64 columns, const double* error",
      "float sum = 0; for (i64 k = 0; k < depth; ++k) sum += a[i / columns * depth + k] * b[k * columns + i % "
      "columns]; const bool is_hit = depth == error[0] && i % i64(error[1]) == error[2]; "
      "return is_hit ? float(sum * error[3] + error[4]) : sum;",
      as_floats(0), b, b.shape()[0], b.shape()[1], gpu.constant(Tensor::of(DType::f64, {5}, error)));
}

void padding_counted(const Pool& op, Launcher& gpu) {
  Pool counting = op;
  counting.count_include_pad = true;
  launch_right_kernel(counting, gpu);
}

void last_of_ties(const ArgReduce& op, Launcher& gpu) {
  ArgReduce last = op;
  last.select_last = true;
  launch_right_kernel(last, gpu);
}

// Over the last axis.
void mean_of_one_more(const Reduce& /*op*/, Launcher& gpu) {
  const Array x = gpu.input(0);
  launch_source(gpu, "const float* x, i64 length",
                "float sum = 0; for (i64 k = 0; k < length; ++k) sum += x[i * length + k]; return sum / (length + 1);",
                x, x.shape().back());
}

template <class Op, void (*Launch)(const Op&, Launcher&), bool kTakesHalves>
struct Planted {
  static constexpr DTypeSet kTypes = kTakesHalves ? DTypeSet{DType::f32, DType::f16} : DTypeSet{DType::f32};
  static constexpr int kPriority = 100;
  static constexpr bool kPortable = true;
  static Verdict suits(const Op& /*op*/, const cuda::Problem& /*problem*/) { return yes(); }
  static void launch(const Op& op, Launcher& gpu) { Launch(op, gpu); }
};

template <class Op, void (*Launch)(const Op&, Launcher&), bool kTakesHalves = false>
bool plant(const std::string& fault) {
  return cli::register_device("planted-" + fault, [](const cuda::DeviceOptions& options) {
    cuda::register_kernel<Op, Planted<Op, Launch, kTakesHalves>>("Planted");
    return cuda::make_device(emulated_backend(), options);
  });
}

ORTX_AT_START(plant<Conv, off_by_one_pad>("off-by-one-pad"));
ORTX_AT_START(plant<Conv, dropped_bias>("dropped-bias"));
ORTX_AT_START(plant<Normalize, wrong_epsilon>("wrong-epsilon"));
ORTX_AT_START(plant<Softmax, unwritten_element>("unwritten-element"));
ORTX_AT_START(plant<MatMul, fp16_accumulation>("fp16-accumulation"));
ORTX_AT_START(plant<MatMul, silent_tf32>("silent-tf32"));
ORTX_AT_START(plant<MatMul, dropped_term>("dropped-term"));
ORTX_AT_START(plant<MatMul, chosen_error, true>("chosen-error"));
ORTX_AT_START(plant<Pool, padding_counted>("padding-counted"));
ORTX_AT_START(plant<ArgReduce, last_of_ties>("last-of-ties"));
ORTX_AT_START(plant<Reduce, mean_of_one_more>("mean-of-one-more"));

}  // namespace
}  // namespace ortx::test
