#include "registry/ops/onnx/ngrams.h"

#include <algorithm>

#include "registry/ops/helpers/operands.h"

namespace ortx {
namespace {

enum class Weighting : uint8_t { tf, idf, tfidf };

Ints bind_pool(TfIdfVectorizer& op, Attributes& attributes) {
  Ints tokens = attributes.get<Ints>("pool_int64s", {});
  const auto words = attributes.get<Strings>("pool_strings", {});
  if (tokens.empty() == words.empty())
    throw ModelError("exactly one of pool_int64s and pool_strings must have entries");
  op.takes_strings = !words.empty();
  for (const std::string& word : words)
    tokens.push_back(op.vocabulary.try_emplace(word, std::ssize(op.vocabulary)).first->second);
  return tokens;
}

void insert(TfIdfVectorizer& op, std::span<const int64_t> ngram, int64_t column) {
  int64_t node = 0;
  for (const int64_t token : ngram) node = op.edges.try_emplace({node, token}, std::ssize(op.edges) + 1).first->second;
  op.columns.resize(op.edges.size() + 1, TfIdfVectorizer::kNoColumn);
  op.columns[node] = column;
}

Ints tokens_of(const TfIdfVectorizer& op, const Tensor& row) {
  if (!op.takes_strings) return row.to<int64_t>();
  Ints tokens;
  for (const std::string& word : row.strings()) {
    const auto found = op.vocabulary.find(word);
    tokens.push_back(found == op.vocabulary.end() ? -1 : found->second);
  }
  return tokens;
}

Doubles count_ngrams(const TfIdfVectorizer& op, const Ints& tokens) {
  Doubles counts(op.weights.size());
  const int64_t length = std::ssize(tokens);
  for (int64_t skipped = 0; skipped <= std::min(op.most_skipped, length); ++skipped)
    for (int64_t start = 0; start < length; ++start)
      for (int64_t i = start, node = 0; i < length; i += skipped + 1) {
        const auto edge = op.edges.find({node, tokens[i]});
        if (edge == op.edges.end()) break;
        node = edge->second;
        // A single token is the same n-gram whatever is skipped after it.
        if (op.columns[node] != TfIdfVectorizer::kNoColumn && (i > start || skipped == 0)) ++counts[op.columns[node]];
      }
  return counts;
}

}  // namespace

TfIdfVectorizer TfIdfVectorizer::bind(Attributes& attributes, int) {
  const auto number = [&](int64_t lowest, std::string_view name) {
    return require_at_least(lowest, attributes.require<int64_t>(name), name);
  };
  TfIdfVectorizer op{.columns = {kNoColumn}, .most_skipped = number(0, "max_skip_count")};
  const int64_t shortest = number(1, "min_gram_length");
  const int64_t longest = number(shortest, "max_gram_length");
  const auto weighting = attributes.choice<Weighting>("mode", {"TF", "IDF", "TFIDF"});
  op.counts_once = weighting == Weighting::idf;
  const Ints pool = bind_pool(op, attributes);

  const auto columns = attributes.require<Ints>("ngram_indexes");
  const auto weights = attributes.get<Doubles>("weights", Doubles(columns.size(), 1));
  if (columns.empty() || weights.size() != columns.size())
    throw ModelError("there are {} weights and {} ngram_indexes, but must be as many, and some", weights.size(),
                     columns.size());
  require_at_least(0, std::ranges::min(columns), "the lowest of ngram_indexes");
  op.weights = Tensor(DType::f32, {checked_add(std::ranges::max(columns), 1)});
  for (size_t i = 0; i < columns.size(); ++i) op.weights.set(columns[i], weighting == Weighting::tf ? 1 : weights[i]);

  auto bounds = attributes.require<Ints>("ngram_counts");
  bounds.push_back(std::ssize(pool));
  if (bounds[0] < 0 || !std::ranges::is_sorted(bounds))
    throw ModelError("ngram_counts must ascend from 0 to at most the pool's size, {}", pool.size());
  size_t next = 0;
  for (int64_t n = 1; n < std::ssize(bounds); ++n) {
    divide_evenly(bounds[n] - bounds[n - 1], n, "the size of a part of the pool");
    for (int64_t first = bounds[n - 1]; first < bounds[n]; first += n, ++next) {
      if (next == columns.size()) throw ModelError("the pool has more n-grams than the {} ngram_indexes", next);
      if (n >= shortest && n <= longest) insert(op, std::span(pool).subspan(first, n), columns[next]);
    }
  }
  return op;
}

Types TfIdfVectorizer::types(const Types& inputs) const {
  if ((type_of(inputs, 0).element == DType::string) != takes_strings)
    throw ModelError("the input is {}, but the pool holds {}", inputs[0], takes_strings ? "strings" : "integers");
  return {DType::f32};
}

Shapes TfIdfVectorizer::shapes(const Inputs& inputs) const {
  Shape shape = inputs.shape(0);
  if (shape.size() != 1 && shape.size() != 2)
    throw ModelError("X has shape {}, but must have rank 1 or 2", describe(shape));
  shape.back() = weights.size();
  return {shape};
}

void TfIdfVectorizer::reference(const Inputs& inputs, Outputs& outputs) const {
  const Tensor rows = inputs[0].reshaped({outputs[0].size() / weights.size(), inputs.shape(0).back()});
  for (int64_t row = 0; row < rows.shape()[0]; ++row) {
    Doubles values = count_ngrams(*this, tokens_of(*this, rows.row(row)));
    for (int64_t i = 0; i < weights.size(); ++i)
      if (values[i] > 0) values[i] = weights.at<double>(i) * (counts_once ? 1 : values[i]);
    outputs[0].write<double>(row * weights.size(), values);
  }
}

ORTX_OP(TfIdfVectorizer, "TfIdfVectorizer", {9});

}  // namespace ortx
