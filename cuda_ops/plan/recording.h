// Buffers and launches as they are recorded: before anything has an address, and with their sizes still traced.
#pragma once

#include <deque>

#include "cuda_ops/runtime/backend.h"
#include "engine/graph/variability.h"
#include "engine/plan/device.h"
#include "engine/sizes/tape.h"

namespace ortx::cuda {

struct Buffer {
  enum class Role : uint8_t {
    arena,      // Written on every run.
    per_shape,  // Written when the sizes change.
    input,
    constant,
    derived,  // A constant that a setup computes.
    state,
    fault,
  };

  Role role = Role::arena;
  Size bytes = 0;
  size_t index = 0;               // Of the segment's input, or of the setup that fills a derived buffer.
  Tensor values;                  // Of a constant, or the first values of a state.
  Digest key;                     // Resident buffers with one key are one block of memory.
  bool known_by_address = false;  // The key holds the address of `values`, not their hash.

  bool is_constant() const { return role == Role::constant || role == Role::derived; }
  bool is_resident() const { return is_constant() || role == Role::state; }
  Variability variability() const {
    return is_constant() || role == Role::fault ? Variability::constant
           : role == Role::per_shape            ? Variability::per_shape
                                                : Variability::per_run;
  }
};

struct RecordedLaunch {
  std::shared_ptr<const KernelSource> source;
  Grid grid;
  std::optional<Size> count;  // For for_each, in place of the grid.
  Argument arguments;         // One struct. It starts with the address that a profile writes to, and a Prefetch.
  std::vector<std::pair<size_t, TensorMap>> tensor_maps;  // By position in the arguments.
  LibraryCall call;  // In place of `source`. The arguments are then only its arrays.

  // A launch may also read what it writes.
  std::vector<BufferId> reads;
  std::vector<BufferId> writes;
  std::vector<std::pair<BufferId, BufferId>>
      in_place;  // One that it reads, and one that it writes, that may be the same.
  Variability variability = Variability::per_run;

  LaunchInfo info;  // Without its sizes.
  Size results = 0;
  Size terms = 0;
  std::string choice;  // The problem of Launcher::choose that led to it, if any.
};

// Launches that read only constants, and so run once.
struct Setup {
  std::vector<RecordedLaunch> launches;
  std::vector<BufferId> derived;
};

// It only grows, and its entries never move.
struct BufferTable {
  std::deque<Buffer> buffers;
  std::vector<std::shared_ptr<const Setup>> setups;
};

// With a `count`, the function is called once for each index below it.
RecordedLaunch make_launch(const Function& function, std::vector<Argument> arguments, Grid grid,
                           std::optional<Size> count = std::nullopt);

using AddressOf = std::function<std::byte*(BufferId)>;
BoundLaunch bind_launch(const RecordedLaunch& launch, KernelHandle kernel, const SizeValues& sizes,
                        const AddressOf& address_of, Backend& backend);
// Has the launch also bring memory that a later one needs into the L2 cache, on sm_90 and later.
void request_prefetch(BoundLaunch& launch, const std::byte* address, int64_t bytes);
LaunchInfo describe_launch(const RecordedLaunch& launch, const SizeValues& sizes, const Target& target);
Array with_sizes(Array array, const SizeValues& sizes);

// A fault's code stands for its message throughout the process.
uint64_t fault_code(const std::string& message);
std::string fault_message(uint64_t code);

}  // namespace ortx::cuda
