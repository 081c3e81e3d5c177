#include "registry/ops/onnx/random.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "engine/graph/reference.h"
#include "engine/plan/execution.h"
#include "tests/support/check.h"
#include "tests/support/devices.h"

namespace ortx::test {
namespace {

constexpr int64_t kCount = 20000;

std::shared_ptr<Graph> graph_of(std::string_view op, std::vector<Attribute> attributes, const Tensors& constants = {}) {
  auto graph = std::make_shared<Graph>();
  ValueIds inputs;
  for (const Tensor& constant : constants) inputs.push_back(graph->add_tensor(constant));
  attributes.push_back({"seed", 7.0});
  graph->nodes.push_back(make_node(*graph, bind_newest(op, std::move(attributes), inputs.size()), inputs));
  graph->outputs = graph->nodes[0].outputs;
  return graph;
}

double mean_of(const Tensor& draw, const std::function<double(double)>& measure) {
  double sum = 0;
  for (const double x : draw.to<double>()) sum += measure(x);
  return sum / static_cast<double>(draw.size());
}

// Within four standard errors.
void check_share(const Tensor& draw, double low, double high, double chance) {
  const double share = mean_of(draw, [&](double x) { return x >= low && x <= high ? 1 : 0; });
  CHECK(std::abs(share - chance) <= 4 * std::sqrt(chance * (1 - chance) / static_cast<double>(draw.size())));
}

// Every run draws anew, though all inputs are constants, and a device gives the reference's sequence.
Tensor checked_draw(std::string_view op, const std::vector<Attribute>& attributes, const Tensors& constants = {}) {
  const auto reference = graph_of(op, attributes, constants);
  Tensors draws;
  for (int run = 0; run < 3; ++run) draws.push_back(run_reference(*reference, {})[0].tensor());
  CHECK(!identical(draws[0], draws[1]));
  CHECK(!identical(draws[1], draws[2]));
  for (const auto& device : running_devices()) {
    INFO("on ", device->id());
    Execution execution(graph_of(op, attributes, constants), device, {.cpu_fallback = false});
    for (const Tensor& draw : draws) check_close(execution.run({})[0].tensor(), draw);
  }
  return draws[0];
}

TEST_CASE("RandomUniform") {
  const Tensor draw = checked_draw("RandomUniform", {{"shape", Ints{kCount}}, {"low", -1.0}, {"high", 3.0}});
  check_share(draw, -1, 3, 1);
  check_share(draw, -1, 0, 0.25);
  check_share(draw, 2.5, 3, 0.125);
  CHECK(describe(checked_draw("RandomUniformLike", {}, {Tensor(DType::f64, {2, 3})})) == "float64[2,3]");
}

TEST_CASE("RandomNormal") {
  const Tensor draw = checked_draw("RandomNormal", {{"shape", Ints{kCount}}, {"mean", 1.0}, {"scale", 2.0}});
  check_share(draw, -1, 3, 0.6827);
  check_share(draw, 5, HUGE_VAL, 0.02275);
  CHECK(describe(checked_draw("RandomNormalLike", {{"dtype", 10}}, {Tensor(DType::i32, {9})})) == "float16[9]");
  check_cases("RandomNormalLike", {{.name = "integers", .inputs = {Tensor(DType::i32, {2})}, .error = "dtype"}});
  check_cases("RandomNormal",
              {{"empty", 22, {{"shape", Ints{0, 2}}}, {}, {floats({0, 2}, {})}},
               {"rank 0", 1, {{"shape", Ints{}}, {"scale", 0.0}, {"mean", 4.0}}, {}, {floats({}, {4})}}});
}

TEST_CASE("a second plan does not repeat the first one's numbers") {
  const auto graph = graph_of("RandomUniform", {{"shape", Ints{8}}});
  for (const auto& device : running_devices())
    CHECK(!identical(Execution(graph, device).run({})[0].tensor(), Execution(graph, device).run({})[0].tensor()));
}

TEST_CASE("Bernoulli") {
  check_share(checked_draw("Bernoulli", {}, {full(DType::f32, {kCount}, 0.3)}), 1, 1, 0.3);
  check_cases(
      "Bernoulli",
      {{"certain", 22, {{"dtype", 9}}, {tensor(DType::f16, {2}, {0, 1})}, {tensor(DType::boolean, {2}, {0, 1})}}});
}

TEST_CASE("Multinomial") {
  const Tensor logits = floats({1, 4}, {1000, -HUGE_VAL, 1000 + std::log(3), -HUGE_VAL});
  const Tensor draw = checked_draw("Multinomial", {{"sample_size", kCount}}, {logits});
  check_share(draw, 0, 0, 0.25);
  check_share(draw, 1, 1, 0);
  check_share(draw, 2, 2, 0.75);
  check_share(draw, 3, 3, 0);
  check_cases("Multinomial", {{"each row its own",
                               7,
                               {{"sample_size", 2}, {"dtype", 7}},
                               {floats({2, 2}, {-HUGE_VAL, 0, 0, -HUGE_VAL})},
                               {int64s({2, 2}, {1, 1, 0, 0})}}});
}

}  // namespace
}  // namespace ortx::test
