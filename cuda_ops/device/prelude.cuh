// Included in every kernel. Functions need no __device__, and no NVIDIA or standard header is available; CUDA's math
// functions, overloaded for float and double, are built in.
#pragma once

#include "cuda_ops/device/indexing.cuh"
#include "cuda_ops/device/types.cuh"

namespace ortx::device {

template <class T>
T smaller(T a, T b) {
  return b < a ? b : a;
}
template <class T>
T larger(T a, T b) {
  return a < b ? b : a;
}
template <class T>
T clamp(T x, T low, T high) {
  return smaller(larger(x, low), high);
}
template <class T>
constexpr T ceil_div(T a, T b) {
  return (a + b - 1) / b;
}

inline int operator/(int n, const Divisor& d) { return static_cast<int>((__umulhi(n, d.multiplier) + n) >> d.shift); }
inline int operator%(int n, const Divisor& d) { return n - n / d * static_cast<int>(d.value); }

// N neighbours, moved in accesses of up to 16 bytes.
template <class T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Vector {
  T at[N];

  T& operator[](int i) { return at[i]; }
  const T& operator[](int i) const { return at[i]; }
};
template <int N, class T>
Vector<T, N> load_vector(const T* address) {
  return *reinterpret_cast<const Vector<T, N>*>(address);
}
template <class T, int N>
void store_vector(T* address, const Vector<T, N>& values) {
  *reinterpret_cast<Vector<T, N>*>(address) = values;
}

// Reports bad data, such as an index out of range, to the host. The kernel must still stay within its arrays.
struct Fault {
  volatile u64* flag;
  u64 code;

  void raise() const { *flag = code; }
};

// With programmatic dependent launch (PDL), from sm_90, a kernel starts while the one before it still runs. This waits
// until that one's writes are visible, and lets the next one start.
inline void wait_for_producers() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// The same, once the address of the first load is known. The compiler would otherwise work it out after the wait.
inline void wait_to_read([[maybe_unused]] const void* address) {
#if __CUDA_ARCH__ >= 900
  asm volatile("{ .reg .pred known; setp.ne.u64 known, %0, 0; @known griddepcontrol.wait; }" ::"l"(address) : "memory");
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Lets the next kernel start even before this one's PDL wait has ended, so that its weights come earlier still.
inline void start_next_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// A short kernel ends before the next one has set itself up, unless that one starts early.
inline void start_next_kernel_if_short() {
#if __CUDA_ARCH__ >= 900
  constexpr u32 kMostThreads = 1 << 16;
  if (static_cast<u64>(gridDim.x) * gridDim.y * gridDim.z * blockDim.x <= kMostThreads) start_next_kernel();
#endif
}

}  // namespace ortx::device
