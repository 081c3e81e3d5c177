// What `run` and `bench` both say of their steps.
#pragma once

#include "cli/report/json.h"
#include "engine/values/shape.h"

namespace ortx::cli {

struct StepReport {
  int64_t steps = 0;
  double step_ms = 0;        // The median, without the first step unless it is the only one.
  int64_t capacity = 0;      // Of the KV caches, if they have one.
  std::vector<Ints> tokens;  // For each sequence of a decoder.
};

void print_tokens(const StepReport& report);
std::string describe_steps(const StepReport& report);
void add_steps(Json& json, const StepReport& report);

}  // namespace ortx::cli
