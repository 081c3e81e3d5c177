#include "cuda_ops/matrix/wgmma.h"

#include "cuda_ops/array.h"
#include "engine/support/error.h"

namespace ortx::cuda {

std::string define_wgmma(std::string_view name, DType type, int n, WgmmaLeft left) {
  const int count = n / 2;
  std::vector<std::string> sums;
  std::vector<std::string> constraints;
  for (int i = 0; i < count; ++i) {
    sums.push_back(fmt::format("%{}", i));
    constraints.push_back(fmt::format("\"+f\"(d[{}])", i));
  }
  const bool half = is_half(type);
  const bool in_registers = left != WgmmaLeft::shared_memory;
  const std::string a = in_registers ? fmt::format("{{%{}, %{}, %{}, %{}}}", count + 1, count + 2, count + 3, count + 4)
                                     : fmt::format("%{}", count + 1);
  const std::string_view transposes = left == WgmmaLeft::registers ? ", 1"
                                      : in_registers               ? ", 0"
                                      : half                       ? ", 0, 0"
                                                                   : "";
  return fmt::format(R"(struct {0} {{
  static __forceinline__ void run(float (&d)[{1}], {2} a, u64 b) {{
    asm volatile("wgmma.mma_async.sync.aligned.m64n{3}k{4}.f32.{5}.{5} {{{6}}}, {7}, %{1}, 1, 1, 1{8};" : {9} : "l"(b), {10});
  }}
}};
)",
                     name, count, in_registers ? "Vector<u32, 4>" : "u64", n, half ? 16 : 8,
                     half ? device_name(type) : "tf32", fmt::join(sums, ","), a, transposes,
                     fmt::join(constraints, ","),
                     in_registers ? R"("r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]))" : R"("l"(a))");
}

}  // namespace ortx::cuda
