// The file that `ortx compile` writes: machine code and tuning for one or more GPUs, so that a run needs no NVRTC.
#pragma once

#include <filesystem>
#include <map>

#include "cuda_ops/runtime/backend.h"

namespace ortx::cuda {

// Tiles are chosen to fill a GPU, so the kernels that a shape gets depend on its multiprocessors too.
struct KernelSet {
  int arch = 0;
  int multiprocessors = 0;
  int clusters_at_once = 1;  // It differs among cards of one model and is only a hint, so plans take it from here.
  std::string made_for;      // The model, precision and sizes, in words.
  std::map<Digest, std::string> code;          // A cubin for each KernelSource::digest.
  std::map<std::string, std::string> choices;  // The variant that tuning chose for each problem.

  bool is_for(const Target& target) const { return arch == target.arch && multiprocessors == target.multiprocessors; }
};

std::string target_name(int arch, int multiprocessors);  // sm_90:132, as `ortx compile --target` takes it.

std::string encode_kernel_file(std::span<const KernelSet> sets);
// Throws ModelError, saying whether the bytes are of another kind, damaged, or from another release.
std::vector<KernelSet> decode_kernel_file(std::string_view bytes);

}  // namespace ortx::cuda
