#include "cli/steps/step_flags.h"

#include "cli/common/shared_flags.h"

namespace ortx::cli {

bool StepFlags::are_wanted() const {
  if (!count && (!carries.empty() || !frames.empty() || capacity))
    throw ModelError("{} needs --steps N", !carries.empty() ? "--carry" : capacity ? "--capacity" : "--frame");
  return count.has_value();
}

void add_step_flags(Flags& line, StepFlags& flags) {
  line.start_group("Steps");
  line.add_value("--steps", "N", "Run N times, with state kept on the device; a decoder is fed its greedy token",
                 [&flags](const std::string& text) { flags.count = parse_count(text); });
  line.add_list("--carry", "OUTPUT=INPUT", "Feed this output to the next step; present* and past* pair by themselves",
                flags.carries);
  line.add_list("--frame", "NAME=SIZE", "Give each step the next SIZE elements along the last axis of this input",
                flags.frames);
  line.add_value("--capacity", "N", "Tokens that a KV cache has room for (default: enough)",
                 [&flags](const std::string& text) { flags.capacity = parse_count(text); });
}

}  // namespace ortx::cli
