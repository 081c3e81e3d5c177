#include "cli/fix/verify.h"

#include <algorithm>

#include "engine/graph/interpret.h"
#include "engine/graph/reference.h"

namespace ortx::cli {
namespace {

bool are_identical(const Value& a, const Value& b) { return !a.is_tensor() || identical(a.tensor(), b.tensor()); }

}  // namespace

Verifier::Verifier(const Model& original, const InputFlags& flags) {
  feed_ = feed_model(original, flags, [&](const Values& inputs) { expected_ = run(*original.graph, inputs, true); });
}

// Both models get the same draws. A node draws if it gives something else the second time, which a Dropout that is not
// training does not.
Values Verifier::run(const Graph& graph, const Values& inputs, bool is_original) {
  return interpret(graph, inputs, [&](const Node& node, const Values& operands) {
    Values results = run_reference(graph, node, operands);
    if (!node.op->traits().random || node.outputs.front() == kNoValue) return results;
    const std::string& name = graph.values[node.outputs.front()].name;
    if (is_original && !std::ranges::equal(results, run_reference(graph, node, operands), are_identical))
      draws_[name] = results;
    const auto drawn = draws_.find(name);
    return drawn == draws_.end() || drawn->second.size() != results.size() ? results : drawn->second;
  });
}

std::vector<Comparison> Verifier::compare(const Model& rewritten, const std::vector<Tolerance>& tolerances) {
  const Values actual = run(*rewritten.graph, feed_.inputs, false);
  std::vector<Comparison> comparisons;
  for (size_t i = 0; i < actual.size(); ++i)
    comparisons.push_back(compare_values(actual[i], expected_[i], tolerances[i]));
  return comparisons;
}

}  // namespace ortx::cli
