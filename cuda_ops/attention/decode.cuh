// Attention for one new token of each sequence: the rotary embedding, the append to the KV cache, and attention split
// over the keys (split_keys.cuh), in one kernel. The cache's length is data, so one launch serves every step.
//
// A cluster of `Splits` blocks takes one KV head. Every block first rotates the queries and the new key into shared
// memory, and a __syncthreads() follows.
#pragma once

#include "cuda_ops/attention/split_keys.cuh"

namespace ortx::device {

// One element of the new token, with all that rotating it takes. Nothing is computed until `rotated`, so loads overlap.
template <class T>
struct FreshElement {
  T own;
  T partner;
  T cosine;
  T sine;
  int pair = -1;  // If it is not rotated.
  bool is_first;

  void load(const DecodeTask<T>& task, const T* head, int i, bool rotates) {
    const int pairs = task.rotary_pairs;
    own = head[i];
    if (!rotates || i >= 2 * pairs) return;
    is_first = task.interleaved ? i % 2 == 0 : i < pairs;
    pair = task.interleaved ? i / 2 : is_first ? i : i - pairs;
    partner = head[task.interleaved ? i ^ 1 : is_first ? i + pairs : i - pairs];
  }
  void load_angle(const DecodeTask<T>& task, i64 position) {
    if (pair < 0 || position < 0 || position >= task.table_rows) return;
    cosine = task.cosines[position * task.rotary_pairs + pair];
    sine = task.sines[position * task.rotary_pairs + pair];
  }
  T rotated() const {
    if (pair < 0) return own;
    return convert<T>(widen(cosine) * widen(own) + (is_first ? -widen(sine) : widen(sine)) * widen(partner));
  }
};

template <class T, int Group, int Width, bool Capped>
struct CachedKeys {
  const DecodeTask<T>& task;
  const T (*fresh)[Width];  // The queries, the key and the value.
  const T* past[2];
  int fresh_key;
  int past_end;

  const T* query(int head) const { return fresh[head]; }
  const T* row(int key, bool is_value) const {
    if (key == fresh_key) return fresh[Group + is_value];
    return key < past_end ? past[is_value] + i64{key} * Width : nullptr;
  }
  None entry(int /*head*/, int /*key*/) const { return {}; }
  float score(float product, None /*entry*/) const {
    return Capped ? task.softcap * tanhf(product * task.scale / task.softcap) : product * task.scale;
  }
};

// Brings what a step at that position reads into the L2 cache.
template <int Width, class T>
void prefetch_for_step(const DecodeTask<T>& task, const T* const (&past)[2], int guess) {
  constexpr int kLine = 64 / sizeof(T);
  constexpr int kMostElements = 4 * kDecodeThreads * kLine;
  const i64 first = i64{larger(guess + 1 - task.window, 0)} * Width;
  for (i64 at = first + threadIdx.x * kLine; at < smaller(i64{guess} * Width, first + kMostElements);
       at += kDecodeThreads * kLine)
    prefetch_line(past[0] + at), prefetch_line(past[1] + at);
  if (const int pair = threadIdx.x * kLine; pair < task.rotary_pairs && guess < task.table_rows) {
    prefetch_line(task.cosines + i64{guess} * task.rotary_pairs + pair);
    prefetch_line(task.sines + i64{guess} * task.rotary_pairs + pair);
  }
}

template <int Group, int Width, int Splits, bool Capped, class T>
void decode_attention(const DecodeTask<T>& task, Fault bad_position) {
  struct Shared {
    alignas(16) T fresh[Group + 2][Width];
    SplitKeysShared<Group, Width> keys;
  };
  static_assert(sizeof(Shared) <= decode_shared_bytes(Group, Width), "the host asks for too little shared memory");
  Shared& shared = *shared_memory<Shared>();

  const int thread = threadIdx.x;
  const int split = blockIdx.x % Splits;
  const i64 cache = blockIdx.x / Splits;
  const int sequence = static_cast<int>(cache) / task.kv_heads;
  const int kv_head = static_cast<int>(cache) % task.kv_heads;
  const T* const past[2] = {task.past_k + cache * task.held * Width, task.past_v + cache * task.held * Width};
  T* const present[2] = {task.present_k + cache * task.capacity * Width,
                         task.present_v + cache * task.capacity * Width};
  start_next_kernel();
  // Before the PDL wait the position may be stale, or anything. It is only a guess at what to load.
  const volatile int* const last_position = task.last_positions + sequence;
  const int guess = clamp<int>(*last_position, 0, task.held);
  if (split == 0) prefetch_for_step<Width>(task, past, guess);
  wait_for_producers();

  constexpr int kElements = (Group + 2) * Width;
  constexpr int kRounds = ceil_div(kElements, kDecodeThreads);
  const auto head_of = [&](int row) {
    return row < Group    ? task.q + sequence * task.q_stride + (kv_head * Group + row) * Width
           : row == Group ? task.k + sequence * task.k_stride + kv_head * Width
                          : task.v + sequence * task.v_stride + kv_head * Width;
  };
  const int given = *last_position;
  FreshElement<T> elements[kRounds];
#pragma unroll
  for (int round = 0; round < kRounds; ++round) {
    const int i = smaller(round * kDecodeThreads + thread, kElements - 1);
    elements[round].load(task, head_of(i / Width), i % Width, i / Width <= Group);
    elements[round].load_angle(task, guess);
  }
  const int position = larger(given, 0);
  const i64 angle = task.rotary_positions ? task.rotary_positions[sequence] : position;
  if (position >= task.capacity || (task.rotary_pairs > 0 && (angle < 0 || angle >= task.table_rows)))
    return bad_position.raise();
  const SplitKeys<T, Group, Width, Splits> keys{larger(position + 1 - task.window, 0),
                                                smaller(position + 1, task.total)};

  // A cache that is not extended in place is copied, with zeros after the new token.
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    if (past[i] == present[i]) continue;
#pragma unroll 2
    for (i64 at = 8 * (split * kDecodeThreads + thread); at < i64{task.capacity} * Width;
         at += 8 * Splits * kDecodeThreads)
      if (const i64 key = at / Width; key != position || !task.appends)
        store_vector(present[i] + at,
                     key < smaller(position + 1, task.held) ? load_vector<8>(past[i] + at) : Vector<T, 8>{});
  }
  if (keys.is_idle()) return;

#pragma unroll
  for (int round = 0; round < kRounds; ++round) {
    const int i = round * kDecodeThreads + thread;
    const int row = i / Width;
    if (i >= kElements) continue;
    if (angle != guess) elements[round].load_angle(task, angle);
    const T element = elements[round].rotated();
    shared.fresh[row][i % Width] = element;
    if (row >= Group && split == 0 && task.appends)
      (row == Group ? present[0] : present[1])[i64{position} * Width + i % Width] = element;
  }
  __syncthreads();

  const CachedKeys<T, Group, Width, Capped> source{task,
                                                   shared.fresh,
                                                   {past[0], past[1]},
                                                   task.appends && position < keys.end ? position : -1,
                                                   smaller(keys.end, task.held)};
  keys.attend(shared.keys, source, [&](int head, int column, PartialAttention sum) {
    if (task.has_sink) {
      const PartialAttention sink{task.sinks ? widen(task.sinks[kv_head * Group + head]) : 0, 1, 0};
      sum = merge_parts<2>([&](int i) { return i == 0 ? sum : sink; });
    }
    task.y[(cache * Group + head) * Width + column] = convert<T>(sum.total == 0 ? 0 : sum.value / sum.total);
  });
}

}  // namespace ortx::device
