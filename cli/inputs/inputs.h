// A model's inputs: from files and literals where the flags give them, and generated where they do not.
#pragma once

#include <functional>

#include "cli/inputs/data_set.h"
#include "cli/inputs/guess_values.h"
#include "cli/inputs/image.h"
#include "session/state_layout.h"

namespace ortx::cli {

struct InputFlags {
  Strings inputs;  // NAME=FILE or NAME=VALUE
  std::string data;
  Strings shapes;  // NAME=1x3x224x224
  Strings dims;    // batch=8
  Strings ranges;  // NAME=LO:HI
  ImageFlags image;
  uint64_t seed = 0;
};

struct Feed {
  Values inputs;
  Strings sources;       // Where each input came from, and for a generated one the flags that change it.
  GivenValues expected;  // The outputs that --data holds.
  std::vector<std::optional<Recipe>> recipes;  // Of the generated inputs.
};

// For the first of several steps. Unless the flags give them, state starts as zeros, a KV cache starts empty, and a
// decoder's counters are left out.
struct StepNeeds {
  StateLayout layout;
  int64_t steps;
  std::optional<int64_t> capacity;
  std::map<size_t, int64_t> frames;  // For each input that is cut into frames, their size.
};

// Makes the inputs and hands them to `run`. If that throws a ModelError and sizes had to be guessed, it tries other
// guesses. When none works, the error names the flags to set.
Feed feed_model(const Model& model, const InputFlags& flags, const std::function<void(const Values&)>& run,
                const StepNeeds* steps = nullptr);

// Gives the shapes that feed_model would try first, were these dimensions set too. It makes no values, and is quick.
using NamedSizes = std::vector<std::pair<std::string, int64_t>>;
using ShapeGuesser = std::function<Shapes(const NamedSizes&)>;
ShapeGuesser shape_guesser(const Model& model, const InputFlags& flags);  // Both must outlive it.

}  // namespace ortx::cli
