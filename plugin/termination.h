// RunOptions.terminate. ONNX Runtime looks at it between nodes, and a whole Loop is inside one node of ours.
#pragma once

#include <mutex>
#include <thread>

#include "plugin/ort_api.h"

namespace ortx::plugin {

// The runs that one session has in progress.
class ActiveRuns {
 public:
  // On the thread that calls Run.
  void start(const OrtRunOptions* options);
  void end();

  void throw_if_terminated() const;

 private:
  mutable std::mutex mutex_;
  std::vector<std::pair<std::thread::id, const OrtRunOptions*>> runs_;
};

}  // namespace ortx::plugin
