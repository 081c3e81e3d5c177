// Attention and RotaryEmbedding as simpler operators. A size that the file does not declare is read as the model runs.
#include <cmath>

#include "registry/coverage/opsets/writer.h"

namespace ortx::opsets {
namespace {

constexpr double kMasked = -std::numeric_limits<double>::infinity();
constexpr int64_t kToTheEnd = std::numeric_limits<int64_t>::max();

FileValue join(Writer& writer, std::vector<FileValue> parts, int64_t axis) {
  return writer.apply("Concat", std::move(parts), {{"axis", axis}});
}

FileValue swap_heads_and_tokens(Writer& writer, const FileValue& x) {
  return writer.apply("Transpose", {x}, {{"perm", Ints{0, 2, 1, 3}}});
}

class AttentionWriter {
 public:
  AttentionWriter(Writer& writer, FileNode& node) : writer_(writer), node_(node), query_(node.inputs[kQuery]) {}

  void write() {
    if (node_.inputs.size() > kKeyCounts + 1) throw UnsupportedError("it has inputs that ortx cannot spell out");
    const FileValue q = by_head(query_, "q_num_heads");
    const FileValue k = after_past(by_head(node_.inputs[kKey], "kv_num_heads"), kPastKey);
    const FileValue v = after_past(by_head(node_.inputs[kValue], "kv_num_heads"), kPastValue);

    // The queries are scaled first, so that the product cannot overflow float16.
    const FileValue keys = writer_.apply("Transpose", {for_each_query_head(q, k)}, {{"perm", Ints{0, 1, 3, 2}}});
    const FileValue product = writer_.apply("MatMul", {writer_.apply("Mul", {q, scale(q)}), keys});
    const FileValue capped = soft_cap(product);
    const std::optional<FileValue> bias = mask_bias(q, k);
    const FileValue masked = bias ? writer_.apply("Add", {capped, *bias}) : capped;
    FileValue weights = writer_.apply("Softmax", {masked}, {{"axis", int64_t{-1}}});
    if (has(kMask) || has(kKeyCounts)) weights = without_empty_rows(weights, *bias);

    FileValue y = writer_.apply("MatMul", {weights, writer_.cast(for_each_query_head(q, v), element_type(query_))});
    if (known_rank(query_) == 3) y = writer_.apply("Reshape", {swap_heads_and_tokens(writer_, y), ints({0, 0, -1})});
    const std::array stages{product, capped, masked, weights};
    const auto stage = std::clamp<int64_t>(attribute_or<int64_t>(node_, "qk_matmul_output_mode", 0), 0, 3);
    writer_.replace(node_, {y, k, v, stages[stage]});
  }

 private:
  enum Input : uint8_t { kQuery, kKey, kValue, kMask, kPastKey, kPastValue, kKeyCounts };

  bool has(Input input) const { return input_of(node_, input).is_given(); }
  FileValue number(double value) const { return number_like(query_, value); }

  // [batch, heads, tokens, width], with the sizes that are known.
  FileValue by_head(const FileValue& x, std::string_view count) {
    if (known_rank(x) == 4) return x;
    const auto heads = attribute_or<int64_t>(node_, count, 0);
    if (heads < 1) throw ModelError("{} must be given for inputs of rank 3", count);
    const std::optional<int64_t> hidden = known_size(x, 2);
    FileValue result = swap_heads_and_tokens(writer_, writer_.apply("Reshape", {x, ints({0, 0, heads, -1})}));
    result.shape = std::vector<Dimension>(4);
    (*result.shape)[1].size = heads;
    if (hidden) (*result.shape)[3].size = *hidden / heads;
    return result;
  }

  FileValue after_past(const FileValue& fresh, Input past) {
    if (!has(past)) return fresh;
    FileValue all = join(writer_, {node_.inputs[past], fresh}, 2);
    all.shape = std::vector<Dimension>{{}, {known_size(fresh, 1)}, {}, {known_size(fresh, 3)}};
    return all;
  }

  // Neighbouring query heads share one head of keys or values.
  FileValue for_each_query_head(const FileValue& q, const FileValue& x) {
    if (known_size(q, 1) && known_size(q, 1) == known_size(x, 1)) return x;
    const FileValue heads = writer_.size(q, 1);
    const FileValue group = writer_.apply("Div", {heads, writer_.size(x, 1)});
    const FileValue repeats = join(writer_, {ints({1, 1}), group, ints({1, 1})}, 0);
    const FileValue copies = writer_.apply("Expand", {writer_.apply("Unsqueeze", {x, ints({2})}), repeats});
    return writer_.apply("Reshape", {copies, join(writer_, {ints({0}), heads, ints({-1}), writer_.size(x, 3)}, 0)});
  }

  FileValue scale(const FileValue& q) {
    if (const auto given = find_attribute<double>(node_, "scale")) return number(*given);
    if (const auto width = known_size(q, 3)) return number(1 / std::sqrt(static_cast<double>(*width)));
    const FileValue root = writer_.apply("Sqrt", {writer_.cast(writer_.size(q, 3), DType::f32)});
    return writer_.cast(writer_.apply("Reciprocal", {root}), element_type(query_));
  }

  FileValue soft_cap(const FileValue& scores) {
    const auto cap = attribute_or<double>(node_, "softcap", 0);
    if (cap <= 0) return scores;
    return writer_.apply("Mul", {writer_.apply("Tanh", {writer_.apply("Div", {scores, number(cap)})}), number(cap)});
  }

  FileValue where(const FileValue& condition, const FileValue& then, const FileValue& otherwise) {
    FileValue result = writer_.apply("Where", {condition, then, otherwise});
    result.type = query_.type;
    return result;
  }

  FileValue positions(const FileValue& x) {
    const auto scalar = [](int64_t value) { return constant(Tensor::of<int64_t>(DType::i64, {}, {value})); };
    return writer_.apply("Range", {scalar(0), writer_.apply("Squeeze", {writer_.size(x, 2), ints({0})}), scalar(1)});
  }

  // From version 24 on, the keys beyond the end of a mask are masked out. A length of 1 broadcasts.
  FileValue given_mask(const FileValue& k) {
    constexpr int kShortMasks = 24;
    const FileValue& mask = node_.inputs[kMask];
    FileValue bias = element_type(mask) == DType::boolean ? where(mask, number(0), number(kMasked))
                                                          : writer_.cast(mask, element_type(query_));
    if (node_.opset < kShortMasks || (known_size(mask, -1) && known_size(mask, -1) == known_size(k, 2))) return bias;
    const FileValue length = writer_.size(mask, -1);
    const FileValue missing = writer_.apply("Sub", {writer_.size(k, 2), length});
    const FileValue is_list = writer_.cast(writer_.apply("Greater", {length, ints({1})}), DType::i32);
    const FileValue after = writer_.apply("Mul", {missing, writer_.cast(is_list, DType::i64)});
    const FileValue pads = join(writer_, {ints(Ints(std::max<int64_t>(2 * known_rank(mask) - 1, 0))), after}, 0);
    return writer_.apply("Pad", {bias, pads, number(kMasked)});
  }

  // What the masks add to the scores.
  std::optional<FileValue> mask_bias(const FileValue& q, const FileValue& k) {
    const bool causal = attribute_or<int64_t>(node_, "is_causal", 0) != 0;
    if (causal && has(kKeyCounts)) throw UnsupportedError("ortx cannot spell out is_causal with nonpad_kv_seqlen");
    std::optional<FileValue> bias;
    const auto add = [&](const FileValue& part) { bias = bias ? writer_.apply("Add", {*bias, part}) : part; };
    if (has(kMask)) add(given_mask(k));
    if (causal) {
      FileValue last_seen = writer_.apply("Unsqueeze", {positions(q), ints({1})});
      if (has(kPastKey)) last_seen = writer_.apply("Add", {last_seen, writer_.size(node_.inputs[kPastKey], 2)});
      add(where(writer_.apply("Greater", {positions(k), last_seen}), number(kMasked), number(0)));
    }
    if (has(kKeyCounts)) {
      const FileValue counts = writer_.apply("Unsqueeze", {node_.inputs[kKeyCounts], ints({1, 2, 3})});
      add(where(writer_.apply("Less", {positions(k), counts}), number(0), number(kMasked)));
    }
    return bias;
  }

  // A query with no key left gives zeros, where Softmax gives NaN.
  FileValue without_empty_rows(const FileValue& weights, const FileValue& bias) {
    const FileValue is_seen = where(writer_.apply("Greater", {bias, number(kMasked)}), number(1), number(0));
    const FileValue keys_left = writer_.apply("ReduceSum", {is_seen, ints({-1})});
    return where(writer_.apply("Greater", {keys_left, number(0)}), weights, number(0));
  }

  Writer& writer_;
  FileNode& node_;
  FileValue query_;
};

}  // namespace

void open_attention(Writer& writer, FileNode& node) { AttentionWriter(writer, node).write(); }

void open_rotary_embedding(Writer& writer, FileNode& node) {
  const FileValue input = node.inputs[0];
  const bool is_flat = known_rank(input) == 3;  // [batch, tokens, hidden], not [batch, heads, tokens, width].
  const bool interleaved = attribute_or<int64_t>(node, "interleaved", 0) != 0;
  const auto rotated = attribute_or<int64_t>(node, "rotary_embedding_dim", 0);
  const auto slice = [&](const FileValue& x, int64_t start, int64_t end, int64_t step) {
    return writer.apply("Slice", {x, ints({start}), ints({end}), ints({3}), ints({step})});
  };
  const auto for_each_head = [&](FileValue table) {
    if (input_of(node, 3).is_given()) table = writer.apply("Gather", {table, node.inputs[3]});
    return writer.apply("Unsqueeze", {table, ints({is_flat ? 2 : 1})});
  };
  const FileValue cosines = for_each_head(node.inputs[1]);
  const FileValue sines = for_each_head(node.inputs[2]);

  const auto heads = attribute_or<int64_t>(node, "num_heads", 0);
  const FileValue x = is_flat ? writer.apply("Reshape", {input, ints({0, 0, heads, -1})}) : input;
  const FileValue turning = rotated > 0 ? slice(x, 0, rotated, 1) : x;
  const std::vector<FileValue> parts =
      interleaved ? std::vector{slice(turning, 0, kToTheEnd, 2), slice(turning, 1, kToTheEnd, 2)}
                  : writer.apply("Split", {turning}, {{"axis", int64_t{3}}}, 2);

  const auto times = [&](const FileValue& a, const FileValue& b) { return writer.apply("Mul", {a, b}); };
  const FileValue real = writer.apply("Sub", {times(parts[0], cosines), times(parts[1], sines)});
  const FileValue imaginary = writer.apply("Add", {times(parts[0], sines), times(parts[1], cosines)});

  const auto as_column = [&](const FileValue& part) { return writer.apply("Unsqueeze", {part, ints({4})}); };
  FileValue y =
      interleaved
          ? writer.apply("Reshape", {join(writer, {as_column(real), as_column(imaginary)}, 4), ints({0, 0, 0, -1})})
          : join(writer, {real, imaginary}, 3);
  if (rotated > 0) y = join(writer, {y, slice(x, rotated, kToTheEnd, 1)}, 3);
  writer.replace(node, {is_flat ? writer.apply("Reshape", {y, ints({0, 0, -1})}) : y});
}

}  // namespace ortx::opsets
