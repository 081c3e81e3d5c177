// Drives a model for --steps. The first step has the inputs that the flags give. A decoder's later ones have its greedy
// token, and any other model's have the next frame, or fresh random values.
#pragma once

#include "cli/report/run_header.h"
#include "cli/steps/step_flags.h"
#include "session/state.h"

namespace ortx::cli {

class Stepper {
 public:
  // Runs the first step, and gives the header its feed, its state and its stats. `graph` is the model's, perhaps with
  // further outputs.
  Stepper(RunHeader& header, const Graph& graph, const StepFlags& flags, const InputFlags& inputs,
          const PlanOptions& plan);

  Values next_inputs() const;       // Apart from `step`, so that making them is not timed.
  void step(const Values& inputs);  // Returns once the token, or else the step, is done.
  void restart();                   // The next step is the first again.

  int64_t steps_done() const { return steps_done_; }
  double first_step_ms() const { return first_step_ms_; }      // With planning and compiling.
  const Values& results() const { return results_; }           // Of the latest step, in either place.
  const std::vector<Ints>& tokens() const { return tokens_; }  // For each sequence. Empty unless it is a decoder.
  State& state() { return *state_; }

 private:
  Values first_inputs(Values given) const;
  Tensor frame(size_t input, const Tensor& whole) const;
  std::optional<size_t> sequence_axis(size_t input) const;
  void take_tokens();

  const Model& model_;
  StepFlags flags_;
  uint64_t seed_;
  StateLayout layout_;
  std::map<size_t, int64_t> frames_;  // The size for each input that --frame names.
  Session session_;
  std::optional<State> state_;
  Feed feed_;
  Values repeated_;  // The inputs that every later step has alike, on the device.

  int64_t steps_done_ = 0;
  double first_step_ms_ = 0;
  Values results_;
  std::vector<Ints> tokens_;
};

}  // namespace ortx::cli
