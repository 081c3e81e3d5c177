#include "cuda_ops/plan/choice.h"

#include <fmt/args.h>

namespace ortx::cuda {

std::string with_values(std::string_view problem, const Ints& values) {
  fmt::dynamic_format_arg_store<fmt::format_context> arguments;
  for (const int64_t value : values) arguments.push_back(value);
  return fmt::vformat(problem, arguments);
}

}  // namespace ortx::cuda
