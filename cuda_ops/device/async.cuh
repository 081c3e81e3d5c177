// Asynchronous copies and barriers, as small named functions. Shared memory is addressed by its 32-bit offset.
#pragma once

#include "cuda_ops/device/prelude.cuh"

namespace ortx::device {

inline u8* dynamic_shared() {
  extern __shared__ __align__(1024) u8 dynamic_shared_bytes[];
  return dynamic_shared_bytes;
}

inline u32 shared_address(const void* pointer) { return static_cast<u32>(__cvta_generic_to_shared(pointer)); }

inline u32 load_shared(u32 address) {
  u32 word;
  asm volatile("ld.shared.b32 %0, [%1];" : "=r"(word) : "r"(address) : "memory");
  return word;
}

inline void prefetch_line(const void* address) { asm volatile("prefetch.global.L2 [%0];" ::"l"(address)); }

// For the L2 cache. Weights that are read once should leave it first, and spare activations, KV caches and code.
inline u64 eviction_policy(bool goes_first) {
  u64 first;
  u64 normal;
  asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(first));
  asm("createpolicy.fractional.L2::evict_normal.b64 %0;" : "=l"(normal));
  return goes_first ? first : normal;
}

// Copies `bytes` of 16, and fills the rest with zeros.
inline void copy_async(u32 to, const void* from, int bytes) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(bytes) : "memory");
}
inline void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }
template <int StillRunning>
void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(StillRunning) : "memory");
}

// Like __syncthreads, for the block's first `Threads` threads.
template <int Threads>
void sync_first_threads() {
  asm volatile("bar.sync 1, %0;" ::"n"(Threads) : "memory");
}

#if __CUDA_ARCH__ >= 900

// An mbarrier. A phase ends when all its arrivals have come, and all the bytes that they announced.
struct Barrier {
  u32 address;

  Barrier operator[](int i) const { return {address + 8 * i}; }
  void init(int arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals));
  }
  void arrive() const { asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory"); }
  void arrive_in_block(int block) const {
    asm volatile(
        "{ .reg .b32 there; mapa.shared::cluster.u32 there, %0, %1; mbarrier.arrive.shared::cluster.b64 _, [there]; "
        "}" ::"r"(address),
        "r"(block)
        : "memory");
  }
  void arrive_expecting(int bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes) : "memory");
  }
  void wait(int parity) const {
    asm volatile(
        "{ .reg .pred done;\n"
        "WAIT: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
        "@!done bra WAIT; }" ::"r"(address),
        "r"(parity)
        : "memory");
  }
  // Whether `wait` would return at once.
  bool has_ended(int parity) const {
    u32 ended;
    asm volatile(
        "{ .reg .pred done; mbarrier.test_wait.parity.shared::cta.b64 done, [%1], %2; selp.u32 %0, 1, 0, done; }"
        : "=r"(ended)
        : "r"(address), "r"(parity)
        : "memory");
    return ended != 0;
  }
};

// True in one lane of a whole warp. TMA takes its operands from uniform registers, and only behind this test does the
// compiler know that one lane runs. Behind any other, it loops over the lanes for each instruction.
inline bool is_elected() {
  u32 elected;
  asm volatile("{ .reg .pred chosen; elect.sync _|chosen, 0xffffffff; selp.u32 %0, 1, 0, chosen; }" : "=r"(elected));
  return elected != 0;
}
// The number of this thread's warp, in a form that the compiler knows to be the same in all its lanes.
inline int warp_index() { return __shfl_sync(~0U, threadIdx.x / 32, 0); }

inline void publish_barriers() { asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory"); }
inline void arrive_at_cluster() { asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory"); }
inline void wait_for_cluster() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

// TMA copies whole, aligned pieces of 16 bytes out of shared memory. Their writers must have published them.
inline void publish_to_tma() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }
inline void store_bulk(void* to, u32 from, int bytes) {
  asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;\ncp.async.bulk.commit_group;" ::"l"(to),
               "r"(from), "r"(bytes)
               : "memory");
}
inline void wait_for_bulk_reads() { asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory"); }

// Writes into the shared memory of another block of the cluster, and counts the bytes on that block's barrier.
inline void send_pair(int block, u32 address, Barrier barrier, float first, float second) {
  asm volatile(
      "{ .reg .b32 to, counter;\n"
      "mapa.shared::cluster.u32 to, %1, %0;\n"
      "mapa.shared::cluster.u32 counter, %2, %0;\n"
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v2.f32 [to], {%3, %4}, [counter]; }" ::"r"(block),
      "r"(address), "r"(barrier.address), "f"(first), "f"(second)
      : "memory");
}

// The same, for 4 bytes. Like the others, it is illegal in a launch without clusters.
inline void send_one(int block, u32 address, Barrier barrier, float value) {
  asm volatile(
      "{ .reg .b32 to, counter;\n"
      "mapa.shared::cluster.u32 to, %1, %0;\n"
      "mapa.shared::cluster.u32 counter, %2, %0;\n"
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.f32 [to], %3, [counter]; }" ::"r"(block),
      "r"(address), "r"(barrier.address), "f"(value)
      : "memory");
}

// The same, for 16 bytes.
inline void send_four(int block, u32 address, Barrier barrier, const float (&values)[4]) {
  asm volatile(
      "{ .reg .b32 to, counter;\n"
      "mapa.shared::cluster.u32 to, %1, %0;\n"
      "mapa.shared::cluster.u32 counter, %2, %0;\n"
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [to], {%3, %4, %5, %6}, [counter]; }" ::"r"(
          block),
      "r"(address), "r"(barrier.address), "f"(values[0]), "f"(values[1]), "f"(values[2]), "f"(values[3])
      : "memory");
}

// A descriptor for TMA, the Tensor Memory Accelerator. Coordinates go from the innermost axis out, and what lies
// outside the tensor reads as zero.
struct alignas(64) TensorMap {
  u64 opaque[16];

  void prefetch_descriptor() const { asm volatile("prefetch.tensormap [%0];" ::"l"(this) : "memory"); }

  void load_box(u32 to, Barrier barrier, int x, int y, int z) const {
    asm volatile(
        "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%3, %4, %5}], [%2];" ::
            "r"(to),
        "l"(this), "r"(barrier.address), "r"(x), "r"(y), "r"(z)
        : "memory");
  }
  void load_box(u32 to, Barrier barrier, int x, int y, int z, int w) const {
    asm volatile(
        "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%3, %4, %5, %6}], "
        "[%2];" ::"r"(to),
        "l"(this), "r"(barrier.address), "r"(x), "r"(y), "r"(z), "r"(w)
        : "memory");
  }
  // With an eviction policy. A `Multicast` of 2 writes to the same place, and barrier, in both blocks of the cluster.
#define ORTX_LOAD_WEIGHTS(rank, coordinates)                                                       \
  if constexpr (Multicast == 1)                                                                    \
    asm volatile("cp.async.bulk.tensor." rank                                                      \
                 ".shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint "            \
                 "[%0], [%1, " coordinates "], [%2], %6;" ::"r"(to),                               \
                 "l"(this), "r"(barrier.address), "r"(x), "r"(y), "r"(z), "l"(policy)              \
                 : "memory");                                                                      \
  else                                                                                             \
    asm volatile("cp.async.bulk.tensor." rank                                                      \
                 ".shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"         \
                 ".L2::cache_hint [%0], [%1, " coordinates "], [%2], %7, %6;" ::"r"(to),           \
                 "l"(this), "r"(barrier.address), "r"(x), "r"(y), "r"(z), "l"(policy), "h"(u16{3}) \
                 : "memory")
  template <int Multicast>
  void load_weights(u32 to, Barrier barrier, int x, int y, int z, u64 policy) const {
    ORTX_LOAD_WEIGHTS("3d", "{%3, %4, %5}");
  }
  // The same for whole groups of rows, from group z on, of a map whose three middle axes give the order within a group.
  template <int Multicast>
  void load_groups(u32 to, Barrier barrier, int x, int z, u64 policy) const {
    const int y = 0;
    ORTX_LOAD_WEIGHTS("5d", "{%3, %4, %4, %4, %5}");
  }
#undef ORTX_LOAD_WEIGHTS

  void prefetch_box(int x, int y, int z) const {
    asm volatile("cp.async.bulk.prefetch.tensor.3d.L2.global [%0, {%1, %2, %3}];" ::"l"(this), "r"(x), "r"(y), "r"(z)
                 : "memory");
  }
  void prefetch_groups(int x, int z) const {
    asm volatile("cp.async.bulk.prefetch.tensor.5d.L2.global [%0, {%1, 0, 0, 0, %2}];" ::"l"(this), "r"(x), "r"(z)
                 : "memory");
  }

  // One tap of consecutive windows, the first of which has its corner at `at`. Here, axes go from the outermost in.
  template <int Rank>
  void load_im2col(u32 to, Barrier barrier, int channel, int image, const int (&at)[Rank],
                   const int (&offset)[Rank]) const {
    u16 tap[Rank];
#pragma unroll
    for (int axis = 0; axis < Rank; ++axis) tap[axis] = offset[axis];
#define ORTX_LOAD_IM2COL(rank, operands, ...)                                                           \
  asm volatile("cp.async.bulk.tensor." rank                                                             \
               ".shared::cluster.global.im2col.mbarrier::complete_tx::bytes [%0], " operands ::"r"(to), \
               "l"(this), "r"(barrier.address), "r"(channel), "r"(image), __VA_ARGS__                   \
               : "memory")
    if constexpr (Rank == 1) ORTX_LOAD_IM2COL("3d", "[%1, {%3, %5, %4}], [%2], {%6};", "r"(at[0]), "h"(tap[0]));
    if constexpr (Rank == 2)
      ORTX_LOAD_IM2COL("4d", "[%1, {%3, %6, %5, %4}], [%2], {%8, %7};", "r"(at[0]), "r"(at[1]), "h"(tap[0]),
                       "h"(tap[1]));
    if constexpr (Rank == 3)
      ORTX_LOAD_IM2COL("5d", "[%1, {%3, %7, %6, %5, %4}], [%2], {%10, %9, %8};", "r"(at[0]), "r"(at[1]), "r"(at[2]),
                       "h"(tap[0]), "h"(tap[1]), "h"(tap[2]));
#undef ORTX_LOAD_IM2COL
  }
};

#endif

}  // namespace ortx::device
