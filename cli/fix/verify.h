// Holds a rewritten model against its original, both on the reference.
#pragma once

#include "cli/inputs/inputs.h"
#include "engine/check/compare.h"

namespace ortx::cli {

class Verifier {
 public:
  // Runs the original, on the inputs that the flags give or on generated ones.
  Verifier(const Model& original, const InputFlags& flags);

  const Feed& feed() const { return feed_; }
  std::vector<Comparison> compare(const Model& rewritten,
                                  const std::vector<Tolerance>& tolerances);  // One for each output.

 private:
  Values run(const Graph& graph, const Values& inputs, bool is_original);

  Feed feed_;
  Values expected_;
  std::map<std::string, Values> draws_;  // The results of the original's random nodes, by the name of the first.
};

}  // namespace ortx::cli
