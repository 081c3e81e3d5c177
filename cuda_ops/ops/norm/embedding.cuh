#pragma once

#include "cuda_ops/ops/indexing/gather.cuh"
#include "cuda_ops/ops/norm/norm_fast.cuh"

namespace ortx::device {

// A token's row of a table. After a fault it is row 0, so that the kernel stays within its arrays.
template <class Tile, class T>
Tile embedding_row(const Strided<T, 2>& table, i64 id, const Fault& fault) {
  const i64 row = larger<i64>(checked_index(id, table.shape[0], fault), 0);
  Tile values;
  values.load(&table(row, 0), static_cast<int>(table.shape[1]), 0);
  return values;
}

// A group of threads has a token, and keeps its sum in registers. Ids and the mask are [batch, sequence], and only
// their low 32 bits count. The tables and the outputs are dense.
template <class Tile, class WordId, class SegmentId, class PositionId, class Mask, class T, class Segment, class Y,
          class Length, class Sum>
void embed_and_normalize(Strided<WordId, 2> word_ids, Strided<SegmentId, 2> segment_ids,
                         Strided<PositionId, 2> position_ids, Strided<Mask, 2> mask, Strided<T, 2> words,
                         Strided<T, 2> positions, Strided<Segment, 2> segments, const T* gamma, const T* beta, Y* y,
                         Length* lengths, Sum* sums, typename Tile::Real epsilon, Fault fault) {
  using Real = typename Tile::Real;
  const int width = static_cast<int>(words.shape[1]);
  const bool in_range = Tile::row() < word_ids.shape.product();
  const Dims<2> at = unravel(in_range ? Tile::row() : 0, word_ids.shape);

  i64 position = at[1];
  if constexpr (present<PositionId>) position = static_cast<int>(position_ids[at]);
  Tile values = embedding_row<Tile>(words, static_cast<int>(word_ids[at]), fault);
  const auto add = [&](Tile row) {
#pragma unroll
    for (int i = 0; i < Tile::kSize; ++i) values[i] += row[i];
  };
  add(embedding_row<Tile>(positions, position, fault));
  if constexpr (present<Segment>) add(embedding_row<Tile>(segments, static_cast<int>(segment_ids[at]), fault));
  if constexpr (present<Sum>)
    if (in_range) values.store(sums + Tile::row() * width, width);

  // The threads of a sequence's first token also count its mask.
  if constexpr (present<Length>) {
    int kept = 0;
    if constexpr (present<Mask>)
      for (i64 token = Tile::lane(); at[1] == 0 && token < mask.shape[1]; token += Tile::kLanes)
        kept += static_cast<int>(mask(at[0], token)) == 1;
    kept = group_sum<Tile::kLanes>(kept);
    if (in_range && at[1] == 0 && Tile::lane() == 0) lengths[at[0]] = kept;
  }

  Tile scales;
  Tile biases;
  scales.load(gamma, width, 0);
  biases.load(beta, width, 0);
  normalize_row<true>(values, width, epsilon);
#pragma unroll
  for (int i = 0; i < Tile::kSize; ++i) values[i] = values[i] * scales[i] + biases[i];
  if (in_range) values.store(y + Tile::row() * width, width);
}

}  // namespace ortx::device
