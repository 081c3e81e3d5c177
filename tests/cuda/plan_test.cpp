// What plans come down to on a GPU: their launches, their precision and their memory.
#include <algorithm>

#include "engine/graph/reference.h"
#include "engine/plan/execution.h"
#include "tests/devices/backends.h"
#include "tests/support/devices.h"
#include "tests/support/sketch.h"

namespace ortx::test {
namespace {

std::string launched(const Sketch& sketch, Precision precision, int arch) {
  Strings names;
  for (const LaunchInfo& launch : record_launches(sketch.graph, sketch.inputs, {precision}, arch))
    names.push_back(launch.kernel.substr(0, launch.kernel.find('<')));
  return fmt::format("{}", fmt::join(names, " "));
}

Sketch small_convolutional_network() {
  Sketch s;
  const std::vector<Attribute> same{{"pads", Ints{1, 1, 1, 1}}};
  ValueId x =
      s.add("Relu", {s.add("Conv", {s.input({2, 3, 16, 16}), s.weights({32, 3, 3, 3}), s.weights({32})}, same)});
  x = s.add("MaxPool", {x}, {{"kernel_shape", Ints{2, 2}}, {"strides", Ints{2, 2}}});
  x = s.add("DepthToSpace", {s.add("SpaceToDepth", {x}, {{"blocksize", 2}})}, {{"blocksize", 2}});
  const ValueId depthwise = s.add("Conv", {x, s.weights({32, 1, 3, 3})}, {same[0], {"group", 32}});
  x = s.add("HardSwish", {s.add("Add", {s.add("Conv", {depthwise, s.weights({32, 32, 1, 1})}), x})});
  s.graph.outputs = {s.linear(s.add("Flatten", {s.add("GlobalAveragePool", {x})}), 32, 16)};
  return s;
}

TEST_CASE("a convolutional region has one launch for each layer, and no transposes or casts inside it") {
  const Sketch s = small_convolutional_network();
  for (const int arch : {80, 90, 120}) {
    const std::string gemm = arch == 90 ? "warpgroup_gemm" : "warp_gemm";
    const std::string kernels = launched(s, Precision::fp16, arch);
    INFO(kernels);
    CHECK(kernels.starts_with("pad_pixels " + (arch == 90 ? "halo_conv" : gemm)));
    CHECK(kernels.find("depthwise " + gemm) != std::string::npos);
    CHECK(kernels.ends_with(gemm));
    CHECK(std::ranges::count(kernels, ' ') + 1 == 9);
  }
  check_graph(s.graph, s.inputs);
  check_graph(s.graph, s.inputs, {Precision::fp16}, Tolerance{5e-3, 5e-3});
}

TEST_CASE("small groups, depth multipliers and 3-D depthwise filters reach the tensor cores") {
  for (const auto& [x, weights] : {std::pair<Shape, Shape>{{1, 128, 14, 14}, {128, 2, 3, 3}},
                                   {{1, 48, 14, 14}, {96, 1, 3, 3}},
                                   {{1, 54, 4, 7, 7}, {54, 1, 3, 3, 3}}}) {
    Sketch s;
    s.graph.outputs = {s.add("Conv", {s.input(x), s.weights(weights)}, {{"group", x[1] / weights[1]}})};
    for (const Precision precision : {Precision::model, Precision::fp16}) {
      const std::string kernels = launched(s, precision, 90);
      CHECK_MESSAGE((kernels.find("_gemm") != std::string::npos || kernels.find("halo_conv") != std::string::npos),
                    kernels);
    }
  }
}

TEST_CASE("fp16 keeps masks, squares and outputs in float32") {
  Sketch s;
  const ValueId product = s.add("MatMul", {s.input(random(DType::f32, {4, 16}, 100, 200)), s.weights({16, 16}, 1)});
  const ValueId masked = s.add("Softmax", {s.add("Add", {product, s.input(full(DType::f32, {16}, -3e38))})});
  const ValueId energy = s.add("ReduceSum", {s.add("Mul", {product, product})});
  s.graph.outputs = {masked, energy, s.add("Mul", {product, s.scalar(1e4)})};
  check_graph(s.graph, s.inputs, {Precision::fp16}, Tolerance{3e-3, 3e-3});
}

TEST_CASE("weights are transformed once, and plans for other shapes share them") {
  Sketch s;
  const ValueId weights = s.transpose(s.add("Neg", {s.weights({600, 512})}), {1, 0});
  s.graph.outputs = {s.add("MatMul", {s.input({8, 512}), weights})};
  CHECK(record_launches(s.graph, s.inputs).size() == 1);
  check_graph(s.graph, s.inputs);

  const auto device = cuda::make_device(dry_backend(90, Compile::nothing));
  {
    Execution execution(std::make_shared<const Graph>(s.graph), device, {Precision::fp16});
    for (const int64_t rows : {8, 9, 10, 11}) execution.run({random(DType::f32, {rows, 512})});
    CHECK(device->bytes_in_use() > 600 * 512 * 2);
    CHECK(device->bytes_in_use() < 600 * 512 * 3);
  }
  CHECK(device->bytes_in_use() == 0);
}

TEST_CASE("a thousand growing sequence lengths keep memory bounded") {
  Sketch s;
  const ValueId x = s.input({1, 64});
  const ValueId length = s.add("Gather", {s.add("Shape", {x}), s.constant(int64s({}, {0}))});
  const ValueId range = s.add("Range", {s.constant(int64s({}, {0})), length, s.constant(int64s({}, {1}))});
  const ValueId positions = s.add("Unsqueeze", {s.add("Cast", {range}, {{"to", 1}}), s.ints({1})});
  s.graph.outputs = {s.add("Softmax", {s.add("Add", {x, positions})})};
  for (const auto& device : running_devices()) {
    Execution execution(std::make_shared<const Graph>(s.graph), device);
    int64_t most = 0;
    for (int64_t rows = 1; rows <= 1000; ++rows) {
      execution.run({Tensor(DType::f32, {rows, 64})});
      most = std::max(most, device->bytes_in_use());
    }
    CHECK(most < 20 << 20);  // All the inputs together are 128 MB.
  }
}

TEST_CASE("a shape that comes from data splits the plan, and keys it") {
  Sketch s;
  const ValueId x = s.input({2, 6});
  const ValueId shape = s.add("Abs", {s.input(Tensor::ints({3, -4}))});
  s.graph.outputs = {s.add("Softmax", {s.add("Reshape", {x, shape})})};
  for (const auto& device : running_devices()) {
    Execution execution(std::make_shared<const Graph>(s.graph), device);
    for (const Ints& sizes : {Ints{3, -4}, Ints{-6, 2}, Ints{3, 4}}) {
      const Values inputs{s.inputs[0], Tensor::ints(sizes)};
      check_close(execution.run(inputs)[0].tensor(), run_reference(s.graph, inputs)[0].tensor());
      CHECK(execution.stats().segments == 2);
    }
  }
}

TEST_CASE("copies that interleave short axes move whole vectors") {
  for (const DType type : {DType::f16, DType::f32})
    for (const auto& [shape, order] :
         {std::pair{Shape{3, 2, 16}, Ints{0, 2, 1}}, {Shape{5, 16, 2, 2}, Ints{2, 0, 3, 1}}}) {
      Sketch s;
      s.graph.outputs = {s.transpose(s.input(random(type, shape)), order)};
      CHECK(launched(s, Precision::model, 90) == "copy_blocks");
      check_graph(s.graph, s.inputs, {}, Tolerance{});
    }
}

TEST_CASE("outputs may repeat, and be inputs or constants") {
  Sketch s;
  const ValueId x = s.input({2, 3});
  const ValueId y = s.add("Relu", {x});
  s.graph.outputs = {y, x, s.reshape(y, {6}), y, s.weights({2}), s.transpose(x, {1, 0}), s.add("Shape", {y})};
  check_graph(s.graph, s.inputs);
}

TEST_CASE("passing the memory limit is an error that leaks nothing") {
  const Sketch s = small_convolutional_network();
  int refused = 0;
  for (int64_t limit = 1 << 10; limit <= 1 << 20; limit *= 2) {
    const auto device = cuda::make_device(dry_backend(90, Compile::nothing), {.memory_limit = limit});
    try {
      Execution(std::make_shared<const Graph>(s.graph), device).run(s.inputs);
    } catch (const MachineError& error) {
      CHECK(std::string_view(error.what()).starts_with("out of GPU memory"));
      ++refused;
    }
    CHECK(device->bytes_in_use() == 0);
  }
  CHECK(refused > 3);
  CHECK(refused < 11);
}

}  // namespace
}  // namespace ortx::test
