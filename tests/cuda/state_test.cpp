// State between steps: what is carried, what is worked out, and when a cache has room to spare.
#include "session/state.h"

#include "engine/graph/reference.h"
#include "tests/support/devices.h"
#include "tests/support/sketch.h"

namespace ortx::test {
namespace {

using Axes = std::vector<Dimension>;
Dimension open(std::string name) { return {.name = std::move(name)}; }

// A sketch with the ports and origins that a file would give it.
struct Named : Sketch {
  Model model;

  ValueId port(const std::string& name, DType type, const Axes& axes) {
    model.inputs.push_back({name, type, axes});
    return graph.inputs.emplace_back(graph.add_value(type));
  }
  void output(const std::string& name, ValueId id) {
    model.outputs.push_back({name, graph.type(id)});
    graph.outputs.push_back(id);
  }
  Model finish() {
    for (Node& node : graph.nodes)
      if (node.origins.empty())
        node.origins = {std::make_shared<Origin>(Origin{.name = "n", .op = std::string(node.op->name())})};
    model.graph = std::make_shared<Graph>(graph);
    return model;
  }
};

// One layer as onnxruntime-genai's builder writes it. With `shows_length`, the mask's size is an output too.
Model grouped_decoder(bool shows_length = false) {
  constexpr DType kHalf = DType::f16;
  Named s;
  const ValueId ids = s.port("input_ids", DType::i64, {open("batch"), open("sequence")});
  const ValueId mask = s.port("attention_mask", DType::i64, {open("batch"), open("total")});
  const Axes cache{open("batch"), {2}, open("past"), {16}};
  const ValueId keys = s.port("past_key_values.0.key", kHalf, cache);
  const ValueId values = s.port("past_key_values.0.value", kHalf, cache);

  const auto narrow = [&](ValueId x) { return s.add("Cast", {x}, {{"to", int64_t{6}}}); };
  const ValueId last = narrow(s.add("Sub", {s.add("ReduceSum", {mask, s.ints({1})}), s.ints({1})}));
  const ValueId total = narrow(s.add("Gather", {s.add("Shape", {mask}), s.constant(int64s({}, {1}))}));
  const ValueId qkv = s.add("Gather", {s.constant(random(kHalf, {20, 128})), ids});
  const OpPtr op = bind_operator(*operator_table().find(kMicrosoftDomain, "GroupQueryAttention"),
                                 {{{"num_heads", int64_t{4}}, {"kv_num_heads", int64_t{2}}}, 7, 3}, 1);
  const ValueIds made =
      s.graph.nodes.emplace_back(make_node(s.graph, op, {qkv, kNoValue, kNoValue, keys, values, last, total}, 3))
          .outputs;
  s.output("logits", made[0]);
  s.output("present.0.key", made[1]);
  s.output("present.0.value", made[2]);
  if (shows_length) s.output("length", total);
  return s.finish();
}

TEST_CASE("State: a cache with room to spare gives what a growing one does, past its capacity and after a reset") {
  const Model model = grouped_decoder();
  const StateLayout layout = find_state(model);
  REQUIRE(layout.carries.size() == 2);
  CHECK(layout.carries[0].kind == Carry::Kind::roomy);
  CHECK(layout.paddable == 1);
  CHECK(layout.logits == 0);
  CHECK(!find_state(grouped_decoder(true)).paddable);

  for (const auto& device : running_devices()) {
    Session session(model.graph, device);
    State state(session, model, layout, 5);
    for (int pass = 0; pass < 2; ++pass, state.reset()) {
      // The second sequence's prompt ends in padding.
      Values expected{{}, Tensor(DType::f16, {2, 2, 0, 16}), Tensor(DType::f16, {2, 2, 0, 16})};
      for (int64_t length = 3; length <= 7; ++length) {
        const Tensor ids = random(DType::i64, {2, length == 3 ? 3 : 1}, 0, 19);
        Tensor mask = full(DType::i64, {2, length}, 1);
        mask.set<int64_t>(length + 2, 0);
        expected = run_reference(*model.graph, {ids, mask, expected[1], expected[2]});
        const Values results = state.step({ids, length == 3 ? mask : Value{}, {}, {}});
        CHECK(identical(state.latest_inputs()[1].tensor(), mask));
        CHECK(state.capacity() == (pass == 0 && length <= 5 ? 5 : 8));
        for (size_t i = 0; i < results.size(); ++i)
          check_close(state.download(i, results[i]).tensor(), expected[i].tensor(), Tolerance{4e-3, 4e-3});
      }
    }
  }
}

TEST_CASE("State: a named carry starts from zeros or from a given value, and a failed step does not count") {
  Named s;
  const ValueId x = s.port("x", DType::f32, {{}, {2}});
  const ValueId sum = s.port("sum", DType::f32, {{}, {2}});
  s.output("next", s.add("Add", {x, sum}));
  const Model model = s.finish();
  CHECK_THROWS_WITH_AS(find_state(model, {{"sum", "next"}}), "the model has no output named \"sum\"", ModelError);

  std::vector<std::shared_ptr<Device>> devices = running_devices();
  devices.emplace_back();
  for (const auto& device : devices) {
    Session session(model.graph, device);
    State state(session, model, find_state(model, {{"next", "sum"}}));
    const auto step = [&](const Value& start = {}) {
      return state.download(0, state.step({floats({1, 2}, {1, 2}), start})[0]).tensor().to<double>();
    };
    CHECK(step() == Doubles{1, 2});
    CHECK_THROWS_WITH_AS(state.step({{}, {}}), "input \"x\" was not given", ModelError);
    CHECK_THROWS_AS(state.step({floats({1, 3}, {1, 2, 3}), {}}), ModelError);
    CHECK(step() == Doubles{2, 4});
    CHECK(step(floats({1, 2}, {10, 20})) == Doubles{11, 22});
    state.reset();
    CHECK(step() == Doubles{1, 2});
  }
}

}  // namespace
}  // namespace ortx::test
