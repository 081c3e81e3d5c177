#pragma once

#include "cuda_ops/device/prelude.cuh"

namespace ortx::device {

// The columns of a head's state never mix, so one thread takes one column through all tokens. `state` is
// [batch, heads, key_width, value_width], `history` has it after each token, and the others are
// [batch, tokens, heads, width].
template <class T, class Decay, class Beta, class History, int DecayRank, int BetaRank>
void linear_attention(i64 i, Strided<T, 4> query, Strided<T, 4> key, Strided<T, 4> value,
                      Strided<Decay, DecayRank> decay, Strided<Beta, BetaRank> beta, float scale,
                      Strided<float, 4> state, Strided<T, 4> y, History* history) {
  const i64 column = i % state.shape[3];
  const i64 head = i / state.shape[3] % state.shape[1];
  const i64 batch = i / state.shape[3] / state.shape[1];
  const i64 key_head = head / (state.shape[1] / key.shape[2]);
  const i64 group = y.shape[2] / state.shape[1];
  const i64 rows = state.shape[2];
  for (i64 t = 0; t < query.shape[1]; ++t) {
    const auto dot_with_state = [&](const Strided<T, 4>& x, i64 x_head) {
      float sum = 0;
      for (i64 row = 0; row < rows; ++row) sum += widen(x(batch, t, x_head, row)) * state(batch, head, row, column);
      return sum;
    };
    if constexpr (present<Decay>)
      for (i64 row = 0; row < rows; ++row) state(batch, head, row, column) *= exp(widen(decay(batch, t, head, row)));
    float update = widen(value(batch, t, head, column));
    if constexpr (present<Beta>) update = widen(beta(batch, t, head)) * (update - dot_with_state(key, key_head));
    for (i64 row = 0; row < rows; ++row)
      state(batch, head, row, column) += widen(key(batch, t, key_head, row)) * update;
    for (i64 reader = head * group; reader < (head + 1) * group; ++reader)
      y(batch, t, reader, column) = convert<T>(scale * dot_with_state(query, reader / (y.shape[2] / query.shape[2])));
    if constexpr (present<History>) {
      History* after = history + ((batch * query.shape[1] + t) * state.shape[1] + head) * rows * state.shape[3];
      for (i64 row = 0; row < rows; ++row)
        after[row * state.shape[3] + column] = convert<History>(state(batch, head, row, column));
    }
  }
}

}  // namespace ortx::device
