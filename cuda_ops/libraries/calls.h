// What the kernels that call a library share.
#pragma once

#include "cuda_ops/fusion/expression.h"
#include "cuda_ops/libraries/libraries.h"

namespace ortx::cuda {

// The libraries take no empty tensors, and count in 32 bits.
Verdict sizes_suit_libraries(const Problem& problem);

// Records the plan's call on these arrays, and a workspace.
void call_plan(Launcher& gpu, std::string_view library, std::string_view function, const LibraryPlan& plan,
               std::vector<Array> arrays);

// Makes output 0 from a library's result, which has its shape, with a kernel of ours if there is anything to do.
void finish_output(Launcher& gpu, const Array& result, const Expression& epilogue = Expression::accumulator());

// The order of an image's axes in memory: channels-last if it already is so, and else row-major.
Ints image_order(const Array& image);

// An image with one spatial axis as one with two.
Array with_two_spatial_axes(const Array& image, const Ints& order);
Ints with_two_spatial_axes(Ints values, int64_t filler);

}  // namespace ortx::cuda
