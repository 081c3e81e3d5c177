// Attention, from version 23.
#include <algorithm>
#include <cmath>
#include <limits>

#include "engine/support/parallel.h"
#include "registry/ops/helpers/matrix_product.h"
#include "registry/ops/helpers/operands.h"
#include "registry/ops/internal/scaled_attention.h"

namespace ortx {
namespace {

constexpr double kMasked = -std::numeric_limits<double>::infinity();
constexpr int64_t kQueriesPerTask = 128;

enum Input : uint8_t { kQuery, kKey, kValue, kMask, kPastKey, kPastValue, kKeyCounts };
constexpr size_t kScoresOutput = 3;

// How far the scores have come when they are copied to the last output.
enum class Stage : uint8_t { product, capped, masked, softmax };

struct Sizes {
  Size batch;
  int64_t heads;
  int64_t key_heads;
  Size queries;
  Size past;
  Size keys;  // With the past ones.
  int64_t width;
  int64_t value_width;

  Shape scores() const { return {batch, heads, queries, keys}; }
};

// A query with no key left gives zeros, as in PyTorch and ONNX Runtime.
void softmax_in_place(std::span<double> scores) {
  const bool none_left = std::ranges::all_of(scores, [](double score) { return score == kMasked; });
  if (none_left) return std::fill(scores.begin(), scores.end(), 0);
  const double peak = std::ranges::max(scores);
  double sum = 0;
  for (double& score : scores) sum += score = std::exp(score - peak);
  for (double& score : scores) score /= sum;
}

struct Attention {
  static constexpr std::string_view kName = "Attention";
  bool causal;
  int64_t query_heads;  // Both only for inputs of rank 3.
  int64_t key_heads;
  std::optional<double> given_scale;
  double softcap;
  Stage exported;
  int64_t left_window;  // How far from its own position a query sees. -1 is without bound.
  int64_t right_window;

  static Attention bind(Attributes& attributes, int version) {
    const auto window = [&](std::string_view name) {
      return version < 25 ? Size(-1) : require_at_least(-1, attributes.get<int64_t>(name, -1), name);
    };
    attributes.ignore("softmax_precision");  // The softmax always has at least float32.
    const auto mode = attributes.get<int64_t>("qk_matmul_output_mode", 0);
    if (mode < 0 || mode > 3) throw ModelError("qk_matmul_output_mode is {}, but must be from 0 to 3", mode);
    return {attributes.flag("is_causal"),
            attributes.get<int64_t>("q_num_heads", 0),
            attributes.get<int64_t>("kv_num_heads", 0),
            attributes.find<double>("scale"),
            attributes.get<double>("softcap", 0),
            static_cast<Stage>(mode),
            window("left_window_size"),
            window("right_window_size")};
  }
  Types types(const Types& inputs) const {
    return {type_of(inputs, kQuery), type_of(inputs, kKey), type_of(inputs, kValue), type_of(inputs, kQuery)};
  }
  double scale(const Sizes& size) const {
    return given_scale.value_or(1 / std::sqrt(static_cast<double>(std::max<int64_t>(size.width, 1))));
  }

  // Where [batch, heads, tokens, width] lies in Q, K, V or the result.
  Layout by_head(const Shape& shape, bool of_queries) const {
    if (shape.size() == 4) return Layout::dense(shape);
    const int64_t heads = of_queries ? query_heads : key_heads;
    if (shape.size() != 3) throw ModelError("Q, K and V must have rank 3 or 4, but one is {}", describe(shape));
    if (heads < 1 || shape[2] % heads != 0)
      throw ModelError("{} is {}, but must divide the last size of {}", of_queries ? "q_num_heads" : "kv_num_heads",
                       heads, describe(shape));
    return Layout::dense({shape[0], shape[1], heads, shape[2] / heads}).permuted({0, 2, 1, 3});
  }

  Sizes sizes(const Inputs& inputs) const {
    const Shape q = by_head(inputs.shape(kQuery), true).shape;
    const Shape k = by_head(inputs.shape(kKey), false).shape;
    const Shape v = by_head(inputs.shape(kValue), false).shape;
    if (k != Shape{q[0], v[1], v[2], q[3]} || v[0] != q[0] || k[1] == 0 || q[1] % k[1] != 0)
      throw ModelError("as [batch,heads,tokens,width], Q is {}, K is {} and V is {}, which do not fit together",
                       describe(q), describe(k), describe(v));
    if (inputs.has(kPastKey) != inputs.has(kPastValue)) throw ModelError("past_key and past_value must come together");
    const Size past = inputs.has(kPastKey) && inputs[kPastKey].rank() == 4 ? inputs.shape(kPastKey)[2] : Size(0);
    if (inputs.has(kPastKey) && (inputs.shape(kPastKey) != Shape{k[0], k[1], past, k[3]} ||
                                 inputs.shape(kPastValue) != Shape{v[0], v[1], past, v[3]}))
      throw ModelError("past_key is {} and past_value is {}, which do not continue into {} and {}",
                       describe(inputs.shape(kPastKey)), describe(inputs.shape(kPastValue)), describe(k), describe(v));
    return {q[0], q[1], k[1], q[2], past, checked_add(past, k[2]), q[3], v[3]};
  }

  // The keys that the mask speaks of; the rest are masked out. A last size of 1 broadcasts.
  static Size mask_length(const Shape& mask, Size keys) {
    return mask.empty() || mask.back() == 1 ? keys : std::min(mask.back(), keys);
  }

  Shapes shapes(const Inputs& inputs) const {
    const Sizes size = sizes(inputs);
    if (inputs.has(kMask) && !broadcasts_to(inputs.shape(kMask), {size.batch, size.heads, size.queries,
                                                                  mask_length(inputs.shape(kMask), size.keys)}))
      throw ModelError("attn_mask is {}, which does not broadcast to {}", describe(inputs.shape(kMask)),
                       describe(size.scores()));
    if (inputs.has(kKeyCounts) && inputs.shape(kKeyCounts) != Shape{size.batch})
      throw ModelError("nonpad_kv_seqlen is {}, but the batch size is {}", describe(inputs.shape(kKeyCounts)),
                       size.batch);
    return {inputs[kQuery].rank() == 3 ? Shape{size.batch, size.queries, checked_multiply(size.heads, size.value_width)}
                                       : Shape{size.batch, size.heads, size.queries, size.value_width},
            {size.batch, size.key_heads, size.keys, size.width},
            {size.batch, size.key_heads, size.keys, size.value_width},
            size.scores()};
  }

  // The keys or values by head, after the past ones.
  Tensor with_past(const Inputs& inputs, size_t i, size_t past_input, const Sizes& size) const {
    const Layout fresh = by_head(inputs.shape(i), false);
    Tensor all(inputs[i].type(), {size.batch, size.key_heads, size.keys, fresh.shape[3]});
    const Layout whole = Layout::dense(all.shape());
    if (inputs.has(past_input))
      copy_strided(inputs[past_input], Layout::dense(inputs.shape(past_input)), all, whole.sliced(2, 0, size.past));
    copy_strided(inputs[i], fresh, all, whole.sliced(2, size.past, size.keys - size.past));
    return all;
  }

  // With nonpad_kv_seqlen the queries are the last of each sequence's own tokens. Otherwise they follow the past.
  static bool aligns_to_counts(const Inputs& inputs) { return inputs.has(kKeyCounts) && !inputs.has(kPastKey); }

  // `row` counts through [batch, heads, queries].
  void apply_masks(const Inputs& inputs, const Sizes& size, int64_t row, std::span<double> scores) const {
    int64_t visible = size.keys;
    if (inputs.has(kKeyCounts)) visible = inputs[kKeyCounts].at<int64_t>(row / size.queries / size.heads);
    const int64_t first_query = aligns_to_counts(inputs) ? checked_add(visible, -size.queries) : size.past;
    const int64_t position = first_query + row % size.queries;
    visible = std::min<int64_t>(visible, size.keys);
    for (int64_t key = 0; key < visible; ++key)
      if ((causal && key > position) || (left_window >= 0 && position - key > left_window) ||
          (right_window >= 0 && key - position > right_window))
        scores[key] = kMasked;
    if (inputs.has(kMask)) {
      const Tensor& mask = inputs[kMask];
      const int64_t length = mask_length(mask.shape(), size.keys);
      const Layout layout = Layout::dense(mask.shape()).broadcast({size.batch, size.heads, size.queries, length});
      const int64_t start = length == 0 ? 0 : layout.offset_of(row * length);
      visible = std::min(visible, length);
      for (int64_t key = 0; key < visible; ++key) {
        const auto value = mask.at<double>(start + key * layout.strides[3]);
        scores[key] += mask.type() != DType::boolean ? value : value != 0 ? 0 : kMasked;
      }
    }
    std::ranges::fill(scores.subspan(std::clamp<int64_t>(visible, 0, size.keys)), kMasked);
  }

  // From one row of Q K^T to the weights of the values.
  void weigh(const Inputs& inputs, Outputs& outputs, const Sizes& size, int64_t row, std::span<double> scores) const {
    const auto reached = [&](Stage stage) {
      if (stage == exported && outputs.has(kScoresOutput))
        outputs[kScoresOutput].write<double>(row * size.keys, scores);
    };
    const double factor = scale(size);
    for (double& score : scores) score *= factor;
    reached(Stage::product);
    if (softcap > 0)
      for (double& score : scores) score = softcap * std::tanh(score / softcap);
    reached(Stage::capped);
    apply_masks(inputs, size, row, scores);
    reached(Stage::masked);
    softmax_in_place(scores);
    reached(Stage::softmax);
  }

  void reference(const Inputs& inputs, Outputs& outputs) const {
    const Sizes size = sizes(inputs);
    const Tensor keys = with_past(inputs, kKey, kPastKey, size);
    const Tensor values = with_past(inputs, kValue, kPastValue, size);
    if (outputs.has(1)) outputs[1] = keys;
    if (outputs.has(2)) outputs[2] = values;
    if (element_count(size.scores()) == 0 || (size.value_width == 0 && !outputs.has(kScoresOutput))) return;
    const BlockAccess read_queries = matrix_reader(inputs[kQuery], by_head(inputs.shape(kQuery), true));
    const BlockAccess read_keys = matrix_reader(keys, Layout::dense(keys.shape()).permuted({0, 1, 3, 2}));
    const Layout result_rows = by_head(shapes(inputs)[0], true).sliced(3, 0, 1);
    const int64_t blocks = ceil_div(size.queries, kQueriesPerTask);
    parallel_for(size.batch * size.heads * blocks, 1, [&](int64_t task, int64_t) {
      const int64_t head = task / blocks;
      const int64_t key_head = head / (size.heads / size.key_heads);
      const int64_t first = task % blocks * kQueriesPerTask;
      const int64_t count = std::min<int64_t>(kQueriesPerTask, size.queries - first);
      const int64_t first_row = head * size.queries + first;
      Doubles q(count * size.width);
      Doubles k(size.width * size.keys);
      Doubles v(size.keys * size.value_width);
      read_queries({head, first, count, 0, size.width}, q);
      read_keys({key_head, 0, size.width, 0, size.keys}, k);
      values.read<double>(key_head * std::ssize(v), v);

      Doubles scores(count * size.keys);
      multiply_add(count, size.keys, size.width, q.data(), k.data(), scores.data());
      for (int64_t i = 0; i < count; ++i)
        weigh(inputs, outputs, size, first_row + i, std::span(scores).subspan(i * size.keys, size.keys));
      Doubles y(count * size.value_width);
      multiply_add(count, size.value_width, size.keys, scores.data(), v.data(), y.data());
      for (int64_t i = 0; i < count && outputs.has(0); ++i)
        outputs[0].write<double>(result_rows.offset_of(first_row + i),
                                 std::span(y).subspan(i * size.value_width, size.value_width));
    });
  }

  // `mask` with the keys where `visible` is false masked out too.
  static ValueId restrict_mask(Decomposer& graph, ValueId mask, ValueId visible) {
    if (mask == kNoValue) return visible;
    if (graph.type(mask) == DType::boolean) return graph.add("And", {mask, visible});
    return graph.add("Where", {visible, mask, graph.scalar(graph.type(mask), kMasked)});
  }
  static ValueId key_numbers(Decomposer& graph, const Sizes& size) { return graph.range(0, size.keys); }

  // Whether the causal mask is one diagonal for the whole batch, which the kernel applies itself.
  bool has_fixed_diagonal(const Inputs& inputs) const { return causal && !aligns_to_counts(inputs); }

  // `mask` with the windows, and with the causal mask if that depends on the data.
  ValueId with_windows(Decomposer& graph, const Sizes& size, ValueId mask) const {
    const bool by_counts = aligns_to_counts(graph.inputs());
    const int64_t right = causal ? (by_counts ? 0 : -1) : right_window;
    if (left_window < 0 && right < 0) return mask;
    const ValueId first_query = by_counts
                                    ? graph.add("Sub", {graph.reshape(graph.input(kKeyCounts), {size.batch, 1, 1, 1}),
                                                        graph.ints({size.queries})})
                                    : graph.ints({size.past});
    const ValueId positions = graph.add("Add", {first_query, counting(graph, {size.queries, 1})});
    const ValueId ahead = graph.add("Sub", {key_numbers(graph, size), positions});
    if (left_window >= 0)
      mask = restrict_mask(graph, mask, graph.add("GreaterOrEqual", {ahead, graph.ints({-left_window})}));
    return right >= 0 ? restrict_mask(graph, mask, graph.add("LessOrEqual", {ahead, graph.ints({right})})) : mask;
  }

  // attn_mask and the padding, as one mask that is boolean or has the type of Q.
  static ValueId combined_mask(Decomposer& graph, const Sizes& size) {
    ValueId mask = graph.input(kMask);
    if (mask != kNoValue) {
      const bool boolean = graph.type(mask) == DType::boolean;
      if (!boolean) mask = graph.cast(mask, graph.type(graph.input(kQuery)));
      if (const Size missing = size.keys - mask_length(graph.shape(mask), size.keys); missing > 0)
        mask = graph.add("Pad", {mask, graph.ints({0, missing}), graph.scalar(graph.type(mask), boolean ? 0 : kMasked),
                                 graph.ints({-1})});
    }
    if (!graph.inputs().has(kKeyCounts)) return mask;
    const ValueId counts = graph.reshape(graph.input(kKeyCounts), {size.batch, 1, 1, 1});
    return restrict_mask(graph, mask, graph.add("Less", {key_numbers(graph, size), counts}));
  }

  // The scores at the exported stage. The fused kernel never writes them out, so they are computed beside it.
  ValueId decompose_scores(Decomposer& graph, const Sizes& size, ValueId q, ValueId k, ValueId mask) const {
    const DType type = is_half(graph.type(q)) ? DType::f32 : graph.type(q);
    const auto with = [&](std::string_view op, ValueId x, double y) {
      return graph.add(op, {x, graph.scalar(type, y)});
    };
    q = graph.reshape(graph.cast(q, type),
                      {size.batch, size.key_heads, size.heads / size.key_heads * size.queries, size.width});
    const ValueId product = graph.add("MatMul", {q, graph.transpose(graph.cast(k, type), {0, 1, 3, 2})});
    ValueId scores = with("Mul", graph.reshape(product, size.scores()), scale(size));
    if (exported == Stage::product) return scores;
    if (softcap > 0) scores = with("Mul", graph.add("Tanh", {with("Div", scores, softcap)}), softcap);
    if (exported == Stage::capped) return scores;
    if (has_fixed_diagonal(graph.inputs())) {
      const ValueId last_keys = graph.add("Add", {graph.range(0, size.queries), graph.ints({size.past})});
      mask = restrict_mask(
          graph, mask,
          graph.add("LessOrEqual", {key_numbers(graph, size), graph.reshape(last_keys, {size.queries, 1})}));
    }
    if (mask != kNoValue)
      scores = graph.type(mask) == DType::boolean ? restrict_mask(graph, scores, mask)
                                                  : graph.add("Add", {scores, graph.cast(mask, type)});
    if (exported == Stage::masked) return scores;
    const ValueId none_left = with("Equal", graph.add("ReduceMax", {scores, graph.ints({-1})}), kMasked);
    return graph.add("Where", {none_left, graph.scalar(type, 0), graph.add("Softmax", {scores})});
  }

  ValueIds decompose(Decomposer& graph) const {
    const Sizes size = sizes(graph.inputs());
    const auto split_heads = [&](size_t i) {
      const Shape shape = by_head(graph.inputs().shape(i), i == kQuery).shape;
      if (graph.inputs()[i].rank() == 4) return graph.input(i);
      return graph.transpose(graph.reshape(graph.input(i), permute(shape, {0, 2, 1, 3})), {0, 2, 1, 3});
    };
    const auto after_past = [&](size_t i, size_t past) {
      return graph.inputs().has(past) ? graph.add("Concat", {graph.input(past), split_heads(i)}, {{"axis", 2}})
                                      : split_heads(i);
    };
    const ValueId q = split_heads(kQuery);
    const ValueId k = after_past(kKey, kPastKey);
    const ValueId v = after_past(kValue, kPastValue);
    const ValueId mask = with_windows(graph, size, combined_mask(graph, size));
    const bool diagonal = has_fixed_diagonal(graph.inputs());
    const DType type = graph.type(q);
    ValueIds operands{q, k, graph.cast(v, type)};
    if (mask != kNoValue) operands.push_back(mask);
    if (graph.inputs().has(kKeyCounts)) operands.push_back(graph.input(kKeyCounts));
    // Keys past nonpad_kv_seqlen, or past the mask's end, may be slots of a KV cache that nothing has written.
    const bool cuts_keys_off =
        graph.inputs().has(kKeyCounts) ||
        (graph.inputs().has(kMask) && mask_length(graph.inputs().shape(kMask), size.keys) < size.keys);
    ScaledAttention attention{
        .scale = scale(size), .softcap = softcap, .zero_masked_rows = mask != kNoValue, .mask_replaces = cuts_keys_off};
    if (diagonal) attention.make_causal(size.past, size.queries, size.keys);
    ValueId y = graph.add(make_op(attention), operands);
    if (graph.inputs()[kQuery].rank() == 3)
      y = graph.reshape(graph.transpose(y, {0, 2, 1, 3}), shapes(graph.inputs())[0]);
    return {y, k, v,
            graph.wants_output(kScoresOutput) ? graph.cast(decompose_scores(graph, size, q, k, mask), type) : kNoValue};
  }
};

}  // namespace

ORTX_OP(Attention, "Attention", {23, 24, 25});

}  // namespace ortx
