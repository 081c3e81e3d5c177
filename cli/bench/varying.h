// bench --vary: requests whose sizes change.
#pragma once

#include <random>

#include "cli/bench/bench.h"
#include "cli/bench/timings.h"
#include "cli/inputs/size_ranges.h"

namespace ortx::cli {

struct VaryingRuns {
  Timings latency{nullptr, 0, 0};  // From the host to the host, without the first request.
  Strings ranges;                  // batch=1:8
  int64_t shapes = 0;              // How many differed.
  int64_t compile_waits = 0;       // Requests that had to wait for the compiler, the first among them.
  double compile_wait_ms = 0;
  int64_t plans = 0;
};

// Draws each varied dimension evenly from its range, anew for each request.
class RequestDrawer {
 public:
  RequestDrawer(const Model& model, const BenchOptions& options);
  InputFlags draw();  // The flags for the next request's inputs.
  Strings ranges() const { return describe_ranges(ranges_); }

 private:
  InputFlags flags_;
  std::vector<SizeRange> ranges_;
  std::mt19937_64 random_;
};

// Goes on from a first request that `session` has run.
void time_varying_requests(const Model& model, const BenchOptions& options, RequestDrawer& drawer, Session& session,
                           VaryingRuns& runs);

}  // namespace ortx::cli
