#include "cuda_ops/runtime/kernel_file.h"

#include <doctest/doctest.h>

#include <cstring>

namespace ortx::test {
namespace {

TEST_CASE("A kernel file is read back as written, and only by its own release and format") {
  const cuda::KernelSet set{
      90, 132, 14, "a model", {{cuda::Digest{1, 2}, std::string("co\0de", 5)}}, {{"gemm", "64x64"}}};
  const std::string bytes = cuda::encode_kernel_file({&set, 1});
  const cuda::KernelSet read = cuda::decode_kernel_file(bytes).at(0);
  CHECK((read.arch == 90 && read.multiprocessors == 132 && read.clusters_at_once == 14));
  CHECK((read.made_for == set.made_for && read.code == set.code && read.choices == set.choices));

  const size_t body = bytes.find('\n') + 1 + sizeof(cuda::Digest);
  const auto changed_at = [&](size_t position) {
    std::string other = bytes;
    ++other[position];
    const cuda::Digest checksum = cuda::Digest{}.add(std::string_view(other).substr(body));
    std::memcpy(&other[body - sizeof checksum], &checksum, sizeof checksum);
    return other;
  };
  CHECK_THROWS_WITH(cuda::decode_kernel_file(changed_at(body)), doctest::Contains("it has format 2"));
  CHECK_THROWS_WITH(cuda::decode_kernel_file(changed_at(body + 16)), doctest::Contains("it is from release"));
  CHECK_THROWS_WITH(cuda::decode_kernel_file(changed_at(body + 15)), doctest::Contains("ends too soon"));
}

}  // namespace
}  // namespace ortx::test
