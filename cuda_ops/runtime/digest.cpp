#include "cuda_ops/runtime/digest.h"

#define XXH_INLINE_ALL
#include <fmt/format.h>
#include <xxhash.h>

#include <array>

namespace ortx::cuda {

Digest& Digest::add(std::span<const std::byte> bytes) {
  const XXH128_hash_t part = XXH3_128bits(bytes.data(), bytes.size());
  const std::array<uint64_t, 4> both{low, high, part.low64, part.high64};
  const XXH128_hash_t whole = XXH3_128bits(both.data(), sizeof both);
  low = whole.low64;
  high = whole.high64;
  return *this;
}

std::string Digest::hex() const { return fmt::format("{:016x}{:016x}", high, low); }

}  // namespace ortx::cuda
