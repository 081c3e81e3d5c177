// The kernels for convolutions, over windows, groups and ranks.
#include "tests/support/variants.h"

namespace ortx::test {
namespace {

void check_conv(const Shape& x, const Shape& weights, std::vector<Attribute> attributes, Variants variants = {},
                const std::vector<Wanted>& kernels = {warpgroup_gemm("WarpgroupConv"), warp_gemm("WarpConv")}) {
  INFO(describe(x), " with ", describe(weights));
  Sketch s;
  const ValueId conv = s.add("Conv", {s.input(x), s.weights(weights), s.weights({weights[0]})}, std::move(attributes));
  s.graph.outputs = {s.add("LeakyRelu", {conv})};
  check_variants(s, kernels, variants);
}

TEST_CASE("convolutions with many kinds of tile") {
  check_conv({2, 72, 13, 11}, {80, 72, 3, 3}, {{"pads", Ints{1, 1, 1, 1}}}, {12, true});
}
TEST_CASE("convolutions of many tiles") {
  check_conv({3, 40, 93, 91}, {88, 40, 3, 3}, {{"pads", Ints{1, 1, 1, 1}}}, {8, true});
}
TEST_CASE("convolutions with strides, dilations and uneven pads") {
  check_conv({3, 24, 17, 20}, {40, 24, 3, 2},
             {{"pads", Ints{2, 0, 1, 3}}, {"strides", Ints{2, 3}}, {"dilations", Ints{1, 2}}});
  check_conv({2, 64, 14, 15}, {32, 64, 1, 1}, {{"strides", Ints{2, 2}}});
  check_conv({1, 32, 20, 20}, {8, 32, 3, 3}, {{"pads", Ints{36, 36, 36, 36}}, {"dilations", Ints{36, 36}}}, {1},
             {warp_gemm("WarpConv")});  // TMA cannot reach so far.
}
TEST_CASE("large tiles skip the taps that lie in the padding") {
  // In the first, the sums are cut into parts. In the second, tiles span images, and some windows miss theirs
  // altogether.
  for (const auto& [x, pad] : {std::pair{Shape{1, 1000, 45, 45}, 20}, {Shape{4, 520, 57, 50}, 45}}) {
    INFO(describe(x));
    Sketch s;
    const std::vector<Attribute> window{{"pads", Ints{pad, 20, 20, 20}}, {"dilations", Ints{20, 20}}};
    s.graph.outputs = {s.add("Conv", {s.input(x), s.weights({248, x[1], 3, 3}), s.weights({248})}, window)};
    CHECK(main_launch(record_launches(s.graph, s.inputs, {Precision::fp16})).starts_with("cooperative_gemm"));
    if (const auto gpu = gpu_device(); gpu && target_of(*gpu).arch == 90)
      run_on_gpu({{.sketch = &s, .precision = Precision::fp16, .wanted = warpgroup_gemm("WarpgroupConv")}});
  }
}
TEST_CASE("a last 1x1 convolution writes its result channels-first") {
  for (const int64_t filters : {2, 150}) {
    Sketch s;
    const ValueId x = s.transpose(s.input({3, 18, 23, 40}), {0, 3, 1, 2});
    const ValueId conv = s.add("Conv", {x, s.weights({filters, 40, 1, 1}), s.weights({filters})});
    s.graph.outputs = {s.add("Add", {conv, s.input({3, 1, 18, 23})})};
    CHECK(record_launches(s.graph, s.inputs).size() == 1);
    check_variants(s, {warpgroup_gemm("WarpgroupConv"), warp_gemm("WarpConv")}, {});
  }
}
TEST_CASE("convolutions of few channels") {
  check_conv({2, 3, 33, 35}, {16, 3, 7, 7}, {{"pads", Ints{3, 3, 3, 3}}, {"strides", Ints{2, 2}}});
  check_conv({1, 1, 28, 28}, {8, 1, 5, 5}, {{"pads", Ints{2, 2, 2, 2}}}, {1});
  check_conv({2, 3, 35, 32}, {24, 3, 16, 16}, {{"strides", Ints{16, 16}}}, {1});
}
TEST_CASE("convolutions in one and three dimensions") {
  check_conv({2, 80, 101}, {48, 80, 3}, {{"pads", Ints{1, 1}}, {"strides", Ints{2}}});
  check_conv({1, 1, 640}, {30, 1, 256}, {{"strides", Ints{128}}}, {1});
  check_conv({2, 20, 5, 6, 7}, {12, 20, 3, 2, 3}, {{"pads", Ints{1, 0, 1, 1, 1, 0}}, {"strides", Ints{1, 2, 1}}});
}
TEST_CASE("convolutions in groups") {
  check_conv({2, 96, 9, 9}, {72, 32, 3, 3}, {{"pads", Ints{1, 1, 1, 1}}, {"group", 3}});
  check_conv({2, 32, 9, 9}, {32, 4, 3, 3}, {{"pads", Ints{1, 1, 1, 1}}, {"group", 8}});
  check_conv({2, 128, 9, 9}, {128, 4, 3, 3}, {{"pads", Ints{1, 1, 1, 1}}, {"group", 32}});
  check_conv({2, 64, 9, 8}, {192, 1, 3, 3}, {{"strides", Ints{2, 2}}, {"group", 64}});

  // TMA needs groups that are multiples of 32 bytes, or else all of them as one.
  check_conv({2, 120, 9, 9}, {120, 24, 3, 3}, {{"pads", Ints{1, 1, 1, 1}}, {"group", 5}});
  check_conv({1, 81, 4, 7, 6}, {81, 1, 3, 3, 3}, {{"pads", Ints(6, 1)}, {"group", 81}}, {}, {warp_gemm("WarpConv")});
  Wanted in_tf32 = warpgroup_gemm("WarpgroupConv");
  in_tf32.precisions = {Precision::tf32};
  check_conv({1, 136, 7, 9}, {68, 8, 1, 1}, {{"group", 17}}, {}, {in_tf32, warp_gemm("WarpConv")});
}
TEST_CASE("depthwise convolutions with every share") {
  const Wanted depthwise{.kernel = "DepthwiseConv", .functions = {"depthwise"}};
  check_conv({2, 24, 15, 13}, {24, 1, 5, 5}, {{"pads", Ints{2, 1, 2, 2}}, {"strides", Ints{2, 2}}, {"group", 24}},
             {12, true}, {depthwise});
  check_conv({2, 7, 50}, {7, 1, 4}, {{"pads", Ints{3, 0}}, {"dilations", Ints{2}}, {"group", 7}}, {2, true},
             {depthwise});
}

TEST_CASE("depthwise convolutions from tiles in shared memory") {
  const Wanted tiled{.kernel = "TiledDepthwiseConv", .functions = {"tiled_depthwise"}, .needs_sm_90 = true};
  const auto check = [&](const Shape& x, int64_t side, int64_t stride, const Ints& pads) {
    check_conv(x, {x[1], 1, side, side}, {{"pads", pads}, {"strides", Ints{stride, stride}}, {"group", int64_t{x[1]}}},
               {}, {tiled});
  };
  check({2, 16, 19, 21}, 3, 1, {1, 1, 1, 1});
  check({2, 40, 15, 13}, 5, 2, {2, 1, 2, 2});
  check({3, 72, 17, 9}, 7, 1, {3, 3, 3, 3});
  if (gpu_device()) check({24, 136, 57, 55}, 3, 2, {0, 1, 1, 0});  // A block has several tiles.
}

TEST_CASE("convolutions that reuse a tile for every tap") {
  Wanted halo = warpgroup_gemm("HaloConv");
  halo.functions = {"halo_conv"};
  const Attribute same{"pads", Ints{1, 1, 1, 1}};
  check_conv({1, 72, 13, 11}, {44, 72, 3, 3}, {same}, {1}, {halo});
  check_conv({2, 3, 33, 35}, {16, 3, 7, 7}, {{"pads", Ints{3, 3, 3, 3}}, {"strides", Ints{2, 2}}}, {1}, {halo});
  check_conv({1, 24, 12, 17}, {35, 24, 2, 5}, {{"pads", Ints{0, 3, 1, 1}}}, {1}, {halo});
  check_conv({2, 96, 9, 9}, {96, 32, 3, 3}, {same, {"group", 3}}, {1}, {halo});
  check_conv({2, 16, 21, 19}, {3, 16, 9, 9}, {{"pads", Ints{4, 4, 4, 4}}}, {1}, {halo});
  check_conv({1, 40, 13, 11}, {12, 40, 3, 3}, {same}, {1}, {halo});
  if (gpu_device()) check_conv({6, 64, 93, 91}, {6, 64, 7, 7}, {same}, {1}, {halo});
  if (gpu_device()) check_conv({6, 32, 93, 91}, {88, 32, 3, 3}, {same}, {1}, {halo});  // A warpgroup has several tiles.
}

}  // namespace
}  // namespace ortx::test
