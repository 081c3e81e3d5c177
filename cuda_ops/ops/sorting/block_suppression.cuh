// Non-maximum suppression with a block to each class. It takes the candidates a chunk at a time, best first, and stops
// at the limit. All overlaps that concern a chunk are worked out in parallel, and only a scan of bits is serial.
#pragma once

#include "cuda_ops/device/collective.cuh"
#include "cuda_ops/ops/sorting/suppression.cuh"

namespace ortx::device {

// A box in float32, which settles nearly every comparison. Only a close one needs the exact Box.
struct RoughBox {
  Vector<float, 4> corners;
  float area;  // NaN if the box is inside out.
  int index;

  RoughBox() = default;
  RoughBox(const float* boxes, i64 index, bool centred) : index(static_cast<int>(index)) {
    const Box box(boxes + 4 * index, centred);
    for (int axis = 0; axis < 2; ++axis)
      corners[axis] = static_cast<float>(box.low[axis]), corners[2 + axis] = static_cast<float>(box.high[axis]);
    area = box.high[0] >= box.low[0] && box.high[1] >= box.low[1] ? static_cast<float>(box.area()) : quiet_nan();
  }

  // Bounds the error that rounded corners make in any intersection with this box.
  float slack() const {
    const float reach = fmax(fmax(fabs(corners[0]), fabs(corners[1])), fmax(fabs(corners[2]), fabs(corners[3])));
    return 1e-6F * reach * (corners[2] - corners[0] + corners[3] - corners[1] + 1e-6F * reach) + 1e-30F;
  }
  float intersection(const RoughBox& other) const {
    return fmax(fmin(corners[2], other.corners[2]) - fmax(corners[0], other.corners[0]), 0.0F) *
           fmax(fmin(corners[3], other.corners[3]) - fmax(corners[1], other.corners[1]), 0.0F);
  }
};

// Thread (word, candidate) compares a candidate with 32 other boxes at a time. `kept` has room for each box of a class.
template <int Chunk, int Threads>
void suppress_in_block(const float* boxes, bool centred, Strided<i64, 3> orders, const i64* limit_at,
                       const float* threshold_at, bool* chosen, i64* kept) {
  constexpr int kWords = Chunk / kWarpSize;
  constexpr int kTeams = Threads / Chunk;
  __shared__ RoughBox others[Chunk];
  __shared__ u32 overlapped_by[kWords][Chunk];  // A bit for each earlier candidate of the chunk.
  __shared__ bool alive[Chunk];
  __shared__ i64 taken_so_far;

  const i64 count = orders.shape[2];
  const i64* order = orders.data + blockIdx.x * count;
  boxes += blockIdx.x / orders.shape[1] * count * 4;
  chosen += blockIdx.x * count;
  kept += blockIdx.x * count;
  const i64 limit = *limit_at;
  const float threshold = *threshold_at;
  // Intersection over union passes the threshold where intersection over the sum of the areas passes this.
  const float ratio = threshold >= 0 ? threshold / (1 + threshold) : quiet_nan();
  const int candidate = threadIdx.x % Chunk;
  const int team = threadIdx.x / Chunk;

  i64 taken = 0;
  i64 first = 0;
  for (; first < count && taken < limit; first += Chunk) {
    const bool passes = first + candidate < count && chosen[first + candidate];
    if (__syncthreads_or(passes) == 0) continue;
    const RoughBox own(boxes, order[smaller(first + candidate, count - 1)], centred);
    const float slack = own.slack();
    const auto overlaps_in = [&](int word, int end) -> u32 {
      if (!passes || end <= word * kWarpSize) return 0;
      const RoughBox* rivals = others + word * kWarpSize;
      u32 bits = 0;
      u32 unsure = 0;
#pragma unroll 8
      for (int i = 0; i < kWarpSize; ++i) {
        const float areas = own.area + rivals[i].area;
        const float excess = own.intersection(rivals[i]) - ratio * areas;
        bits |= (excess > 0 ? 1U : 0U) << i;
        unsure |= (fabs(excess) > slack + 1e-6F * areas ? 0U : 1U) << i;
      }
      const u32 wanted = ~0U >> larger(kWarpSize * (word + 1) - end, 0);
      bits &= wanted & ~unsure;
      for (unsure &= wanted; unsure != 0; unsure &= unsure - 1) {
        const int i = __ffs(unsure) - 1;
        const Box rival(boxes + 4L * rivals[i].index, centred);
        bits |= (rival.overlap(Box(boxes + 4L * own.index, centred)) > threshold ? 1U : 0U) << i;
      }
      return bits;
    };
    if (team == 0) alive[candidate] = passes;

    // Against the boxes that earlier chunks have kept.
    for (i64 start = 0; start < taken; start += Chunk) {
      const int end = static_cast<int>(smaller<i64>(taken - start, Chunk));
      if (threadIdx.x < end) others[threadIdx.x] = RoughBox(boxes, kept[start + threadIdx.x], centred);
      __syncthreads();
      for (int word = team; word < kWords; word += kTeams)
        if (overlaps_in(word, end) != 0) alive[candidate] = false;
      __syncthreads();
    }

    // Against each other.
    if (team == 0) others[candidate] = own;
    __syncthreads();
    for (int word = team; word < kWords; word += kTeams) overlapped_by[word][candidate] = overlaps_in(word, candidate);
    __syncthreads();

    // The first warp scans, 32 candidates at a time.
    if (threadIdx.x < kWarpSize) {
      u32 winners[kWords];
#pragma unroll
      for (int word = 0; word < kWords; ++word) {
        const int place = word * kWarpSize + threadIdx.x;
        bool wins = alive[place];
#pragma unroll
        for (int earlier = 0; earlier < word; ++earlier)
          wins &= (overlapped_by[earlier][place] & winners[earlier]) == 0;

        // Each round settles at least one more lane, and most often all.
        const u32 rivals = overlapped_by[word][place];
        u32 before;
        winners[word] = __ballot_sync(~0U, wins);
        do {
          before = winners[word];
          winners[word] = __ballot_sync(~0U, wins && (rivals & before) == 0);
        } while (winners[word] != before);

        const i64 rank = taken + __popc(winners[word] & ((1U << threadIdx.x) - 1));
        wins = (winners[word] >> threadIdx.x & 1) != 0 && rank < limit;
        if (wins) kept[rank] = order[first + place];
        if (first + place < count) chosen[first + place] = wins;
        taken += __popc(winners[word]);
      }
      if (threadIdx.x == 0) taken_so_far = taken;
    }
    __syncthreads();
    taken = taken_so_far;
  }
  for (first += threadIdx.x; first < count; first += Threads) chosen[first] = false;
}

}  // namespace ortx::device
