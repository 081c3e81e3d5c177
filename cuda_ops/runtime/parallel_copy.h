// memcpy on several threads. One core moves a tenth of what the bus to the GPU can.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ortx::cuda {

struct CopyJob;

// The workers begin at once. The destructor copies what they have not taken, and returns when all has arrived, so a
// copy never waits for a worker to wake. Any number of threads may copy at a time.
class ParallelCopy {
 public:
  ParallelCopy(std::byte* to, const std::byte* from, int64_t bytes);
  ~ParallelCopy();
  ParallelCopy(const ParallelCopy&) = delete;
  ParallelCopy& operator=(const ParallelCopy&) = delete;

  // Wakes the workers if a copy of this size, which is about to come, will use them.
  static void expect(int64_t bytes);

 private:
  CopyJob* job_ = nullptr;  // Null if the constructor has copied everything.
};

}  // namespace ortx::cuda
