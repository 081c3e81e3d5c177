// Compiled kernels and tuning results. A cache that is corrupt, full or read-only costs time, never a wrong result.
#pragma once

#include <filesystem>
#include <optional>

#include "cuda_ops/runtime/digest.h"

namespace ortx::cuda {

class DiskCache {
 public:
  static constexpr uintmax_t kDefaultCapacity = uintmax_t{512} << 20;

  explicit DiskCache(std::filesystem::path folder = default_folder(), uintmax_t capacity = kDefaultCapacity)
      : folder_(std::move(folder)), capacity_(capacity) {}

  // $ORTX_CACHE_DIR, or ortx under $XDG_CACHE_HOME or ~/.cache. Empty, which caches nothing, if none is set.
  static std::filesystem::path default_folder();

  std::optional<std::string> read(const Digest& key) const;
  bool write(const Digest& key, std::string_view content) const;
  // Deletes the entries that were written longest ago, until the rest fit.
  void trim() const;

 private:
  std::filesystem::path folder_;
  uintmax_t capacity_;
};

}  // namespace ortx::cuda
