#include "cuda_ops/ops/reduce/reduce.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "cuda_ops/fields.h"
#include "cuda_ops/ops/helpers/rows.h"
#include "cuda_ops/ops/reduce/reduce_pass.cuh"

namespace ortx::cuda {
namespace {

constexpr int64_t kThreads = 256;
constexpr int64_t kSerialChunk = 128;       // Short sums stay accurate, and give the GPU enough threads.
constexpr int64_t kLongestChunk = 1 << 28;  // Cooperating threads count within a chunk in 32 bits.

// How one pass is launched.
struct PassPlan {
  std::string_view function;
  std::string arguments;  // The template arguments after the first.
  Size chunk_length = 1;
  Size chunks = 1;  // Of partial results, left for the next pass.
  std::optional<Grid> grid;
};

PassPlan plan_serial(const RowSizes& rows) {
  return {"reduce_serially", "", kSerialChunk, larger(ceil_div(rows.length, kSerialChunk), 1)};
}

PassPlan plan_rows(const RowSizes& rows, int64_t element_bytes, const Target& target) {
  const int64_t width = std::min<int64_t>(16 / element_bytes, 8);
  const bool aligned = rows.length % width == 0;
  const int64_t full_chip = target.multiprocessors * kThreads;
  if (!aligned && rows.length * element_bytes <= 128 && rows.outer >= full_chip / 4) {
    const Grid grid{.blocks = {ceil_div(rows.outer, kThreads), 1, 1},
                    .shared_bytes = kThreads * rows.length * element_bytes};
    return {"reduce_short_rows", "", rows.length, 1, grid};
  }
  // Four loads for each lane, or more where there are so many rows that no warp needs the help of another.
  const Size vectors = ceil_div(rows.length, width);
  const int64_t least = aligned ? power_of_two_below(smaller(vectors, 4)) : width;
  const int64_t most = rows.outer >= full_chip / 2 && vectors <= 1024 ? 32 : kThreads;
  const int64_t lanes = std::clamp(power_of_two_above(smaller(ceil_div(vectors, 4), most)), least, most);
  const Size blocks = ceil_div(rows.outer, kThreads / lanes);
  // A second launch pays only for long rows that would not keep every multiprocessor busy to the end.
  const Size useful = vectors <= 16 * kThreads ? Size(1) : vectors / (8 * kThreads);
  const Size wanted = smaller(ceil_div(32L * target.multiprocessors, blocks), useful);
  const Size chunk_length = smaller(ceil_div(vectors, wanted) * width, kLongestChunk);
  const Size chunks = ceil_div(rows.length, chunk_length);
  return {"reduce_rows", fmt::format(", {}, {}, {}", width, lanes, aligned), chunk_length, chunks,
          Grid{.blocks = {blocks, chunks, 1}, .blocks_per_multiprocessor = 4}};
}

PassPlan plan_columns(const RowSizes& rows, int64_t element_bytes, int64_t state_bytes, const Target& target) {
  const int64_t width = common_divisor(rows.inner, std::min({16 / element_bytes, 128 / state_bytes, int64_t{8}}));
  const Size columns = rows.count() / width;
  const Size bytes = rows.count() * rows.length * element_bytes;
  // The threads that share a column: enough to fill the GPU, while each still has a few loads.
  const int64_t ways = power_of_two_below(smaller(target.multiprocessors * 8 * kThreads / columns, rows.length / 4));
  // Narrow tiles spare a small input the second launch; a large one wants wide reads from memory.
  const bool large = bytes > (32 << 20);
  const int64_t tile_bytes = large ? 512 : bytes > (8 << 20) ? 128 : bytes > (1 << 20) ? 64 : 32;
  const int64_t narrowest =
      std::min({tile_bytes / (width * element_bytes), power_of_two_above(smaller(columns, 32)), int64_t{32}});
  const int64_t height = std::min(ways, kThreads / narrowest);
  int64_t splits = ways / height;
  int cluster = 1;
  if (!large && splits <= 2)
    splits = 1;
  else if (!large && splits <= 32 && target.largest_cluster > 1)
    splits = cluster = static_cast<int>(std::min<int64_t>(splits, target.largest_cluster));
  if (rows.length > splits * kLongestChunk) splits = ceil_div(rows.length, kLongestChunk);
  const Grid grid{.blocks = {ceil_div(columns, kThreads / height), splits, 1},
                  .cluster = {1, cluster, 1},
                  .blocks_per_multiprocessor = 3};
  return {"reduce_columns", fmt::format(", {}, {}, {}", width, kThreads / height, cluster),
          ceil_div(rows.length, splits), splits / cluster, grid};
}

// Records the passes of one reduction, each reading what the one before it left.
class PassRecorder {
 public:
  PassRecorder(Launcher& gpu, const Array& x, const Reducer& reducer, Size terms, Passes passes)
      : gpu_(gpu), reducer_(reducer), element_(x.type), terms_(terms), passes_(passes), current_(x) {}

  // Into `result`, or into states if it is omitted.
  void reduce_run(const RowSizes& rows, const Array& result) {
    const PassPlan plan = plan_pass(rows);
    const bool last = result && plan.chunks == 1;
    const Size count = plan.chunks * rows.count();
    const Array target = last ? result : gpu_.scratch(DType::u8, Shape{count * reducer_.state_bytes});
    const std::string name =
        fmt::format("{0}<Stage<{1}, reducers::{2}<{1}{3}>, {4}, {5}>{6}>", plan.function, device_name(element_),
                    reducer_.name, reducer_.arguments, first_, last, plan.arguments);
    using device::ReducePass;
    Fields<ReducePass> pass;
    pass.set(&ReducePass::outer, rows.outer);
    pass.set(&ReducePass::length, rows.length);
    pass.set(&ReducePass::inner, rows.inner);
    pass.set(&ReducePass::chunk_length, plan.chunk_length);
    pass.set(&ReducePass::terms, terms_);
    pass.set(&ReducePass::parameter, reducer_.parameter);
    if (plan.grid)
      gpu_.run(*plan.grid, {"ops/reduce/reduce_fast.cuh", name}, current_, target, pass);
    else
      gpu_.for_each(count, {"ops/reduce/reduce.cuh", name}, current_, target, pass);
    current_ = target;
    first_ = false;
    if (plan.chunks > 1) reduce_run({1, plan.chunks, rows.count()}, result);
  }

 private:
  PassPlan plan_pass(const RowSizes& rows) const {
    const int64_t element_bytes = first_ ? current_.element_bytes() : reducer_.state_bytes;
    if (passes_ == Passes::portable || rows.length <= 1 || element_bytes > 16) return plan_serial(rows);
    return rows.inner == 1 ? plan_rows(rows, element_bytes, gpu_.target())
                           : plan_columns(rows, element_bytes, reducer_.state_bytes, gpu_.target());
  }

  Launcher& gpu_;
  const Reducer& reducer_;
  DType element_;
  Size terms_;
  Passes passes_;
  Array current_;
  bool first_ = true;
};

// The order of x's axes in memory, as one of the result's.
Ints result_order(const Array& x, const Ints& axes, bool keepdims) {
  if (keepdims) return x.layout.order();
  Ints order;
  for (const int64_t axis : x.layout.order())
    if (!std::ranges::binary_search(axes, axis))
      order.push_back(axis - (std::ranges::lower_bound(axes, axis) - axes.begin()));
  return order;
}

void launch_reduction(const Reduce& op, Launcher& gpu, Passes passes) {
  const Array x = gpu.stored_input(0);
  const Ints axes = op.reduced_axes(gpu.inputs());
  const Ints order = result_order(x, axes, op.keepdims);
  const Tensor& declared = gpu.outputs()[0];
  // Other results can outgrow the narrow type that their terms are stored in.
  const bool bounded =
      op.reduction == Reduction::mean || op.reduction == Reduction::max || op.reduction == Reduction::min;
  const Array y =
      bounded ? gpu.stored_output(0, order) : gpu.scratch(declared.type(), Layout::dense(declared.shape(), order));
  reduce(gpu, x, axes, reducer_for(op, x), y, passes);
  if (!bounded) gpu.set_output(0, y);
}

void launch_reduction(const ArgReduce& op, Launcher& gpu, Passes passes) {
  const Array x = gpu.stored_input(0);
  const int64_t axis = normalize_axis(op.axis, x.rank());
  const bool long_axis = x.shape()[axis] > INT32_MAX;
  const Reducer reducer{"Winner", fmt::format(", {}, {}, {}", op.largest, op.select_last, long_axis ? "i64" : "int"),
                        long_axis || x.element_bytes() == 8 ? 16 : 8};
  reduce(gpu, x, {axis}, reducer, gpu.stored_output(0, result_order(x, {axis}, op.keepdims)), passes);
}

constexpr DTypeSet kReducedTypes = kFloatTypes | kIntegerTypes | DTypeSet{DType::boolean};
using SerialReduce = InPasses<Reduce, launch_reduction, kReducedTypes>::Serial;
using SerialArgReduce = InPasses<ArgReduce, launch_reduction, kReducedTypes>::Serial;
using CooperativeReduce = InPasses<Reduce, launch_reduction, kReducedTypes>::Cooperative;
using CooperativeArgReduce = InPasses<ArgReduce, launch_reduction, kReducedTypes>::Cooperative;

}  // namespace

Reducer reducer_for(const Reduce& op, const Array& x) {
  const int64_t value_bytes = is_float(x.type) ? real_bytes(x.type) : 8;
  if (op.reduction == Reduction::max || op.reduction == Reduction::min)
    return {"Extreme", fmt::format(", {}", op.reduction == Reduction::max),
            is_float(x.type) ? value_bytes : x.element_bytes()};
  if (op.reduction == Reduction::log_sum_exp) return {"LogSumExp", "", 2 * value_bytes};
  return {"Total", fmt::format(", {}", static_cast<int>(op.reduction)), value_bytes, op.p};
}

Ints axes_from(int64_t first, int64_t rank) {
  Ints axes(rank - first);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

std::vector<AxisRun> axis_runs(const Array& x, const Ints& axes) {
  std::vector<AxisRun> runs;
  for (const int64_t axis : x.layout.order()) {
    if (x.shape()[axis] == 1) continue;
    const bool reduced = std::ranges::binary_search(axes, axis);
    if (runs.empty() || runs.back().reduced != reduced) runs.push_back({1, reduced});
    runs.back().size *= x.shape()[axis];
  }
  return runs;
}

void reduce(Launcher& gpu, const Array& x, const Ints& axes, const Reducer& reducer, const Array& y, Passes passes) {
  const Size results = element_count(reduced_shape(x.shape(), axes, true));
  const Size terms = x.size() / results;
  PassRecorder recorder(gpu, terms == 0 ? x : gpu.convert(x, x.type, x.layout.order()), reducer, terms, passes);
  if (terms <= 1) return recorder.reduce_run({results, terms, 1}, y);
  // The longest run goes first, which leaves the fewest states.
  std::vector<AxisRun> runs = axis_runs(x, axes);
  for (Size size = x.size(); size > results;) {
    const auto run = std::ranges::max_element(runs, {}, [](const AxisRun& r) { return r.reduced ? r.size : Size(0); });
    Size outer = 1;
    for (auto before = runs.begin(); before != run; ++before) outer *= before->size;
    size /= run->size;
    recorder.reduce_run({outer, run->size, size / outer}, size == results ? y : Array{});
    runs.erase(run);
  }
}

Array reduce_to_statistics(Launcher& gpu, const Array& x, const Ints& axes, const Reducer& reducer, int64_t fields,
                           Passes passes) {
  Layout layout = Layout::dense(reduced_shape(x.shape(), axes, true), x.layout.order());
  const Array all = gpu.scratch(real_type(x.type), Shape{layout.size(), fields});
  reduce(gpu, x, axes, reducer, all, passes);
  for (Size& stride : layout.strides) stride *= fields;
  return all.with(layout);
}

ORTX_CUDA_KERNEL(Reduce, SerialReduce);
ORTX_CUDA_KERNEL(Reduce, CooperativeReduce);
ORTX_CUDA_KERNEL(ArgReduce, SerialArgReduce);
ORTX_CUDA_KERNEL(ArgReduce, CooperativeArgReduce);

}  // namespace ortx::cuda
