// The blocks of image networks that have kernels of their own. Each test proves which kernels it ran.
#include <algorithm>
#include <cmath>

#include "tests/support/devices.h"
#include "tests/support/sketch.h"

namespace ortx::test {
namespace {

const PlanOptions kHalves{.precision = Precision::fp16};
const Tolerance kHalfRounding{4e-3, 4e-3};

std::string kernels_of(const Sketch& s, const PlanOptions& options = {}, int arch = 90) {
  Strings names;
  for (const LaunchInfo& launch : record_launches(s.graph, s.inputs, options, arch))
    names.push_back(launch.kernel.substr(0, launch.kernel.find('<')));
  return fmt::format("{}", fmt::join(names, " "));
}

ValueId channels_last_input(Sketch& s, const Tensor& pixels) { return s.transpose(s.input(pixels), {0, 3, 1, 2}); }
void set_channels_last_output(Sketch& s, ValueId y) { s.graph.outputs = {s.transpose(y, {0, 2, 3, 1})}; }

Sketch gated_image(const Shape& pixels, int64_t hidden) {
  Sketch s;
  const int64_t channels = pixels.back();
  const ValueId x = channels_last_input(s, random(DType::f32, pixels, 0, 1));
  const ValueId mean = s.add("GlobalAveragePool", {x});
  const ValueId units = s.add("Conv", {mean, s.weights({hidden, channels, 1, 1}), s.weights({hidden})});
  const ValueId gates =
      s.add("Conv", {s.add("Relu", {units}), s.weights({channels, hidden, 1, 1}), s.weights({channels})});
  set_channels_last_output(s, s.add("Mul", {s.add("HardSigmoid", {gates}), x}));
  return s;
}

TEST_CASE("squeeze-and-excitation") {
  struct Case {
    Shape pixels;
    int64_t hidden;
    std::string kernels;
  };
  const Case cases[] = {{{2, 7, 7, 200}, 50, "squeeze_excite"},   {{1, 1, 3, 8}, 1, "squeeze_excite"},
                        {{1, 5, 5, 1048}, 240, "squeeze_excite"}, {{300, 3, 2, 24}, 6, "squeeze_excite"},
                        {{1, 101, 90, 40}, 10, "squeeze excite"}, {{20, 4, 5, 520}, 130, "squeeze excite"}};
  for (const auto& [pixels, hidden, kernels] : cases) {
    INFO(describe(pixels));
    const Sketch s = gated_image(pixels, hidden);
    CHECK(kernels_of(s) == kernels);
    CHECK(kernels_of(s, {}, 80) == "squeeze excite");
    if (gpu_device() || pixels[0] == 2) check_graph(s.graph, s.inputs, {}, Tolerance{2e-5, 2e-5});
  }
  CHECK(kernels_of(gated_image({1, 7, 7, 20}, 5)).find("excite") == std::string::npos);
}

TEST_CASE("squeeze-and-excitation through linear layers, before a residual") {
  Sketch s;
  const ValueId x =
      s.add("Conv", {channels_last_input(s, random(DType::f32, {3, 6, 5, 32})), s.weights({64, 32, 1, 1})});
  const ValueId mean = s.add("ReduceMean", {x, s.ints({2, 3})}, {{"keepdims", 0}});
  const ValueId gates = s.add("Sigmoid", {s.linear(s.add("Relu", {s.linear(mean, 64, 4)}), 4, 64)});
  const ValueId gated = s.add("Mul", {x, s.reshape(gates, {3, 64, 1, 1})});
  set_channels_last_output(s, s.add("Relu", {s.add("Add", {gated, s.input({3, 64, 6, 5})})}));
  CHECK(kernels_of(s, kHalves).ends_with("_gemm squeeze_excite"));
  check_graph(s.graph, s.inputs, kHalves, kHalfRounding);
}

TEST_CASE("a group norm that is spelt as an instance norm stays channels-last") {
  for (const auto& [pixels, groups] :
       {std::pair<Shape, int64_t>{{2, 5, 4, 80}, 8}, {{3, 37, 41, 120}, 4}, {{1, 9, 9, 24}, 24}}) {
    INFO(describe(pixels));
    Sketch s;
    const auto halves = [&](const Shape& shape) { return s.constant(random(DType::f16, shape)); };
    const ValueId x = channels_last_input(s, random(DType::f16, pixels, 99, 101));
    const ValueId grouped = s.reshape(x, {0, groups, -1});
    const ValueId normal = s.add("InstanceNormalization", {grouped, halves({groups}), halves({groups})});
    set_channels_last_output(
        s, s.add("Mul", {s.add("Reshape", {normal, s.add("Shape", {x})}), halves({pixels[3], 1, 1})}));
    CHECK(kernels_of(s) == "cluster_group_coefficients elementwise");
    if (gpu_device() || pixels[0] == 2) check_graph(s.graph, s.inputs);
  }
}

TEST_CASE("a group norm reads a cropped image where it lies") {
  Sketch s;
  const ValueId padded = channels_last_input(s, random(DType::f16, {2, 9, 11, 32}));
  const auto list = [&](const Ints& values) { return s.constant(int64s({2}, values)); };
  const ValueId x = s.add("Slice", {padded, list({1, 2}), list({8, 10}), list({2, 3})});
  const auto halves = [&] { return s.constant(random(DType::f16, {32})); };
  set_channels_last_output(s, s.add("InstanceNormalization", {x, halves(), halves()}));
  CHECK(kernels_of(s) == "cluster_group_coefficients elementwise");
  check_graph(s.graph, s.inputs, {}, kHalfRounding);
}

TEST_CASE("a channel shuffle leaves an image channels-last") {
  Sketch s;
  const ValueId x = channels_last_input(s, random(DType::f32, {2, 9, 11, 48}));
  const ValueId shuffled = s.reshape(s.transpose(s.reshape(x, {2, 3, 16, 9, 11}), {0, 2, 1, 3, 4}), {2, 48, 9, 11});
  set_channels_last_output(s, s.add("Conv", {shuffled, s.weights({16, 48, 1, 1})}));
  CHECK(kernels_of(s) == "elementwise warp_gemm");
  check_graph(s.graph, s.inputs);
}

TEST_CASE("a NaN or an infinity stays within its group of a convolution") {
  struct Case {
    Shape x;
    Shape weights;
    int64_t groups;
  };
  const Case cases[] = {
      {{2, 32, 9, 9}, {32, 4, 3, 3}, 8}, {{2, 64, 9, 8}, {64, 8, 3, 3}, 8}, {{1, 12, 4, 7, 6}, {36, 1, 3, 2, 3}, 12}};
  for (const auto& [shape, weights, groups] : cases) {
    INFO(describe(weights));
    Tensor x = random(DType::f32, shape);
    x.set<double>(0, INFINITY);
    x.set<double>(x.size() / 3 + 11, NAN);
    Sketch s;
    const Ints ones(2 * (shape.size() - 2), 1);
    const Ints strides(shape.size() - 2, shape[1] == 64 ? 2 : 1);
    const ValueId y = s.add("Conv", {s.input(x), s.weights(weights), s.weights({weights[0]})},
                            {{"group", groups}, {"pads", ones}, {"strides", strides}});
    s.graph.outputs = {s.transpose(s.add("Tanh", {y}), channels_last_order(rank_of(shape)))};
    CHECK_MESSAGE(kernels_of(s).ends_with("separate_groups"), kernels_of(s));
    if (!gpu_device() && shape[1] != 64) continue;
    check_graph(s.graph, s.inputs);
    if (gpu_device()) check_graph(s.graph, s.inputs, kHalves, kHalfRounding);
  }
}

}  // namespace
}  // namespace ortx::test
