// Attention's other forms in optimised transformers: without padding, gated by position, and one token at a time.
// Packed tokens are [tokens, ...]. Their offsets, [batch, length], list the place of each among the padded tokens,
// and then the places of the padding.
#include <cfloat>

#include "registry/ops/helpers/delegation.h"
#include "registry/ops/helpers/heads.h"
#include "registry/ops/helpers/operands.h"
#include "registry/ops/onnx/sorting.h"

namespace ortx {
namespace {

constexpr DTypeSet kIndex{DType::i32};

class Packing {
 public:
  // From the first input's tokens, and the offsets in input i.
  Packing(Decomposer& graph, size_t i)
      : graph_(graph), padded_(require_shape(graph.inputs(), i, "token_offset", {kAnySize, kAnySize})) {
    require_at_least(2, graph.inputs()[0].rank(), "the input's rank");
    const int64_t tokens = graph.inputs().shape(0)[0];
    require_at_least(tokens, element_count(padded_), "the size of token_offset");
    places_ = graph.slice(graph.reshape(graph.input(i), {element_count(padded_)}), 0, 0, tokens);
  }

  int64_t batch() const { return padded_[0]; }
  // As [batch, length, ...], with zeros for padding.
  ValueId pad(ValueId x) const {
    if (x == kNoValue) return x;
    Shape shape = graph_.shape(x);
    require_at_least(2, rank_of(shape), "the rank of packed tokens");
    shape[0] = element_count(padded_);
    const ValueId rows = graph_.add("ScatterND", {broadcast_zeros(graph_, graph_.type(x), shape),
                                                  graph_.add("Unsqueeze", {places_, graph_.ints({1})}), x});
    shape[0] = padded_[1];
    shape.insert(shape.begin(), padded_[0]);
    return graph_.reshape(rows, shape);
  }
  ValueId pack(ValueId x) const {
    return graph_.add("Gather", {graph_.reshape(x, {element_count(padded_), graph_.shape(x)[2]}), places_});
  }

 private:
  Decomposer& graph_;
  Shape padded_;
  ValueId places_ = kNoValue;
};

struct RemovePadding {
  static constexpr std::string_view kName = "RemovePadding";

  static RemovePadding bind(Attributes&, int) { return {}; }
  static Traits traits() { return {.sized_by_data = true}; }
  static Types types(const Types& inputs) {
    check_types(inputs, {leading_float(inputs), kIndex});
    return {inputs[0], DType::i32, DType::i32, DType::i32};
  }
  static ValueIds decompose(Decomposer& graph) {
    const Shape x = require_shape(graph.inputs(), 0, "input", Shape(3, kAnySize));
    require_shape(graph.inputs(), 1, "sequence_token_count", {x[0]});
    const int64_t places = element_count(x, 0, 2);
    const ValueId counts = graph.input(1);
    const ValueId ends = graph.cast(graph.reshape(counts, {x[0], 1}), DType::i64);
    const ValueId is_token = graph.reshape(graph.add("Less", {counting(graph, {x[1]}), ends}), {places});
    const ValueId is_padding = graph.cast(graph.add("Not", {is_token}), DType::i32);
    const ValueId order = graph.add(make_op(ArgSort{}), {graph.reshape(is_padding, {1, places, 1})});
    return {graph.add("Compress", {graph.reshape(graph.input(0), {places, x[2]}), is_token}, {{"axis", 0}}),
            graph.cast(graph.reshape(order, {x[0], x[1]}), DType::i32),
            graph.add("Pad", {graph.add("CumSum", {counts, graph.ints({0})}), graph.ints({1, 0})}),
            graph.add("ReduceMax", {counts})};
  }
};

struct RestorePadding {
  static constexpr std::string_view kName = "RestorePadding";

  static RestorePadding bind(Attributes&, int) { return {}; }
  static Types types(const Types& inputs) {
    check_types(inputs, {leading_float(inputs), kIndex});
    return {inputs[0]};
  }
  static ValueIds decompose(Decomposer& graph) {
    require_shape(graph.inputs(), 0, "input", {kAnySize, kAnySize});
    return {Packing(graph, 1).pad(graph.input(0))};
  }
};

// PackedAttention and PackedMultiHeadAttention: the padded operator, with the padding masked out. They have 3 and 4
// operands of their own, and then the offsets, the sequences' bounds and a bias for the scores.
struct PackedAttention {
  std::string_view name;
  OpPtr padded;

  static PackedAttention bind(std::string_view name, Attributes& attributes, int) {
    attributes.ignore("mask_filter_value");  // Padding takes no part at all.
    std::vector<Attribute> own{{"num_heads", attributes.require<int64_t>("num_heads")},
                               {"scale", attributes.get<double>("scale", 0)},
                               {"mask_filter_value", double{-FLT_MAX}}};
    if (const auto sizes = attributes.find<Ints>("qkv_hidden_sizes")) own.push_back({"qkv_hidden_sizes", *sizes});
    const OpDefinition& definition =
        *operator_table().find(kMicrosoftDomain, name.substr(std::string_view("Packed").size()));
    return {name, bind_operator(definition, {own, 0, 1}, 1)};
  }
  bool projects() const { return name == "PackedAttention"; }
  Types types(const Types& inputs) const {
    const DTypeSet real = leading_float(inputs);
    projects() ? check_types(inputs, {real, real, real, kIndex, kIndex, real})
               : check_types(inputs, {real, real, real, real, kIndex, kIndex, real});
    return {inputs[0]};
  }
  ValueIds decompose(Decomposer& graph) const {
    const size_t offsets = projects() ? 3 : 4;
    const Packing packing(graph, offsets);
    require_shape(graph.inputs(), offsets + 1, "cumulative_sequence_length", {packing.batch() + 1});
    const ValueId bounds = graph.input(offsets + 1);
    const ValueId lengths = graph.add("Sub", {graph.slice(bounds, 0, 1, INT64_MAX), graph.slice(bounds, 0, 0, -1)});
    const ValueId x = packing.pad(graph.input(0));
    const ValueId bias = graph.input(offsets + 2);
    const ValueIds operands =
        projects()
            ? ValueIds{x, graph.input(1), graph.input(2), lengths, kNoValue, bias}
            : ValueIds{x, packing.pad(graph.input(1)), packing.pad(graph.input(2)), graph.input(3), lengths, bias};
    return {packing.pack(graph.add(padded, operands))};
  }
};

// WavLM's: each query scales its row of the position bias by two gates.
struct GatedRelativePositionBias {
  static constexpr std::string_view kName = "GatedRelativePositionBias";
  enum Input : uint8_t { kQuery, kQueryBias, kPositions, kWeights, kBias, kHeadFactors, kOffsets };
  int64_t heads;

  static GatedRelativePositionBias bind(Attributes& attributes, int) {
    return {require_at_least(1, attributes.require<int64_t>("num_heads"), "num_heads")};
  }
  static Types types(const Types& inputs) {
    const DTypeSet real = leading_float(inputs);
    check_types(inputs, {real, real, real, real, real, real, kIndex});
    return {inputs[0]};
  }
  ValueIds decompose(Decomposer& graph) const {
    const Inputs& inputs = graph.inputs();
    const bool packed = inputs.has(kOffsets);
    const int64_t hidden = require_shape(inputs, kQuery, "query_layer", Shape(packed ? 2 : 3, kAnySize)).back();
    require_shape(inputs, kQueryBias, "query_bias", {hidden});
    ValueId query = with_optional(graph, "Add", widened(graph, graph.input(kQuery)), graph.input(kQueryBias));
    query = split_heads(graph, packed ? Packing(graph, kOffsets).pad(query) : query, heads);
    const Shape shape = graph.shape(query);
    require_shape(inputs, kBias, "bias", {require_shape(inputs, kWeights, "weight", {shape[3], kAnySize})[1]});
    require_shape(inputs, kPositions, "rel_pos", {1, heads, shape[2], shape[2]});
    require_shape(inputs, kHeadFactors, "eco_a", {1, heads, 1, 1});

    const ValueId projected =
        with_optional(graph, "Add", with_optional(graph, "MatMul", query, graph.input(kWeights)), graph.input(kBias));
    const auto gate = [&](int64_t i) {
      return graph.add("Sigmoid", {graph.add("ReduceSum", {last_axis_part(graph, projected, i, 2), graph.ints({-1})})});
    };
    const ValueId reset = with_scalar(graph, "Sub", with_optional(graph, "Mul", gate(1), graph.input(kHeadFactors)), 1);
    const ValueId factor = with_scalar(graph, "Add", graph.add("Mul", {gate(0), reset}), 2);
    return {graph.cast(with_optional(graph, "Mul", factor, graph.input(kPositions)), inputs[kQuery].type())};
  }
};

// MultiHeadAttention with its inputs in another order.
struct DecoderMaskedMultiHeadAttention {
  static constexpr std::string_view kName = "DecoderMaskedMultiHeadAttention";
  enum Input : uint8_t {
    kQuery,
    kKey,
    kValue,
    kMask,
    kScoreBias,
    kPastKey,
    kPastValue,
    kPastLength,
    kBeamWidth,
    kBeams,
    kBias
  };
  OpPtr attention;

  static DecoderMaskedMultiHeadAttention bind(Attributes& attributes, int) {
    // The inputs and outputs that the node lists say the same.
    attributes.ignore("past_present_share_buffer");
    attributes.ignore("output_qk");
    return {bind_delegate("MultiHeadAttention", attributes, kMicrosoftDomain)};
  }
  static Traits traits() { return {.shape_inputs = {kPastLength}}; }
  static Types types(const Types& inputs) {
    const DTypeSet real = leading_float(inputs);
    check_types(inputs, {real, real, real, kIndex, real, real, real, kIndex, kIndex, kIndex, real});
    if (is_given(inputs, kBeams)) throw UnsupportedError("cache_indirection is not implemented");
    return Types(4, inputs[0]);
  }
  ValueIds decompose(Decomposer& graph) const {
    const auto part = [&](Input i) {
      return graph.inputs().has(kKey) ? graph.input(i) : last_axis_part(graph, graph.input(kQuery), i, 3);
    };
    return graph.add(
        attention,
        {part(kQuery), part(kKey), part(kValue), graph.input(kBias), graph.input(kMask), graph.input(kScoreBias),
         graph.input(kPastKey), graph.input(kPastValue), graph.input(kPastLength)},
        graph.wants_output(3) ? 4 : 3);
  }
};

}  // namespace

ORTX_OP(RemovePadding, "RemovePadding", {1}, kMicrosoftDomain);
ORTX_OP(RestorePadding, "RestorePadding", {1}, kMicrosoftDomain);
ORTX_OP(PackedAttention, "PackedAttention", {1}, kMicrosoftDomain);
ORTX_OP(PackedAttention, "PackedMultiHeadAttention", {1}, kMicrosoftDomain);
ORTX_OP(GatedRelativePositionBias, "GatedRelativePositionBias", {1}, kMicrosoftDomain);
ORTX_OP(DecoderMaskedMultiHeadAttention, "DecoderMaskedMultiHeadAttention", {1}, kMicrosoftDomain);

}  // namespace ortx
