#include "cuda_ops/runtime/parallel_copy.h"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <system_error>
#include <thread>

#include "engine/support/log.h"
#include "engine/support/parallel.h"
#include "engine/support/parse.h"
#include "engine/values/shape.h"

namespace ortx::cuda {
namespace {

constexpr int64_t kFewestBytes = 256 << 10;  // With less, one thread is done before another could wake.
constexpr int64_t kChunkBytes = 32 << 10;    // About 10 microseconds, which is how long a copy waits for its last.
constexpr int kMostWorkers = 8;
constexpr size_t kMostJobs = 16;  // Beyond these, every core already has a copy of its own.
// Waking takes about as long as a whole copy, so a worker stays awake from a request's inputs to its outputs.
constexpr std::chrono::milliseconds kStayAwake{2};

// One turn of a busy wait. Now and then it gives way, in case the core has something better to do.
void relax(int turn) {
  if (turn % 64 == 63) return std::this_thread::yield();
#ifdef __x86_64__
  __builtin_ia32_pause();
#endif
}

}  // namespace

// A thread reads the addresses only while it holds a chunk, and the job is not reused until every chunk is finished.
struct alignas(64) CopyJob {
  std::atomic<bool> taken = false;
  std::atomic<int64_t> unclaimed = 0;  // Chunks. Threads that come too late take it below zero.
  std::atomic<int64_t> unfinished = 0;
  std::byte* to = nullptr;
  const std::byte* from = nullptr;
  int64_t bytes = 0;

  void copy_chunks() {
    while (unclaimed > 0) {
      const int64_t left = unclaimed--;
      if (left <= 0) return;
      const int64_t offset = (ceil_div(bytes, kChunkBytes) - left) * kChunkBytes;
      std::memcpy(to + offset, from + offset, std::min<int64_t>(bytes - offset, kChunkBytes));
      --unfinished;
    }
  }
};

namespace {

int wanted_workers() {
  const char* setting = std::getenv("ORTX_COPY_THREADS");
  if (!setting || *setting == '\0') return std::min(core_count() / 2, kMostWorkers);
  const std::optional<int64_t> count = to_number<int64_t>(setting);
  if (!count || *count < 0) throw MachineError("ORTX_COPY_THREADS is \"{}\", but must be 0 or more", setting);
  return static_cast<int>(std::min<int64_t>(*count, core_count()));
}

// It has no lock that a fork could leave held. It is never destroyed and its threads are never joined, so a copy may
// run while the process exits; the plugin is linked with -z nodelete, so dlclose leaves their code in place.
class Workers {
 public:
  static Workers& get() {
    Workers* existing = current;
    if (existing) return *existing;

    // A child has none of its parent's threads, and starts its own.
    [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { current = nullptr; });
    const int count = wanted_workers();
    auto fresh = std::make_unique<Workers>();
    if (!current.compare_exchange_strong(existing, fresh.get())) return *existing;
    Workers& workers = *fresh.release();
    workers.start(count);
    return workers;
  }

  CopyJob* take_job() {
    if (count_ == 0) return nullptr;
    for (CopyJob& job : jobs_)
      if (!job.taken && !job.taken.exchange(true)) return &job;
    return nullptr;
  }

  // The caller pays for waking one worker, and that one wakes the rest.
  void wake() {
    ++calls_;
    calls_.notify_one();
  }

 private:
  void start(int count) {
    try {
      for (; count_ < count; ++count_) std::thread(&Workers::work, this).detach();
    } catch (const std::system_error& error) {
      log_info("only {} threads could be started for copies: {}", count_.load(), error.what());
    }
  }

  [[noreturn]] void work() {
    pthread_setname_np(pthread_self(), "ortx-copy");
    for (;;) {
      const uint32_t seen = calls_;
      for (CopyJob& job : jobs_) job.copy_chunks();

      const auto bedtime = std::chrono::steady_clock::now() + kStayAwake;
      for (int turn = 0; calls_ == seen && std::chrono::steady_clock::now() < bedtime; ++turn) relax(turn);
      if (calls_ != seen) continue;
      calls_.wait(seen);
      calls_.notify_all();
    }
  }

  static inline std::atomic<Workers*> current = nullptr;
  std::array<CopyJob, kMostJobs> jobs_;
  std::atomic<uint32_t> calls_ = 0;
  std::atomic<int> count_ = 0;
};

}  // namespace

ParallelCopy::ParallelCopy(std::byte* to, const std::byte* from, int64_t bytes)
    : job_(bytes >= kFewestBytes ? Workers::get().take_job() : nullptr) {
  if (!job_) {
    std::copy_n(from, bytes, to);
    return;
  }

  job_->to = to;
  job_->from = from;
  job_->bytes = bytes;
  const int64_t chunks = ceil_div(bytes, kChunkBytes);
  job_->unfinished = chunks;
  job_->unclaimed = chunks;  // Last, since this is what lets the workers in.
  Workers::get().wake();
}

ParallelCopy::~ParallelCopy() {
  if (!job_) return;
  job_->copy_chunks();
  for (int turn = 0; job_->unfinished > 0; ++turn) relax(turn);
  job_->taken = false;
}

void ParallelCopy::expect(int64_t bytes) {
  if (bytes >= kFewestBytes) Workers::get().wake();
}

}  // namespace ortx::cuda
