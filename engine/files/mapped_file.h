#pragma once

#include <filesystem>
#include <memory>
#include <string_view>

namespace ortx {

// A whole file, read-only in memory. Pages are read when first touched. Copies and shares keep the mapping alive.
class MappedFile {
 public:
  // Throws ModelError, without the path, if the file cannot be read. A pipe is read to its end.
  explicit MappedFile(const std::filesystem::path& path);
  static MappedFile holding(std::string bytes);  // A file that is only in memory.

  std::string_view text() const { return {reinterpret_cast<const char*>(data_.get()), size_}; }
  size_t size() const { return size_; }
  std::shared_ptr<std::byte> share(size_t offset) const { return {data_, data_.get() + offset}; }

 private:
  MappedFile() = default;

  std::shared_ptr<std::byte> data_;
  size_t size_ = 0;
};

}  // namespace ortx
