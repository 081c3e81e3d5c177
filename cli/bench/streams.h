// bench --streams: many threads on one model.
#pragma once

#include "cli/bench/timings.h"
#include "cli/report/run_header.h"
#include "session/session.h"

namespace ortx::cli {

struct ConcurrentRuns {
  int streams = 0;
  Timings latency;  // Over all of them.
  double runs_per_second = 0;
  int64_t gpu_bytes = 0;
};

// Each thread warms up with an Execution of its own, and then all measure together, as Timings does.
ConcurrentRuns time_streams(const RunHeader& header, Session& session, int streams, int64_t warmup, int64_t runs,
                            double milliseconds);

}  // namespace ortx::cli
