#include "cuda_ops/runtime/disk_cache.h"

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <vector>

#include "engine/files/atomic_write.h"
#include "engine/support/error.h"

namespace ortx::cuda {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kExtension = ".entry";

// An entry starts with this, so that damage and a file under the wrong name are both noticed.
std::string checksum(Digest key, std::string_view content) { return key.add(content).hex(); }

}  // namespace

fs::path DiskCache::default_folder() {
  for (const auto& [variable, below] :
       {std::pair{"ORTX_CACHE_DIR", ""}, {"XDG_CACHE_HOME", "ortx"}, {"HOME", ".cache/ortx"}})
    if (const char* value = std::getenv(variable); value && *value != '\0') return fs::path(value) / below;
  return {};
}

std::optional<std::string> DiskCache::read(const Digest& key) const {
  if (folder_.empty()) return std::nullopt;
  const fs::path path = folder_ / key.hex().append(kExtension);
  std::error_code error;
  const uintmax_t size = fs::file_size(path, error);
  std::string stored = key.hex();
  if (error || size < stored.size() || size > capacity_) return std::nullopt;
  std::string content(size - stored.size(), '\0');
  std::ifstream file(path, std::ios::binary);
  file.read(stored.data(), std::ssize(stored)).read(content.data(), std::ssize(content));
  if (!file || stored != checksum(key, content)) return std::nullopt;
  return content;
}

bool DiskCache::write(const Digest& key, std::string_view content) const {
  if (folder_.empty()) return false;
  try {
    replace_file(folder_ / key.hex().append(kExtension), {checksum(key, content), content});
    return true;
  } catch (const Error&) {
    return false;
  }
}

void DiskCache::trim() const {
  struct Entry {
    fs::file_time_type written;
    uintmax_t size;
    fs::path path;
  };
  std::vector<Entry> entries;
  std::error_code error;
  for (fs::directory_iterator file(folder_, error); !error && file != fs::directory_iterator(); file.increment(error)) {
    std::error_code vanished;
    Entry entry{file->last_write_time(vanished), file->file_size(vanished), file->path()};
    if (!vanished && entry.path.extension() == kExtension) entries.push_back(std::move(entry));
  }
  std::ranges::sort(entries, std::greater{}, &Entry::written);
  uintmax_t total = 0;
  for (const Entry& entry : entries) {
    total += entry.size;
    if (total > capacity_) fs::remove(entry.path, error);
  }
}

}  // namespace ortx::cuda
