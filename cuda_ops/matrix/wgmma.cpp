#include "cuda_ops/matrix/wgmma.h"

#include "cuda_ops/array.h"
#include "engine/support/error.h"

namespace ortx::cuda {
namespace {

std::string_view ptx_name(DType type) {
  switch (type) {
    case DType::f32: return "tf32";
    case DType::i8: return "s8";
    case DType::f8e4m3fn: return "e4m3";
    case DType::f8e5m2: return "e5m2";
    default: return device_name(type);
  }
}

}  // namespace

std::string define_wgmma(std::string_view name, DType type, int n, WgmmaLeft left) {
  return define_wgmma(name, type, type, n, left);
}

std::string define_wgmma(std::string_view name, DType a, DType b, int n, WgmmaLeft left) {
  const bool integers = is_integer(a);
  const int count = n / 2;
  std::vector<std::string> sums;
  std::vector<std::string> constraints;
  for (int i = 0; i < count; ++i) {
    sums.push_back(fmt::format("%{}", i));
    constraints.push_back(fmt::format("\"+{}\"(d[{}])", integers ? 'r' : 'f', i));
  }
  const bool in_registers = left != WgmmaLeft::shared_memory;
  const std::string a_operand = in_registers
                                    ? fmt::format("{{%{}, %{}, %{}, %{}}}", count + 1, count + 2, count + 3, count + 4)
                                    : fmt::format("%{}", count + 1);
  const std::string_view signs = integers ? "" : ", 1, 1";
  const std::string_view transposes = left == WgmmaLeft::registers ? ", 1"
                                      : in_registers               ? ", 0"
                                      : is_half(a)                 ? ", 0, 0"
                                                                   : "";
  const std::string types = fmt::format("{}.{}.{}", integers ? "s32" : "f32", ptx_name(a), ptx_name(b));
  return fmt::format(R"(struct {0} {{
  using Sum = {11};
  static __forceinline__ void run(Sum (&d)[{1}], {2} a, u64 b) {{
    asm volatile("wgmma.mma_async.sync.aligned.m64n{3}k{4}.{5} {{{6}}}, {7}, %{1}, 1{12}{8};" : {9} : "l"(b), {10});
  }}
}};
)",
                     name, count, in_registers ? "Vector<u32, 4>" : "u64", n, 256 / bits_of(a), types,
                     fmt::join(sums, ","), a_operand, transposes, fmt::join(constraints, ","),
                     in_registers ? R"("r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]))" : R"("l"(a))",
                     integers ? "int" : "float", signs);
}

std::string define_first_wgmma(std::string_view name, DType type, int n) {
  const int count = n / 2;
  std::vector<std::string> constraints;
  for (int i = 0; i < count; ++i) constraints.push_back(fmt::format("\"=f\"(d[{}])", i));
  return fmt::format(R"(struct {0} {{
  static __forceinline__ void run(float (&d)[{1}], u64 a, u64 b) {{
    asm volatile("wgmma.mma_async.sync.aligned.m64n{2}k16.f32.{3}.{3} {{%{4}}}, %{1}, %{5}, 0, 1, 1, 0, 0;" : {6} : "l"(a), "l"(b));
  }}
}};
)",
                     name, count, n, device_name(type), fmt::join(iota(count), ",%"), count + 1,
                     fmt::join(constraints, ","));
}

}  // namespace ortx::cuda
