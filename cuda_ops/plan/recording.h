// A segment as buffers and launches, before anything has an address.
#pragma once

#include "cuda_ops/runtime/backend.h"
#include "cuda_ops/runtime/digest.h"
#include "engine/plan/device.h"

namespace ortx::cuda {

struct Buffer {
  enum class Role : uint8_t { arena, input, output, constant, derived, state, fault };

  Role role = Role::arena;
  int64_t bytes = 0;
  size_t index = 0;               // Of the segment's input or output, or of the setup that fills a derived buffer.
  Tensor values;                  // Of a constant, or the first values of a state.
  Digest key;                     // Constant and derived buffers with one key have the same content.
  bool known_by_address = false;  // The key holds the address of `values`, not their hash.

  bool is_constant() const { return role == Role::constant || role == Role::derived; }
};

struct RecordedLaunch {
  KernelSource source;
  Grid grid;
  Argument arguments;  // One struct. It starts with the address that a profile writes to.
  std::vector<std::pair<size_t, TensorMap>> tensor_maps;  // By position in the arguments.
  LaunchInfo info;
  std::string choice;  // The problem of Launcher::choose that led to it, if any.
  LibraryCall call;    // In place of `source`. The arguments are then only its arrays.
};

// The launches of one node that read only constants, and so run once.
struct Setup {
  std::vector<RecordedLaunch> launches;
  std::vector<BufferId> derived;
};

// Where one node of the segment leaves its results.
struct RecordedStep {
  size_t first_launch = 0;
  size_t end_launch = 0;
  std::vector<Array> results;
  DType rounding = DType::f64;
};

struct Recording {
  std::vector<Buffer> buffers;
  std::vector<Setup> setups;
  std::vector<RecordedLaunch> launches;
  Tensors outputs;  // Placeholders.
  // These two only under PlanOptions::stepwise.
  std::shared_ptr<const Graph> graph;
  std::vector<RecordedStep> steps;
};

// With a `count`, the function is called once for each index below it, and `grid` is worked out.
RecordedLaunch make_launch(const Function& function, std::vector<Argument> arguments, Grid grid,
                           std::optional<int64_t> count = std::nullopt);

// A fault's code stands for its message throughout the process.
uint64_t fault_code(const std::string& message);
std::string fault_message(uint64_t code);

}  // namespace ortx::cuda
