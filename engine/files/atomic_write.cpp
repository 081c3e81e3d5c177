#include "engine/files/atomic_write.h"

#include <fcntl.h>

#include <cstdio>
#include <random>

#include "engine/files/descriptor.h"
#include "engine/support/error.h"

namespace ortx {
namespace {

[[noreturn]] void throw_unwritable(const std::filesystem::path& path, int code) {
  const std::string text = fmt::format("cannot write {}: {}", path.string(), std::generic_category().message(code));
  if (code == ENOSPC || code == EDQUOT || code == EFBIG) throw MachineError("{}", text);
  throw ModelError("{}", text);
}

bool write_all(int descriptor, std::initializer_list<std::string_view> parts) {
  for (std::string_view part : parts)
    while (!part.empty()) {
      const ssize_t count = ::write(descriptor, part.data(), part.size());
      if (count < 0 && errno != EINTR) return false;
      part.remove_prefix(std::max<ssize_t>(count, 0));
    }
  return true;
}

}  // namespace

void write_file(const std::filesystem::path& path, std::initializer_list<std::string_view> parts) {
  std::error_code error;
  if (path.has_parent_path()) std::filesystem::create_directories(path.parent_path(), error);
  if (error) throw_unwritable(path, error.value());

  // Short, so that it fits wherever the final name does, and random, since containers share process numbers.
  std::random_device random;
  const auto draft = path.parent_path() / fmt::format(".ortx-{:08x}{:08x}.tmp", random(), random());
  const Descriptor file(::open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (file.get() < 0) throw_unwritable(path, errno);
  if (write_all(file.get(), parts) && std::rename(draft.c_str(), path.c_str()) == 0) return;
  const int code = errno;
  ::unlink(draft.c_str());
  throw_unwritable(path, code);
}

}  // namespace ortx
