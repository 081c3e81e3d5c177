// A compiled segment at one set of sizes: which launches run, and where each buffer lies. It has no addresses.
#pragma once

#include "cuda_ops/plan/compiled_segment.h"

namespace ortx::cuda {

struct SizedSegment {
  enum class Home : uint8_t {
    arena,
    per_shape,  // It outlives a run, so it lies apart from the arena, which the stream's other programs share.
    input,
    output,
    resident,
    fault,
  };
  struct Place {
    BufferId id;
    Home home;
    const Buffer* buffer;
    int64_t bytes = 0;
    int64_t offset = 0;  // For an input or an output, its index.
  };

  SizeValues sizes;
  std::vector<const Form*> forms;
  std::vector<const RecordedLaunch*> per_shape_launches;
  std::vector<const RecordedLaunch*> launches;
  Tensors outputs;       // Placeholders.
  Ints in_place_inputs;  // For each output, the input whose memory it may share, or -1.

  std::vector<Place> places;      // Of the buffers that it uses.
  std::vector<int32_t> place_of;  // By BufferId.
  ArenaUse arena;
  int64_t per_shape_bytes = 0;
};

// Runs under the plan's trace. The result refers to the segment.
SizedSegment size_segment(CompiledSegment& segment, const Graph& graph, CompiledSegment::Stream stream);

}  // namespace ortx::cuda
