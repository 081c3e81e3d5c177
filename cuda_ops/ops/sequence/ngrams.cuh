#pragma once

#include "cuda_ops/ops/helpers/bisect.cuh"

namespace ortx::device {

// A row of the trie's table, which is sorted by node and token.
struct TrieEdge {
  i64 node;
  i64 token;
  i64 next;
  i64 column;  // Negative if the n-gram that ends here is not counted.
};

template <class T>
void count_ngrams(i64 row, const T* x, i64 length, const i64* table, i64 edge_count, i64 most_skipped,
                  Strided<i64, 2> counts) {
  const auto* edges = reinterpret_cast<const TrieEdge*>(table);
  x += row * length;
  for (i64 start = 0; start < length; ++start)
    for (i64 step = 1; step - 1 <= most_skipped && step <= length - start; ++step)
      for (i64 at = start, node = 0; at < length; at += step) {
        const i64 token = x[at];
        const i64 found = first_where(
            edge_count, [&](i64 k) { return edges[k].node == node ? edges[k].token >= token : edges[k].node > node; });
        if (found == edge_count || edges[found].node != node || edges[found].token != token) break;
        node = edges[found].next;
        if (edges[found].column >= 0 && (step == 1 || at != start)) ++counts(row, edges[found].column);
      }
}

inline void weigh_ngrams(i64 i, const i64* counts, const float* weights, i64 columns, bool counts_once, float* y) {
  y[i] = counts[i] == 0 ? 0 : weights[i % columns] * (counts_once ? 1 : counts[i]);
}

}  // namespace ortx::device
