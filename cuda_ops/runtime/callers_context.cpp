#include "cuda_ops/runtime/callers_context.h"

#include "cuda_ops/runtime/driver.h"

namespace ortx::cuda {
namespace {

// Unlike driver(), this does not start CUDA. Until something has, these functions fail, and no context is current.
struct ContextFunctions {
  SharedLibrary library{"libcuda.so.1", ""};
  ORTX_IMPORT(cuCtxGetCurrent);
  ORTX_IMPORT(cuCtxSetCurrent);
  ORTX_IMPORT(cuThreadExchangeStreamCaptureMode);
};

const ContextFunctions* context_functions() noexcept {
  static const ContextFunctions* const found = []() -> const ContextFunctions* {
    try {
      static const ContextFunctions functions;
      return &functions;
    } catch (const MachineError&) {
      return nullptr;
    }
  }();
  return found;
}

CUcontext current_context() noexcept {
  CUcontext context = nullptr;
  if (const ContextFunctions* api = context_functions()) api->cuCtxGetCurrent(&context);
  return context;
}

// Returns the mode that the thread had. Until CUDA has started, that is the default.
CUstreamCaptureMode exchange_capture_mode(CUstreamCaptureMode mode) noexcept {
  const ContextFunctions* api = context_functions();
  return api && api->cuThreadExchangeStreamCaptureMode(&mode) == CUDA_SUCCESS ? mode : CU_STREAM_CAPTURE_MODE_GLOBAL;
}

}  // namespace

CallersContext::CallersContext() noexcept
    : context_(current_context()), capture_mode_(exchange_capture_mode(CU_STREAM_CAPTURE_MODE_RELAXED)) {}

CallersContext::~CallersContext() {
  exchange_capture_mode(static_cast<CUstreamCaptureMode>(capture_mode_));
  if (current_context() != context_) context_functions()->cuCtxSetCurrent(static_cast<CUcontext>(context_));
}

void wait_for_stream(void* stream) {
  if (current_context()) check(driver().cuStreamSynchronize(static_cast<CUstream>(stream)), "waiting for a stream");
}

void wait_for_context() {
  if (current_context()) check(driver().cuCtxSynchronize(), "waiting for the GPU");
}

}  // namespace ortx::cuda
