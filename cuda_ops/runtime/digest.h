#pragma once

#include <cstdint>
#include <span>
#include <string>

namespace ortx::cuda {

// A 128-bit hash, wide enough to stand for what was hashed.
struct Digest {
  uint64_t low = 0;
  uint64_t high = 0;

  Digest& add(std::span<const std::byte> bytes);
  Digest& add(std::string_view text) { return add(std::as_bytes(std::span(text))); }
  Digest& add(int64_t number) { return add(std::as_bytes(std::span(&number, 1))); }
  Digest& add(const Digest& other) { return add(std::as_bytes(std::span(&other, 1))); }
  std::string hex() const;
  auto operator<=>(const Digest&) const = default;
};

}  // namespace ortx::cuda
