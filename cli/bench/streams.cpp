#include "cli/bench/streams.h"

#include <future>

#include "session/session.h"

namespace ortx::cli {

ConcurrentRuns time_streams(const RunHeader& header, Session& session, int streams, int64_t warmup, int64_t runs,
                            double milliseconds) {
  struct Lane {
    Session::Lease execution;
    Values inputs;

    Values run() const {
      Values results = execution->enqueue(inputs);
      execution->synchronize();
      return results;
    }
  };
  std::vector<Lane> lanes;
  for (int i = 0; i < streams; ++i) {
    Lane& lane = lanes.emplace_back(session.borrow());
    lane.inputs = lane.execution->upload(header.feed.inputs);
  }
  const auto time_all = [&](int64_t count, double duration) {
    std::vector<std::future<Timings>> threads;
    for (const Lane& lane : lanes)
      threads.push_back(
          std::async(std::launch::async, [&] { return Timings([&] { return lane.run(); }, count, duration); }));
    Timings all(nullptr, 0, 0);
    for (std::future<Timings>& thread : threads) all.add(thread.get());
    return all;
  };
  time_all(warmup, 0);
  const Stopwatch stopwatch;
  const Timings latency = time_all(runs, milliseconds);
  return {streams, latency, 1000 * static_cast<double>(latency.count()) / stopwatch.milliseconds(),
          header.device->bytes_in_use()};
}

}  // namespace ortx::cli
