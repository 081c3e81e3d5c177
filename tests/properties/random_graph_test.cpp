// ORTX_TEST_GRAPHS sets how many graphs are tried, and ORTX_TEST_FIRST_SEED where to start. With
// ORTX_TEST_SAVE_GRAPHS=DIR each one is also saved there, for `ortx test`.
#include "tests/properties/random_graph.h"

#include <functional>

#include "engine/graph/reference.h"
#include "engine/onnx/export.h"
#include "engine/onnx/import.h"
#include "tests/properties/dice.h"
#include "tests/support/check.h"
#include "tests/support/scratch.h"

namespace ortx::test {
namespace {

void for_each_graph(int64_t default_count, const std::function<void(int64_t, const RandomGraph&)>& check) {
  const int64_t first = number_from_environment("ORTX_TEST_FIRST_SEED", 0);
  const int64_t end = first + number_from_environment("ORTX_TEST_GRAPHS", default_count);
  for (int64_t seed = first; seed < end; ++seed) {
    INFO("seed ", seed);
    const RandomGraph random = random_graph(seed);
    INFO(listing(random.graph));
    CHECK_NOTHROW(check(seed, random));
  }
}

TEST_CASE("random graphs: the plan agrees with the reference") {
  for_each_graph(12, [](int64_t, const RandomGraph& random) {
    check_graph(random.graph, random.inputs, {.cpu_fallback = false},
                random.exact ? Tolerance{} : Tolerance{.relative = 2e-4, .absolute = 1e-4});
  });
}

TEST_CASE("random graphs: saving and importing keeps their meaning") {
  const ScratchFolder scratch;
  const char* kept = std::getenv("ORTX_TEST_SAVE_GRAPHS");  // NOLINT(concurrency-mt-unsafe)
  for_each_graph(100, [&](int64_t seed, const RandomGraph& random) {
    const std::filesystem::path folder = (kept ? kept : scratch.path()) / fmt::format("seed_{}", seed);
    export_test_case(folder, random.graph, {{"", kRandomGraphOpset}}, random.inputs,
                     run_reference(random.graph, random.inputs));
    const Model model = import_model(folder / "model.onnx", operator_table());
    const auto read = [&](std::string_view kind, const std::vector<Port>& ports) {
      Values values;
      for (const Port& port : ports)
        values.push_back(
            read_proto_value(folder / fmt::format("test_data_set_0/{}_{}.pb", kind, values.size()), port.type));
      return values;
    };
    const Values actual = run_reference(*model.graph, read("input", model.inputs));
    const Values expected = read("output", model.outputs);
    REQUIRE(actual.size() == random.graph.outputs.size());
    for (size_t i = 0; i < actual.size(); ++i) CHECK(identical(actual[i].tensor(), expected[i].tensor()));
  });
}

}  // namespace
}  // namespace ortx::test
