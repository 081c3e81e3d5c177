#include "registry/rewrites/squeeze_excite.h"

#include <algorithm>
#include <bit>

#include "cuda_ops/fields.h"
#include "cuda_ops/fusion/expression.h"
#include "cuda_ops/kernel.h"
#include "cuda_ops/ops/image/squeeze_excite_sizes.cuh"
#include "registry/ops/onnx/conv.h"

namespace ortx::cuda {
namespace {

using device::kExciteThreads;
using Stage = SqueezeExcite::Stage;

constexpr const char* kHeader = "ops/image/squeeze_excite.cuh";
constexpr int64_t kMostParts = 32;
constexpr int64_t kMostChannels = 4096;
// Every image reads all the weights, so beyond this many a GEMM is quicker.
constexpr int64_t kMostWeights = 1 << 18;
constexpr int64_t kMostElementsInBlock = 1 << 15;  // Of a cluster.

int64_t width_of(const Stage& layer) { return layer.body->shape(layer.body->outputs[0])[1]; }

std::vector<Array> inputs_of(const Stage& stage, const Problem& problem) {
  std::vector<Array> arrays;
  for (size_t i = 0; i < stage.body->inputs.size(); ++i) arrays.push_back(problem.stored_input(stage.first_input + i));
  return arrays;
}

// One of the two layers: its weights as [outputs, inputs], and what follows the product.
struct Layer {
  Array weights;
  Expression epilogue;

  Layer(const Stage& stage, bool approximate, Launcher& gpu) {
    const Graph& body = *stage.body;
    const Node& product = body.nodes.front();
    const std::vector<Array> arrays = inputs_of(stage, gpu);
    const auto operand = [&](size_t i) {
      const bool given = i < product.inputs.size() && product.inputs[i] != kNoValue;
      return given ? arrays[std::ranges::find(body.inputs, product.inputs[i]) - body.inputs.begin()] : Array{};
    };
    weights = operand(1);
    weights =
        product.op->as<Conv>() ? weights.reshaped({weights.shape()[0], weights.shape()[1]}) : weights.permuted({1, 0});

    // Every operand is a scalar, or has a value for each output.
    epilogue = Expression::of(body, arrays, approximate).after_bias(operand(2));
    for (Array& array : epilogue.operands) array = array.reshaped({array.size()});
  }

  // The kernel keeps the results to itself, so the Store's own output is never written.
  Store store(const std::string& name, Launcher& gpu) const {
    const Array unused = gpu.scratch(DType::f32, Shape{1, weights.shape()[0]});
    Store result = make_store(epilogue, unused, {0, 1}, 1);
    result.definitions = fmt::format("namespace {} {{\n{}\n}}\n", name, result.definitions);
    result.argument.type = name + "::Store";
    return result;
  }
};

// The gates take the place of a product's sums.
Expression applying_gates(const SqueezeExcite& op, bool approximate, const Problem& problem) {
  Graph body = *op.apply.body;
  body.nodes.insert(body.nodes.begin(),
                    {.op = op.expand.body->nodes[0].op, .outputs = {body.inputs[op.apply.chained]}});
  return Expression::of(body, inputs_of(op.apply, problem), approximate);
}

// How an image is shared out.
struct Split {
  int64_t parts;  // Blocks.
  bool clustered;

  std::string name() const { return fmt::format("{}{}", parts, clustered ? "c" : ""); }
};

// One launch is quicker than two while every image has a whole cluster to itself, and little for it to do.
std::vector<Split> rank_splits(int64_t images, int64_t pixels, int64_t channels, const Target& target) {
  const auto filling = static_cast<int64_t>(std::bit_floor<uint64_t>(2 * target.multiprocessors / images));
  const auto least = static_cast<int64_t>(std::bit_ceil<uint64_t>(ceil_div(channels, kExciteThreads)));
  const Split apart{.parts = std::clamp(filling, least, kMostParts), .clustered = false};
  const Split together{.parts = std::min<int64_t>(apart.parts, std::bit_floor<unsigned>(target.largest_cluster)),
                       .clustered = true};
  if (target.arch < 90 || together.parts < least) return {apart};
  const bool is_small = images <= target.clusters_at_once && pixels * channels <= together.parts * kMostElementsInBlock;
  return is_small || apart.parts == 1 ? std::vector{together, apart} : std::vector{apart, together};
}

// Slices share the weights out, but break up the pixels. Each is of whole sectors, and none is empty.
int64_t vectors_in_slice(int64_t channels, int64_t slices) {
  return slices == 1 ? channels / 8 : round_up(ceil_div(channels / 8, slices), 2);
}

int64_t count_slices(int64_t channels, int64_t hidden, int64_t parts) {
  constexpr int64_t kFewWeights = 4096;
  int64_t slices = 1;
  const auto width = [&](int64_t count) { return 8 * vectors_in_slice(channels, count); };
  while (slices < parts && (width(slices) > kExciteThreads || width(slices) * hidden > kFewWeights) &&
         (2 * slices - 1) * width(2 * slices) < channels)
    slices *= 2;
  return slices;
}

struct BlockSqueezeExcite {
  static constexpr DTypeSet kTypes{DType::f16, DType::bf16, DType::f32};

  static Verdict claims(const SqueezeExcite& op, const Inputs& inputs, const Outputs&, const Target&) {
    const int64_t channels = inputs.shape(0)[1];
    const int64_t hidden = width_of(op.reduce);
    if (channels % 8 != 0) return no("the channels of its squeeze-and-excitation are not a multiple of 8");
    if (hidden == 0 || hidden > kExciteThreads || channels > kMostChannels || channels * hidden > kMostWeights)
      return no("the layers of its squeeze-and-excitation are too wide for one kernel");
    if (inputs[0].size() == 0 || inputs[0].size() > (1 << 30) || inputs.shape(0)[0] > UINT16_MAX)
      return no("its size does not suit 32-bit indices");
    return yes();
  }

  static void launch(const SqueezeExcite& op, Launcher& gpu) {
    const Array& stored = gpu.stored_input(0);
    const Ints order = channels_last_order(stored.rank());
    const Array x = gpu.convert(stored, stored.type, order);
    const Size images = x.shape()[0];
    const int64_t channels = x.shape()[1];
    const Size pixels = element_count(x.shape(), 2, x.rank());
    const int64_t hidden = width_of(op.reduce);

    const bool narrowed = gpu.stored_output_type(0) != gpu.outputs()[0].type();
    const Layer reduce(op.reduce, narrowed, gpu);
    const Layer expand(op.expand, narrowed, gpu);
    const Array first_weights = gpu.convert(reduce.weights, x.type, {0, 1});
    const Array second_weights = gpu.convert(expand.weights, x.type, {1, 0});
    const Store units = reduce.store("hidden", gpu);
    const Store gates = expand.store("gate", gpu);
    const Store store = make_store(applying_gates(op, narrowed, gpu), gpu.stored_output(0, order), order);
    const std::string definitions = units.definitions + gates.definitions + store.definitions;

    const Split split = gpu.choose(fmt::format("squeeze-excite {} {{}}x{{}}x{} hidden={}", x.type, channels, hidden),
                                   {images, pixels}, [channels, target = gpu.target()](const Ints& sizes) {
                                     return rank_splits(sizes[0], sizes[1], channels, target);
                                   });
    const int64_t slices = count_slices(channels, hidden, split.parts);
    const int64_t vectors = vectors_in_slice(channels, slices);
    const int64_t partials_offset = 4 * (4 + 2 * kExciteThreads + kExciteThreads / vectors * (8 * vectors + 4));
    const int64_t weights_offset = round_up(partials_offset + (split.clustered ? 4 * split.parts * hidden : 0), 32);
    const int64_t weight_bytes = (split.clustered ? 2 : 1) * hidden * 8 * vectors * x.element_bytes();
    const bool stages_weights = weights_offset + weight_bytes <= gpu.target().shared_bytes * 2 / 3;

    using device::ExciteSizes;
    Fields<ExciteSizes> sizes;
    sizes.set(&ExciteSizes::pixels, pixels);
    sizes.set(&ExciteSizes::pixel_stride, channels);
    sizes.set(&ExciteSizes::channels, channels);
    sizes.set(&ExciteSizes::hidden, hidden);
    sizes.set(&ExciteSizes::share, ceil_div(pixels, split.parts / slices));
    sizes.set(&ExciteSizes::stages_weights, stages_weights ? 1 : 0);
    sizes.set(&ExciteSizes::partials_offset, partials_offset);
    sizes.set(&ExciteSizes::weights_offset, weights_offset);
    sizes.set(&ExciteSizes::vectors, vectors);
    sizes.set(&ExciteSizes::slices, slices);

    const Grid grid{.blocks = {split.parts, images, 1},
                    .threads = kExciteThreads,
                    .shared_bytes = weights_offset + (stages_weights ? weight_bytes : 0),
                    .cluster = {split.clustered ? static_cast<int>(split.parts) : 1, 1, 1},
                    .blocks_per_multiprocessor = 2,
                    .waits_itself = true};
    if (split.clustered) {
      gpu.run(grid, {kHeader, "squeeze_excite", definitions}, x, first_weights, second_weights, sizes, units.argument,
              gates.argument, store.argument);
    } else {
      const Array parts = gpu.scratch(DType::f32, Shape{images, split.parts, hidden});
      gpu.run(grid, {kHeader, "squeeze"}, x, first_weights, sizes, parts);
      gpu.run(grid, {kHeader, "excite", definitions}, parts, second_weights, sizes, units.argument, gates.argument,
              store.argument);
    }
    gpu.count_multiply_adds(2 * images * hidden, channels);
  }
};
ORTX_CUDA_KERNEL(SqueezeExcite, BlockSqueezeExcite);

}  // namespace
}  // namespace ortx::cuda
