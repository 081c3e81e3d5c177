// What a kernel's host code sees. Nothing runs here: launches are recorded, and later replayed as one CUDA graph.
// A launch whose arrays are all constants runs once instead, and plans share its results.
//
// Sizes are traced (engine/sizes/size.h). Keep them as Size all the way into the arguments and the grid, and what is
// recorded serves every shape. Where the code compares or pins one, the node is recorded again for shapes that differ.
#pragma once

#include <any>
#include <array>
#include <functional>

#include "cuda_ops/argument.h"
#include "engine/graph/variability.h"
#include "engine/plan/options.h"

namespace ortx::cuda {

struct Expression;
class Libraries;

struct Target {
  int arch = 0;  // 90 for sm_90. With 0, kernels run as host code, so only portable ones can be used.
  int multiprocessors = 1;
  int64_t shared_bytes = 0;  // The most that one block may have.
  // In blocks, up to 8, or 1 where there are no clusters. A small MIG slice allows fewer than its architecture does.
  int largest_cluster = 1;
  int clusters_at_once = 1;  // Of that size, with a multiprocessor to each block.
  // Peaks for each microsecond, or 0 if unknown: of the memory, and of the tensor cores in 16 bits.
  double peak_bytes = 0;
  double peak_flops = 0;
};

// A function template in an embedded .cuh file, in namespace ortx::device.
struct Function {
  std::string header;       // From cuda_ops/: "ops/indexing/gather.cuh".
  std::string name;         // With the template arguments that cannot be deduced: "softmax_rows<8, true>".
  std::string definitions;  // Generated source that the arguments' types need. Never text from a model.
};

struct Grid {
  std::array<Size, 3> blocks{1, 1, 1};
  int threads = 256;
  Size shared_bytes = 0;  // Dynamic.
  std::array<int, 3> cluster{1, 1, 1};
  int blocks_per_multiprocessor = 1;  // What the register allocation must leave room for.
  // The function calls wait_for_producers() itself, in every block, and until then reads only constants.
  bool waits_itself = false;
  bool wants_weights_in_l2 = false;  // The launch before it then fetches its largest constant, if that is small.
};

// Queues a library's work on the stream, given the addresses of its arrays. It may be captured in a CUDA graph.
using LibraryCall = std::function<void(std::span<void* const>)>;

// One node, as far as choosing a kernel goes.
class Problem {
 public:
  virtual ~Problem() = default;
  virtual const Target& target() const = 0;
  virtual Precision precision() const = 0;  // That of the plan, unless this node is kept in float32.
  // Declared types and shapes. The operator's `shape_inputs`, and constants, have values.
  virtual const Inputs& inputs() const = 0;
  virtual const Outputs& outputs() const = 0;
  // Input i as it lies: with any strides, and under --precision perhaps in a narrower type than declared.
  virtual const Array& stored_input(size_t i) const = 0;
  virtual DType stored_output_type(size_t i) const = 0;
  virtual Variability variability(const Array& array) const = 0;
  bool is_constant(const Array& array) const { return variability(array) == Variability::constant; }
  // It follows from constants and sizes, so laying it out anew costs a run nothing.
  bool is_prepared(const Array& array) const { return variability(array) != Variability::per_run; }
  // The element-wise work fused behind a Conv, a MatMul or a Gather, which its kernel applies as it stores.
  virtual const Expression& epilogue() const = 0;
  // Whether output i leaves the plan, where it must be row-major: any other order then costs a copy.
  virtual bool wants_row_major(size_t i) const = 0;
};

// Each of the Array accessors gives an omitted Array for an omitted operand. Outputs start with any content, and the
// launcher is not called if they are all empty. Buffers are aligned to 256 bytes.
class Launcher : public Problem {
 public:
  // Row-major and in the declared type, at the price of a copy where it does not lie so. Only elements are aligned.
  Array input(size_t i);
  Array output(size_t i);
  // Dense in the given order of axes, in `stored_output_type`. A kernel that takes `stored_input` uses this.
  virtual Array stored_output(size_t i, const Ints& order) = 0;
  // The same, but in memory of its own if a Concat offers a slice that the kernel cannot write.
  Array stored_output_if(size_t i, const Ints& order, const std::function<bool(const Array&)>& can_write);
  // Names an array, of the declared shape, as the output: an input, part of one, or scratch.
  virtual void set_output(size_t i, const Array& array) = 0;
  // The latest launch is still right if the caller gives one block of memory for that input and that output.
  virtual void allow_in_place(const Array& input, const Array& output) = 0;
  // The bytes of an input narrower than a byte, packed as ONNX packs them.
  virtual Array packed_input(size_t i) = 0;

  // For a folded norm, as matrix/row_moments.cuh describes: [parts, rows, 2]. Those of input 0 are omitted unless the
  // kernel before has left them, and those of output 0 unless a norm wants them.
  virtual Array input_moments() const = 0;
  virtual Array output_moments(Size parts, Size rows) = 0;

  // Memory for this node alone, with any content.
  Array scratch(DType type, const Shape& shape) { return scratch(type, Layout::dense(shape)); }
  virtual Array scratch(DType type, const Layout& layout) = 0;
  // Like scratch, for something computed from `source` alone: a constant if that is one.
  virtual Array derived(const Array& source, DType type, const Layout& layout) = 0;
  virtual Array constant(const Tensor& values) = 0;
  // Starts as `values`, and keeps what kernels write to it from one run of the plan to the next.
  virtual Array state(const Tensor& values) = 0;
  // A Fault. If a kernel raises it, the run fails with `message` and the node's name.
  virtual Argument fault(std::string_view message) = 0;

  // `source` as `type`, dense in `order` and aligned to 16 bytes: itself if it already is, else a copy.
  Array convert(const Array& source, DType type, const Ints& order);
  Array dense(const Array& source) { return convert(source, source.type, iota(source.rank())); }
  void copy(const Array& from, const Array& to);  // Broadcasts and converts.
  void fill(const Array& to, double value) { copy(constant(Tensor::scalar(to.type, value)), to); }

  // Calls function(i, arguments...) for each i64 i in [0, count), in any order. This is the portable form: such a
  // function has no barriers, shuffles or shared memory, so tests also run it as host code.
  template <class... Args>
  void for_each(Size count, const Function& function, const Args&... arguments) {
    record_for_each(count, function, {Argument(arguments)...});
  }
  // Calls function(arguments...) in every thread of the grid.
  template <class... Args>
  void run(const Grid& grid, const Function& function, const Args&... arguments) {
    record(grid, function, {Argument(arguments)...});
  }
  virtual void record_for_each(Size count, const Function& function, std::vector<Argument> arguments) = 0;
  virtual void record(const Grid& grid, const Function& function, std::vector<Argument> arguments) = 0;

  // Whether the plan is for compute-sanitizer or the tests, as with --separate-buffers.
  virtual bool is_under_test() const = 0;

  // Only for the kernels in cuda_ops/libraries.
  virtual Libraries& libraries() = 0;
  virtual void call(std::string_view library, std::string_view function, const std::vector<Array>& arrays,
                    LibraryCall work) = 0;

  // Picks one of several equivalent ways to record this node's work. `rank` lists them for the given values of `sizes`,
  // its own guess first, and each has a name(). It is called again for later shapes, so it may capture no Size and no
  // reference. --tune times them all, and files the winner under `problem`, which has a {} for each of the sizes and
  // names all else that the choice depends on.
  template <class Rank>
  auto choose(const std::string& problem, const Shape& sizes, Rank rank) {
    using Config = typename std::invoke_result_t<Rank, const Ints&>::value_type;
    return std::any_cast<Config>(choose_variant(problem, sizes, [rank](const Ints& values) {
      std::vector<Variant> variants;
      for (const Config& config : rank(values)) variants.push_back({config.name(), config});
      return variants;
    }));
  }

  // For profiles: the latest launch sums `terms` products for each of its `results`.
  virtual void count_multiply_adds(Size results, Size terms) = 0;

 protected:
  struct Variant {
    std::string name;
    std::any config;
  };
  using RankVariants = std::function<std::vector<Variant>(const Ints&)>;
  virtual std::any choose_variant(const std::string& problem, const Shape& sizes, const RankVariants& rank) = 0;
};

}  // namespace ortx::cuda
