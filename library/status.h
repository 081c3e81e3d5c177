// Exceptions as statuses, at the edge of the library.
#pragma once

#include "cuda_ops/runtime/callers_context.h"
#include "engine/support/error.h"
#include "ortx.h"

namespace ortx::library {

// Whatever a ModelError means where it is thrown, this is the caller's mistake.
struct BadArgument : ModelError {
  using ModelError::ModelError;
};

// In a handler: keeps the exception's message for ortx_last_error, with no allocation.
ortx_status status_of_current_exception(ortx_status for_model_error) noexcept;

template <class Body>
ortx_status guarded(const Body& body, ortx_status for_model_error = ORTX_INVALID_ARGUMENT) noexcept {
  const cuda::CallersContext callers;
  try {
    body();
    return ORTX_OK;
  } catch (...) {
    return status_of_current_exception(for_model_error);
  }
}

}  // namespace ortx::library
