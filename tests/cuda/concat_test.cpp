// The parts of a Concat are written where they belong.
#include <algorithm>

#include "tests/support/sketch.h"

namespace ortx::test {
namespace {

const Attribute kChannels{"axis", 1};

ValueId conv(Sketch& s, ValueId x, int64_t from, int64_t to) {
  return s.add("Relu", {s.add("Conv", {x, s.weights({to, from, 1, 1})})});
}

// How many launches do nothing but move data for a Concat.
int64_t concat_copies(const Sketch& s) {
  return std::ranges::count_if(record_launches(s.graph, s.inputs), [](const LaunchInfo& launch) {
    return launch.origins.size() == 1 && launch.origins[0]->op == "Concat";
  });
}

// Sketch's nodes have no origin, which is how launches are told apart here.
ValueId concat(Sketch& s, const ValueIds& parts, int64_t axis = 1) {
  const ValueId result = s.add("Concat", parts, {{"axis", axis}});
  s.graph.nodes.back().origins = {std::make_shared<Origin>(Origin{.name = "joint", .op = "Concat"})};
  return result;
}

void check(Sketch& s, ValueId output, int64_t copies) {
  s.graph.outputs = {output};
  CHECK(concat_copies(s) == copies);
  check_graph(s.graph, s.inputs);
}

TEST_CASE("Concat in place") {
  Sketch s;
  const ValueId x = conv(s, s.transpose(s.input({2, 5, 6, 8}), {0, 3, 1, 2}), 8, 16);

  SUBCASE("branches write their own slices") {
    check(s, conv(s, concat(s, {conv(s, x, 16, 8), x, conv(s, x, 16, 4)}), 28, 8), 0);
  }
  SUBCASE("a densely connected block grows one buffer") {
    ValueIds features{x};
    for (int64_t channels = 16; channels < 40; channels += 8)
      features.push_back(conv(s, s.add("Tanh", {features.size() == 1 ? x : concat(s, features)}), channels, 8));
    check(s, conv(s, concat(s, features), 40, 8), 0);
  }
  SUBCASE("the halves of a Split stay where they are") {
    const Node split = make_node(s.graph, bind_newest("Split", {kChannels, {"num_outputs", 2}}, 1, 2), {x}, 2);
    s.graph.nodes.push_back(split);
    check(s, conv(s, concat(s, {split.outputs[0], split.outputs[1], conv(s, split.outputs[1], 8, 8)}), 24, 8), 0);
  }
  SUBCASE("one Concat lies within another") {
    const ValueId inner =
        concat(s, {conv(s, x, 16, 8), s.add("MaxPool", {conv(s, x, 16, 8)}, {{"kernel_shape", Ints{1, 1}}})});
    check(s, conv(s, concat(s, {x, inner}), 32, 8), 0);
  }
  SUBCASE("pools read one slice and write the next") {
    const std::vector<Attribute> window{{"kernel_shape", Ints{3, 3}}, {"pads", Ints{1, 1, 1, 1}}};
    const ValueId once = s.add("MaxPool", {x}, window);
    const ValueId wide = s.add("AveragePool", {once}, {{"kernel_shape", Ints{7, 5}}, {"pads", Ints{3, 2, 3, 2}}});
    check(s, conv(s, concat(s, {x, once, wide}), 48, 8), 0);
  }
  SUBCASE("an image that is resized or transposed-convolved goes straight to its place") {
    const ValueId scales = s.constant(tensor(DType::f32, {4}, {1, 1, 2, 2}));
    const ValueId resized = s.add("Resize", {x, kNoValue, scales}, {{"mode", std::string("linear")}});
    const ValueId spread = s.add("ConvTranspose", {x, s.weights({16, 8, 2, 2})}, {{"strides", Ints{2, 2}}});
    check(s, conv(s, concat(s, {resized, spread}), 24, 8), 0);
  }
  SUBCASE("a pool whose slice has gaps between its lines is copied") {
    const ValueId pooled = s.add("MaxPool", {x}, {{"kernel_shape", Ints{1, 2}}});
    const ValueId wider = concat(s, {pooled, conv(s, x, 16, 16)}, 3);
    check(s, conv(s, wider, 16, 8), 1);
  }
  SUBCASE("a part that comes twice is copied once") { check(s, conv(s, concat(s, {x, x}), 32, 8), 1); }
  SUBCASE("a part that would lose its alignment is copied") {
    check(s, conv(s, concat(s, {conv(s, x, 16, 3), x}), 19, 8), 1);
  }
}

}  // namespace
}  // namespace ortx::test
