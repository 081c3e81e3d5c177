// Stand-ins for what CUDA builds in, so that portable kernels compile as host C++. One thread runs every index.
#define __global__
#define __grid_constant__
#define __launch_bounds__(...)
#define __forceinline__ inline

namespace ortx::device {

struct Triple {
  unsigned x, y, z;
};
constexpr Triple threadIdx{0, 0, 0}, blockIdx{0, 0, 0}, blockDim{1, 1, 1}, gridDim{1, 1, 1};

#define UNARY(name)                                             \
  inline float name(float x) { return __builtin_##name##f(x); } \
  inline float name##f(float x) { return name(x); }             \
  inline double name(double x) { return __builtin_##name(x); }
#define BINARY(name)                                                        \
  inline float name(float x, float y) { return __builtin_##name##f(x, y); } \
  inline float name##f(float x, float y) { return name(x, y); }             \
  inline double name(double x, double y) { return __builtin_##name(x, y); }
UNARY(acos) UNARY(acosh) UNARY(asin) UNARY(asinh) UNARY(atan) UNARY(atanh) UNARY(cbrt) UNARY(ceil) UNARY(cos)
UNARY(cosh) UNARY(erf) UNARY(erfc) UNARY(exp) UNARY(exp2) UNARY(expm1) UNARY(fabs) UNARY(floor) UNARY(log)
UNARY(log10) UNARY(log1p) UNARY(log2) UNARY(nearbyint) UNARY(rint) UNARY(round) UNARY(sin) UNARY(sinh) UNARY(sqrt)
UNARY(tan) UNARY(tanh) UNARY(trunc)
BINARY(atan2) BINARY(copysign) BINARY(fmax) BINARY(fmin) BINARY(fmod) BINARY(hypot) BINARY(nextafter) BINARY(pow)
#undef UNARY
#undef BINARY

#define BOTH(Real)                                                                   \
  inline Real rsqrt(Real x) { return 1 / sqrt(x); }                                  \
  inline Real fma(Real a, Real b, Real c) { return __builtin_fmal(a, b, c); }        \
  inline Real ldexp(Real x, int n) { return __builtin_ldexp(x, n); }                 \
  inline int ilogb(Real x) { return __builtin_ilogb(x); }                            \
  inline Real sinpi(Real x) { return __builtin_sinl(x * 3.14159265358979323846264L); } \
  inline Real cospi(Real x) { return __builtin_cosl(x * 3.14159265358979323846264L); } \
  inline void sincospi(Real x, Real* s, Real* c) { *s = sinpi(x), *c = cospi(x); }   \
  inline bool isnan(Real x) { return __builtin_isnan(x); }                           \
  inline bool isinf(Real x) { return __builtin_isinf(x); }                           \
  inline bool isfinite(Real x) { return __builtin_isfinite(x); }                     \
  inline bool signbit(Real x) { return __builtin_signbit(x); }
BOTH(float) BOTH(double)
#undef BOTH

inline float rsqrtf(float x) { return rsqrt(x); }
inline float fmaf(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
inline float __expf(float x) { return exp(x); }
inline float __fdividef(float a, float b) { return a / b; }
inline float __fmul_rn(float a, float b) { return a * b; }
inline float __fadd_rn(float a, float b) { return a + b; }
inline float __fsub_rn(float a, float b) { return a - b; }
inline float __fdiv_rn(float a, float b) { return a / b; }
inline double __dmul_rn(double a, double b) { return a * b; }
inline double __dadd_rn(double a, double b) { return a + b; }
inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }
inline long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
inline unsigned __umulhi(unsigned a, unsigned b) { return static_cast<unsigned long>(a) * b >> 32; }
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }

#define ATOMIC(name, update)       \
  template <class T>               \
  T name(T* address, T value) {    \
    const T old = *address;        \
    *address = update;             \
    return old;                    \
  }
ATOMIC(atomicAdd, old + value) ATOMIC(atomicOr, old | value) ATOMIC(atomicExch, value)
ATOMIC(atomicMax, old < value ? value : old) ATOMIC(atomicMin, value < old ? value : old)
#undef ATOMIC

}  // namespace ortx::device
