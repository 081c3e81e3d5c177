// What ortx shares with the program that calls it: the thread's CUDA context, and the work queued there.
#pragma once

namespace ortx::cuda {

// ortx makes its own GPU current on whichever thread calls it. A library's entry point holds one of these, so that the
// caller gets back the CUDA context that it had. Meanwhile the thread's capture mode is relaxed, or an allocation would
// fail, and break a CUDA graph that the program is capturing on any thread. With no driver it does nothing.
class CallersContext {
 public:
  CallersContext() noexcept;
  ~CallersContext();
  CallersContext(const CallersContext&) = delete;
  CallersContext& operator=(const CallersContext&) = delete;

 private:
  void* context_ = nullptr;
  int capture_mode_ = 0;
};

// The host waits for work that others have queued, if a context is current. Both throw MachineError.
void wait_for_stream(void* stream);
void wait_for_context();

}  // namespace ortx::cuda
