// Control flow and containers.
#include <utility>

#include "engine/graph/builder.h"
#include "engine/graph/reference.h"
#include "engine/plan/execution.h"
#include "engine/support/limits.h"
#include "tests/support/check.h"
#include "tests/support/devices.h"

namespace ortx::test {
namespace {

using enum DType;

// A graph with subgraphs, whose operators are at their newest version unless one is given.
struct Draft : GraphBuilder {
  using GraphBuilder::GraphBuilder;

  ValueId input(Type type) { return add_input("", type); }
  ValueId constant(const Tensor& tensor) { return add_constant("", tensor); }
  ValueId op(std::string_view name, const ValueIds& inputs, const std::vector<Attribute>& attributes = {}) {
    return control(name, inputs, attributes, {})[0];
  }
  ValueIds control(std::string_view name, const ValueIds& inputs, std::vector<Attribute> attributes,
                   std::vector<GraphBuilder> bodies, int version = 0) {
    const Strings names = name == "If" ? Strings{"then_branch", "else_branch"} : Strings{"body"};
    for (size_t i = 0; i < bodies.size(); ++i)
      attributes.push_back(
          {names[i], GraphAttribute{bodies[i].graph().inputs.size(), bodies[i].graph().outputs.size()}});
    const OpDefinition& definition = *operator_table().find({}, name);
    Node node{.op = bind_operator(definition, {attributes, inputs.size(), 1},
                                  version != 0 ? version : definition.versions.back()),
              .inputs = inputs,
              .derived = true};
    attach_subgraphs(node, bodies);
    for (const Type& type : infer_types(graph(), node)) node.outputs.push_back(add_value("", type));
    add_node(node);
    return node.outputs;
  }
  Draft& gives(const ValueIds& outputs) {
    for (const ValueId id : outputs) add_output(id);
    return *this;
  }
};

void check_results(const Draft& draft, const Values& inputs, const Tensors& expected) {
  const Values results = run_reference(draft.graph(), inputs);
  REQUIRE(results.size() == expected.size());
  for (size_t i = 0; i < results.size(); ++i) check_close(results[i].tensor(), expected[i]);
  check_graph(draft.graph(), inputs);
}

void check_refusal(const Draft& draft, const Values& inputs, const char* message) {
  CHECK_THROWS_WITH_AS(run_reference(draft.graph(), inputs), doctest::Contains(message), ModelError);
}

Tensor number(int64_t value) { return int64s({}, {value}); }
Tensor truth(bool value) { return full(boolean, {}, value ? 1 : 0); }

TEST_CASE("If runs one branch on captured values") {
  Draft model;
  const ValueId condition = model.op("Not", {model.input(boolean)});
  const ValueId x = model.input(f32);
  Draft negates(&model);
  Draft repeats(&model);
  negates.gives({negates.op("Neg", {negates.capture(model, x)})});
  repeats.gives({repeats.op("Concat", ValueIds(2, repeats.capture(model, x)), {{"axis", 0}})});
  model.gives(model.control("If", {condition}, {}, {negates, repeats}));
  check_results(model, {truth(false), floats({1}, {2})}, {floats({1}, {-2})});
  check_results(model, {truth(true), floats({1}, {2})}, {floats({2}, {2, 2})});
  check_refusal(model, {full(boolean, {2}, 1), floats({1}, {2})}, "single value");
}

enum class Ending : uint8_t { trips_only, passed_through, below_three };

// Adds the counter to a pair of totals, and scans them. Its inputs are the trip count, the condition and the totals.
Draft summing_loop(Ending ending) {
  Draft model;
  ValueIds inputs{model.input(i64), model.input(boolean), model.input(i64)};
  if (ending == Ending::trips_only) inputs[1] = kNoValue;
  Draft body(&model);
  const ValueId counter = body.input(i64);
  const ValueId condition = body.input(boolean);
  const ValueId total = body.op("Add", {body.input(i64), counter});
  const ValueId again = ending == Ending::passed_through ? body.op("Identity", {condition})
                                                         : body.op("Less", {counter, body.constant(number(2))});
  model.gives(model.control("Loop", inputs, {}, {body.gives({again, total, total})}));
  return model;
}

TEST_CASE("Loop") {
  const Tensor start = Tensor::ints({0, 10});
  const Tensors three{Tensor::ints({3, 13}), int64s({3, 2}, {0, 10, 1, 11, 3, 13})};
  const Tensors none{start, int64s({0, 2}, {})};
  check_results(summing_loop(Ending::below_three), {number(INT64_MAX), truth(true), start}, three);
  check_results(summing_loop(Ending::passed_through), {number(3), truth(true), start}, three);
  check_results(summing_loop(Ending::passed_through), {number(3), truth(false), start}, none);
  check_results(summing_loop(Ending::below_three), {number(-1), truth(true), start}, none);
  check_results(summing_loop(Ending::trips_only), {number(4), truth(true), Tensor::ints({0})},
                {Tensor::ints({6}), int64s({4, 1}, {0, 1, 3, 6})});
}

TEST_CASE("a Loop that never runs takes the shape of its rows from what it captures") {
  Draft model;
  const ValueIds inputs{model.input(i64), model.input(boolean)};
  const ValueId outer = model.input(f32);
  Draft body(&model);
  body.input(i64);
  const ValueId again = body.op("Identity", {body.input(boolean)});
  model.gives(model.control("Loop", inputs, {}, {body.gives({again, body.op("Neg", {body.capture(model, outer)})})}));
  check_results(model, {number(0), truth(true), floats({3}, {1, 2, 3})}, {floats({0, 3}, {})});
}

TEST_CASE("a long Loop stacks its rows in blocks, and reads back no condition that only passes through") {
  constexpr int64_t kTrips = 2049;
  Ints sums;
  for (int64_t i = 0; i < kTrips; ++i) sums.push_back(i * (i + 1) / 2);
  const Draft model = summing_loop(Ending::passed_through);
  const Values inputs{number(kTrips), truth(true), number(0)};
  check_results(model, inputs, {number(sums.back()), Tensor::ints(sums)});
  for (const auto& device : running_devices()) {
    Execution execution(std::make_shared<Graph>(model.graph()), device);
    execution.run(inputs);
    CHECK(execution.stats().copies < kTrips + 10);  // The counter goes up once for each iteration.
  }
}

TEST_CASE("Loop stops at the iteration limit") {
  const Values inputs{number(INT64_MAX), truth(true), number(0)};
  check_refusal(summing_loop(Ending::passed_through), inputs, "limit of 10000000 iterations");
  const int64_t usual = std::exchange(limits().loop_iterations, 2);
  check_refusal(summing_loop(Ending::below_three), inputs, "limit of 2 iterations");
  limits().loop_iterations = usual;
}

Draft summing_scan(std::vector<Attribute> attributes, int version = 0) {
  Draft model;
  ValueIds inputs{model.input(f32), model.input(f32)};
  if (version == 8) inputs.insert(inputs.begin(), model.input(i64));
  Draft body(&model);
  const ValueId total = body.op("Add", {body.input(f32), body.input(f32)});
  attributes.push_back({"num_scan_inputs", 1});
  model.gives(model.control("Scan", inputs, attributes, {body.gives({total, total})}, version));
  return model;
}

TEST_CASE("Scan") {
  const Tensor zeros = full(f32, {2}, 0);
  const Tensor x = floats({2, 3}, {1, 2, 3, 4, 5, 6});
  const Tensor totals = floats({2}, {6, 15});
  check_results(summing_scan({{"scan_input_axes", Ints{1}}}), {zeros, x},
                {totals, floats({3, 2}, {1, 4, 3, 9, 6, 15})});
  const Draft backwards = summing_scan({{"scan_input_axes", Ints{-1}},
                                        {"scan_input_directions", Ints{1}},
                                        {"scan_output_axes", Ints{-1}},
                                        {"scan_output_directions", Ints{1}}});
  check_results(backwards, {zeros, x}, {totals, floats({2, 3}, {6, 5, 3, 15, 11, 6})});
  check_results(backwards, {zeros, floats({2, 0}, {})}, {zeros, floats({2, 0}, {})});

  const Draft batched = summing_scan({{"directions", Ints{1}}}, 8);
  check_results(batched, {zeros, x, Tensor::ints({0, 2})}, {floats({2}, {0, 9}), floats({2, 3}, {0, 0, 0, 5, 9, 0})});
  check_results(batched, {floats({0}, {}), floats({0, 3}, {}), Tensor::ints({})},
                {floats({0}, {}), floats({0, 3}, {})});
  check_refusal(batched, {zeros, x, Tensor::ints({4, 2})}, "sequence_lens");
}

TEST_CASE("sequences") {
  Draft model;
  const ValueId x = model.input(f32);
  const ValueId position = model.input(i64);
  const ValueId parts = model.op("SplitToSequence", {x, model.input(i64)}, {{"axis", 1}});
  Draft body(&model);
  const ValueId negated =
      model.control("SequenceMap", {parts}, {}, {body.gives({body.op("Neg", {body.input(f32)})})})[0];
  const ValueId longer = model.op("SequenceInsert", {negated, model.op("SequenceAt", {parts, position}), position});
  model.gives({model.op("ConcatFromSequence", {model.op("SequenceErase", {longer})}, {{"axis", -1}}),
               model.op("SequenceLength", {longer}),
               model.op("ConcatFromSequence", {model.op("SplitToSequence", {x}, {{"keepdims", 0}})},
                        {{"axis", 1}, {"new_axis", 1}})});
  const Tensor matrix = floats({2, 3}, {1, 2, 3, 4, 5, 6});
  const Tensor transposed = floats({3, 2}, {1, 4, 2, 5, 3, 6});
  check_results(model, {matrix, number(-1), number(2)},
                {floats({2, 3}, {-1, -2, 3, -4, -5, 6}), number(3), transposed});
  check_results(model, {matrix, number(1), Tensor::ints({0, 2, 1})},
                {floats({2, 4}, {1, 2, -1, -2, 4, 5, -4, -5}), number(4), transposed});
  check_refusal(model, {matrix, number(2), number(2)}, "position 2 is out of range");
  check_refusal(model, {matrix, number(0), number(0)}, "must be positive");
}

TEST_CASE("appending to a sequence shares its storage, and never changes it") {
  const auto numbers = [](const Value& value) {
    Ints found;
    for (const Tensor& tensor : value.sequence()) found.push_back(tensor.item<int64_t>());
    return found;
  };
  const Value two = Value::sequence_of({Tensor::ints({1})}).appended(Tensor::ints({2}));
  const Value three = two.appended(Tensor::ints({3}));
  const Value other = two.appended(Tensor::ints({4}));
  CHECK(numbers(two) == Ints{1, 2});
  CHECK(numbers(three) == Ints{1, 2, 3});
  CHECK(numbers(other) == Ints{1, 2, 4});
  CHECK(three.sequence().data() == two.sequence().data());
}

TEST_CASE("optionals") {
  Draft model;
  const ValueId maybe = model.op("Identity", {model.input(Type(f32, false, true))});
  model.gives({model.op("OptionalHasElement", {model.op("Optional", {}, {{"type", Type(f32, true)}})}),
               model.op("OptionalHasElement", {maybe}), model.op("OptionalGetElement", {maybe})});
  check_results(model, {floats({1}, {3})}, {truth(false), truth(true), floats({1}, {3})});
  check_refusal(model, {Value{}}, "the optional is empty");
}

}  // namespace
}  // namespace ortx::test
