#pragma once

namespace ortx::cuda {

// ortx makes its own GPU current on whichever thread calls it. A library's entry point holds one of these, so that the
// caller gets back the CUDA context that it had. With no driver it does nothing.
class CallersContext {
 public:
  CallersContext() noexcept;
  ~CallersContext();
  CallersContext(const CallersContext&) = delete;
  CallersContext& operator=(const CallersContext&) = delete;

 private:
  void* context_ = nullptr;
};

}  // namespace ortx::cuda
