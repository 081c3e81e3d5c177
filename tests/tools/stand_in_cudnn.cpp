// A libcudnn.so.9 that computes nothing, and fails at the step that $STAND_IN_FAILURE names. It writes to stderr when
// it is opened.
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace {

int fails_at(std::string_view step) {
  const char* chosen = std::getenv("STAND_IN_FAILURE");
  return chosen != nullptr && step == chosen ? 1 : 0;
}

[[gnu::constructor]] void announce() { std::fputs("the stand-in is open\n", stderr); }

int create(void** object) {
  static int anything = 0;
  *object = &anything;
  return 0;
}

}  // namespace

#define SUCCEEDS(name) \
  int name() { return 0; }
#define UNREACHED(name) \
  void name() { std::abort(); }

extern "C" {
size_t cudnnGetVersion() { return fails_at("old") != 0 ? 8907 : fails_at("new") != 0 ? 100100 : 91400; }
const char* cudnnGetErrorString(int /*status*/) { return "STAND_IN_ERROR"; }
int cudnnCnnVersionCheck() { return fails_at("parts"); }
int cudnnCreate(void** handle) { return fails_at("handle") + create(handle); }
int cudnnSetStream() { return fails_at("stream"); }
int cudnnBackendCreateDescriptor(int /*kind*/, void** descriptor) { return create(descriptor); }
int cudnnBackendFinalize() { return fails_at("plan"); }
int cudnnCreatePoolingDescriptor() { return 1; }
int cudnnCreateTensorDescriptor() { return 1; }

// It has no engines.
int cudnnBackendGetAttribute(void* /*descriptor*/, int /*name*/, int /*type*/, int64_t /*room*/, int64_t* count) {
  *count = 0;
  return 0;
}

// clang-format off
SUCCEEDS(cudnnGraphVersionCheck) SUCCEEDS(cudnnOpsVersionCheck) SUCCEEDS(cudnnDestroy)
SUCCEEDS(cudnnBackendDestroyDescriptor) SUCCEEDS(cudnnBackendSetAttribute)
UNREACHED(cudnnBackendExecute) UNREACHED(cudnnPoolingForward) UNREACHED(cudnnSoftmaxForward)
UNREACHED(cudnnLRNCrossChannelForward) UNREACHED(cudnnReduceTensor) UNREACHED(cudnnGetReductionWorkspaceSize)
UNREACHED(cudnnBatchNormalizationForwardInference) UNREACHED(cudnnBatchNormalizationForwardTraining)
UNREACHED(cudnnSetTensorNdDescriptor) UNREACHED(cudnnDestroyTensorDescriptor)
UNREACHED(cudnnSetPoolingNdDescriptor) UNREACHED(cudnnDestroyPoolingDescriptor)
UNREACHED(cudnnCreateReduceTensorDescriptor) UNREACHED(cudnnSetReduceTensorDescriptor)
UNREACHED(cudnnDestroyReduceTensorDescriptor)
UNREACHED(cudnnCreateLRNDescriptor) UNREACHED(cudnnSetLRNDescriptor) UNREACHED(cudnnDestroyLRNDescriptor)
// clang-format on
}
