#pragma once

#include "cli/common/command_line.h"

namespace ortx::cli {

struct StepFlags {
  std::optional<int64_t> count;
  Strings carries;  // OUTPUT=INPUT
  Strings frames;   // NAME=SIZE
  std::optional<int64_t> capacity;

  // Whether the model is to run in steps. Throws ModelError for a flag that needs --steps, and lacks it.
  bool are_wanted() const;
};

void add_step_flags(Flags& line, StepFlags& flags);

}  // namespace ortx::cli
