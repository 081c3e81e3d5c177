#include "cli/common/command.h"

#include <filesystem>

#include "engine/support/error.h"

namespace ortx::cli {
namespace {

template <class Kind>
bool is(const std::exception& error) {
  return dynamic_cast<const Kind*>(&error) != nullptr;
}

}  // namespace

Failure failure_of(const std::exception& error) {
  if (is<UnsupportedError>(error)) return {ExitCode::finding, error.what()};
  if (is<ModelError>(error) || is<std::filesystem::filesystem_error>(error)) return {ExitCode::bad_input, error.what()};
  if (is<MachineError>(error) || is<std::system_error>(error)) return {ExitCode::machine, error.what()};
  if (is<std::bad_alloc>(error) || is<std::length_error>(error)) return {ExitCode::machine, "out of host memory"};
  return {ExitCode::internal, error.what()};
}

}  // namespace ortx::cli
