// ScaledAttention for one query of each head. A cluster of `Splits` blocks takes one KV head: see split_keys.cuh.
#pragma once

#include "cuda_ops/attention/general.cuh"
#include "cuda_ops/attention/split_keys.cuh"

namespace ortx::device {

template <bool Capped, class T, class Mask, int MaskRank>
struct MaskedKeys {
  const Strided<T, 4>& q;
  const Strided<T, 4>& k;
  const Strided<T, 4>& v;
  const Strided<Mask, MaskRank>& mask;
  const OneQueryTask& task;
  int batch;
  int kv_head;
  int first_head;
  int end;

  const T* query(int head) const { return &q(batch, first_head + head, 0, 0); }
  const T* row(int key, bool is_value) const {
    return key < end ? &(is_value ? v : k)(batch, kv_head, key, 0) : nullptr;
  }
  Mask entry(int head, int key) const {
    if constexpr (present<Mask>) return mask(batch, first_head + head, 0, key);
    return {};
  }
  float score(float product, Mask entry) const {
    float score = product * task.scale;
    if constexpr (Capped) score = task.softcap * tanhf(score / task.softcap);
    if constexpr (present<Mask>) score = with_mask(score, entry, task.masked_score, task.mask_replaces != 0);
    return score;
  }
};

template <int Group, int Width, int Splits, bool Capped, class T, class Mask, int MaskRank, class Count, class Y>
void one_query_attention(const Strided<T, 4>& q, const Strided<T, 4>& k, const Strided<T, 4>& v,
                         const Strided<Mask, MaskRank>& mask, const Count* key_counts, const OneQueryTask& task, Y* y) {
  using Shared = SplitKeysShared<Group, Width>;
  static_assert(sizeof(Shared) <= decode_shared_bytes(Group, Width), "the host asks for too little shared memory");
  const int cache = blockIdx.x / Splits;
  const int batch = cache / task.kv_heads;
  const int kv_head = cache % task.kv_heads;
  int end = task.keys;
  if constexpr (present<Count>) end = clamp<i64>(key_counts[batch], 0, end);
  const SplitKeys<T, Group, Width, Splits> keys{0, end};
  if (keys.is_idle()) return;

  const MaskedKeys<Capped, T, Mask, MaskRank> source{q, k, v, mask, task, batch, kv_head, kv_head * Group, end};
  keys.attend(*shared_memory<Shared>(), source, [&](int head, int column, const PartialAttention& sum) {
    float value = sum.value * (sum.total == 0 && task.zero_masked_rows ? 0 : 1 / sum.total);
    if (sum.total != sum.total && task.zero_nan_rows) value = 0;
    y[(i64{cache} * Group + head) * Width + column] = convert<Y>(value);
  });
}

}  // namespace ortx::device
