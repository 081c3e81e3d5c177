// Layers of current language models: positions, gated norms and bitsandbytes' weights.
#include <array>
#include <cmath>

#include "registry/ops/helpers/operands.h"
#include "registry/ops/onnx/norm.h"
#include "registry/ops/onnx/rotary.h"

namespace ortx {
namespace {

// A token has a position in time, height and width. Each pair of a head is turned by one of the three.
struct MRotaryEmbedding {
  static constexpr std::string_view kName = "MRotaryEmbedding";
  RotaryEmbedding rotary;
  Ints sections;  // How many pairs each position turns.
  bool take_turns;
  double scale;

  static MRotaryEmbedding bind(Attributes& attributes, int) {
    attributes.ignore("is_packed_batching");  // Only lets the sequence be longer than the tables.
    const auto sections = attributes.require<Ints>("mrope_section");
    if (sections.size() != 3) throw ModelError("mrope_section has {} entries, but must have 3", sections.size());
    for (const int64_t section : sections) require_at_least(0, section, "an entry of mrope_section");
    const auto layout = attributes.get<int64_t>("mrope_layout", 0);
    if (layout != 0 && layout != 1) throw ModelError("mrope_layout is {}, but must be 0 or 1", layout);
    return {RotaryEmbedding::bind(attributes, 23), sections, layout == 1, attributes.get<double>("scale", 1)};
  }
  static Types types(const Types& inputs) {
    const DTypeSet real = leading_float(inputs);
    check_types(inputs, {real, {DType::i64}, real, real});
    return {inputs[0]};
  }
  int64_t position_for(int64_t pair) const {
    if (take_turns) return pair / 3 < sections[pair % 3] ? pair % 3 : 0;
    return pair < sections[0] ? 0 : pair < sections[0] + sections[1] ? 1 : 2;
  }
  ValueIds decompose(Decomposer& graph) const {
    const Inputs& inputs = graph.inputs();
    const Shape table = require_shape(inputs, 2, "cos_cache", {kAnySize, kAnySize});
    require_shape(inputs, 3, "sin_cache", table);
    RotaryEmbedding op = rotary;
    if (inputs[0].rank() == 3 && op.heads == 0)
      op.heads = divide_evenly(inputs.shape(0)[2], checked_multiply(2, table[1]), "the hidden size");
    const RotaryEmbedding::Sizes sizes = op.sizes(inputs.shape(0));
    require_shape(inputs, 1, "position_ids", {3, sizes.batch, sizes.sequence});
    if (checked_add(checked_add(sections[0], sections[1]), sections[2]) != sizes.pairs)
      throw ModelError("mrope_section is {}, but must add up to the {} pairs of a head", sections,
                       int64_t{sizes.pairs});

    Ints choices;
    for (int64_t pair = 0; pair < sizes.pairs; ++pair) choices.push_back(position_for(pair));
    const ValueId by_token =
        graph.reshape(graph.transpose(graph.input(1), {1, 2, 0}), {sizes.batch * sizes.sequence, 3});
    const ValueId positions = graph.add("Gather", {by_token, graph.ints(choices)}, {{"axis", 1}});
    const auto angles = [&](size_t i) {
      const ValueId picked = graph.add("GatherElements", {graph.input(i), positions});
      return graph.reshape(scale == 1 ? picked : with_scalar(graph, "Mul", picked, scale),
                           {sizes.batch, sizes.sequence, sizes.pairs});
    };
    return {graph.add(make_op(op), {graph.input(0), angles(2), angles(3)})};
  }
};

// The inputs are the angles, then the queries and the keys, each followed by its half-rotated form.
struct GemmaRotaryEmbedding {
  static constexpr std::string_view kName = "GemmaRotaryEmbedding";

  static GemmaRotaryEmbedding bind(Attributes&, int) { return {}; }
  static Types types(const Types& inputs) {
    const DTypeSet real = kFloatTypes & DTypeSet{type_of(inputs, 1).element};
    check_types(inputs, {{DType::f32}, kFloatTypes, real, real, real});
    return {inputs[1], inputs[1]};
  }
  static ValueIds decompose(Decomposer& graph) {
    const Shape shape = require_shape(graph.inputs(), 0, "emb", Shape(3, kAnySize));
    const ValueId angles = graph.reshape(graph.input(0), {shape[0], 1, shape[1], shape[2]});
    const auto turned = [&](size_t i) {
      const Shape heads = require_shape(graph.inputs(), i, "q or k", {shape[0], kAnySize, shape[1], shape[2]});
      require_shape(graph.inputs(), i + 1, "q_rot or k_rot", heads);
      return graph.add("Add", {with_optional(graph, "Mul", graph.input(i), graph.add("Cos", {angles})),
                               with_optional(graph, "Mul", graph.input(i + 1), graph.add("Sin", {angles}))});
    };
    return {turned(1), turned(3)};
  }
};

// T5's bias: near distances have a bucket each, and far ones share buckets that grow logarithmically.
struct RelativePositionBias {
  static constexpr std::string_view kName = "RelativePositionBias";
  int64_t max_distance;
  bool bidirectional;

  static RelativePositionBias bind(Attributes& attributes, int) {
    return {attributes.require<int64_t>("max_distance"), attributes.flag("is_bidirectional")};
  }
  static Traits traits() { return {.shape_inputs = {1, 2}}; }
  static Types types(const Types& inputs) {
    check_types(inputs, {leading_float(inputs), {DType::i64}, {DType::i64}});
    return {inputs[0]};
  }
  // In float32, as in T5: a distance on the border between two buckets must fall on the same side.
  int64_t bucket(int64_t ahead, int64_t each_way) const {
    const int64_t first = bidirectional && ahead > 0 ? each_way : 0;
    const int64_t distance = bidirectional ? std::abs(ahead) : std::max<int64_t>(-ahead, 0);
    const int64_t exact = each_way / 2;
    if (distance < exact) return first + distance;
    const auto growth = [&](int64_t to) { return std::log(static_cast<float>(to) / static_cast<float>(exact)); };
    const auto far =
        static_cast<int64_t>(growth(distance) / growth(max_distance) * static_cast<float>(each_way - exact));
    return first + std::min(exact + far, each_way - 1);
  }
  ValueIds decompose(Decomposer& graph) const {
    const Inputs& inputs = graph.inputs();
    const Shape table = require_shape(inputs, 0, "bias_table", {kAnySize, kAnySize});
    const int64_t queries = require_at_least(0, inputs[1].item<int64_t>(), "query_length");
    const int64_t keys = require_at_least(0, inputs[2].item<int64_t>(), "key_length");
    const int64_t each_way = require_at_least(2, table[0] / (bidirectional ? 2 : 1), "the number of buckets each way");
    require_at_least(each_way / 2 + 1, max_distance, "max_distance");

    Tensor buckets(DType::i64, {checked_add(queries, keys)});
    for (int64_t i = 0; i < buckets.size(); ++i) buckets.set(i, bucket(i - queries, each_way));
    // The table's bytes are [heads, buckets], whatever its shape says.
    const ValueId by_distance = graph.add(
        "Gather", {graph.reshape(graph.input(0), {1, table[1], table[0]}), graph.constant(buckets)}, {{"axis", 2}});
    const ValueId ahead = graph.add("Sub", {counting(graph, {keys}), counting(graph, {queries, 1})});
    return {graph.add("Gather", {by_distance, graph.add("Add", {ahead, graph.ints({queries})})}, {{"axis", 2}})};
  }
};

// Each run of as many elements as the scale has is normalised, and multiplied by its activated gate.
struct GatedRmsNorm {
  static constexpr std::string_view kName = "GatedRMSNorm";
  Normalize normalize;
  bool sigmoid;

  static GatedRmsNorm bind(Attributes& attributes, int) {
    return {{.epsilon = attributes.get<double>("epsilon", 1e-5F), .centres = false},
            attributes.choice<int>("activation", {"silu", "swish", "sigmoid"}) == 2};
  }
  static Types types(const Types& inputs) {
    const DTypeSet real = leading_float(inputs);
    check_types(inputs, {real, real, real});
    return {inputs[0]};
  }
  ValueIds decompose(Decomposer& graph) const {
    const Inputs& inputs = graph.inputs();
    const Shape shape = require_shape(inputs, 2, "gate", inputs.shape(0));
    const int64_t width = require_shape(inputs, 1, "scale", {kAnySize})[0];
    require_at_least(1, rank_of(shape), "the input's rank");
    divide_evenly(shape.back(), width, "the last size");
    const ValueId rows = widened(graph, graph.reshape(graph.input(0), {inputs[0].size() / width, width}));
    const ValueId y = graph.reshape(graph.add(make_op(normalize), {rows, widened(graph, graph.input(1))}), shape);
    const ValueId gate = graph.add(sigmoid ? "Sigmoid" : "Swish", {widened(graph, graph.input(2))});
    return {graph.cast(graph.add("Mul", {y, gate}), inputs[0].type())};
  }
};

// The weights, [N, K], are flat blocks of 4-bit codes, high half first. A code stands for a share of its block's peak.
struct MatMulBnb4 {
  static constexpr std::string_view kName = "MatMulBnb4";
  using Levels = std::array<double, 16>;
  static constexpr Levels kFloat4{0,    1.0 / 192,  2.0 / 3,  1,  1.0 / 3,  0.5,  1.0 / 6,  0.25,
                                  -0.0, -1.0 / 192, -2.0 / 3, -1, -1.0 / 3, -0.5, -1.0 / 6, -0.25};
  // NormalFloat, from the QLoRA paper: quantiles of the normal distribution.
  static constexpr Levels kNormalFloat4{
      -1,           -0.696192801, -0.525073051, -0.394917488, -0.284441382, -0.184773430, -0.0910500363, 0,
      0.0795802996, 0.160930201,  0.246112302,  0.337915242,  0.440709829,  0.562617004,  0.722956836,   1};
  int64_t depth;
  int64_t columns;
  int64_t block_size;
  bool normal;
  bool transposed;

  static MatMulBnb4 bind(Attributes& attributes, int) {
    attributes.ignore("training_mode");
    const auto size = [&](std::string_view name) {
      return require_at_least(1, attributes.require<int64_t>(name), name);
    };
    const auto kind = attributes.require<int64_t>("quant_type");
    if (kind != 0 && kind != 1) throw ModelError("quant_type is {}, but must be 0 or 1", kind);
    return {.depth = size("K"),
            .columns = size("N"),
            .block_size = size("block_size"),
            .normal = kind == 1,
            .transposed = attributes.flag("transB", true)};
  }
  static Types types(const Types& inputs) {
    const DTypeSet real = leading_float(inputs);
    check_types(inputs, {real, {DType::u8}, real});
    return {inputs[0]};
  }
  ValueIds decompose(Decomposer& graph) const {
    const int64_t count = checked_multiply(depth, columns);
    const int64_t blocks = (count - 1) / block_size + 1;
    require_shape(graph.inputs(), 1, "B", {(count - 1) / 2 + 1});
    require_shape(graph.inputs(), 2, "absmax", {blocks});
    const Levels& levels = normal ? kNormalFloat4 : kFloat4;
    Tensor pairs(DType::f32, {256, 2});
    for (int64_t byte = 0; byte < 256; ++byte)
      pairs.write<double>(2 * byte, Doubles{levels[byte / 16], levels[byte % 16]});

    const auto flat = [&](ValueId x) { return graph.slice(graph.reshape(x, {-1}), 0, 0, count); };
    const ValueId shares = graph.add("Gather", {graph.constant(pairs), graph.cast(graph.input(1), DType::i32)});
    const ValueId peaks = graph.add(
        "Expand", {graph.reshape(graph.input(2), {blocks, 1}), graph.ints({blocks, std::min(block_size, count)})});
    const ValueId values = with_optional(graph, "Mul", flat(shares), flat(peaks));
    const ValueId weights = graph.reshape(graph.cast(values, graph.type(graph.input(0))), {columns, depth});
    return {graph.add("MatMul", {graph.input(0), transposed ? graph.transpose(weights, {1, 0}) : weights})};
  }
};

}  // namespace

ORTX_OP(MRotaryEmbedding, "MRotaryEmbedding", {1}, kMicrosoftDomain);
ORTX_OP(GemmaRotaryEmbedding, "GemmaRotaryEmbedding", {1}, kMicrosoftDomain);
ORTX_OP(RelativePositionBias, "RelativePositionBias", {1}, kMicrosoftDomain);
ORTX_OP(GatedRmsNorm, "GatedRMSNorm", {1}, kMicrosoftDomain);
ORTX_OP(MatMulBnb4, "MatMulBnb4", {1}, kMicrosoftDomain);

}  // namespace ortx
