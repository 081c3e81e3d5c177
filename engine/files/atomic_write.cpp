#include "engine/files/atomic_write.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cstdio>
#include <random>

#include "engine/files/descriptor.h"
#include "engine/support/error.h"

namespace ortx {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void throw_unwritable(const fs::path& path, int code) {
  const std::string text = fmt::format("cannot write {}: {}", path.string(), std::generic_category().message(code));
  if (code == ENOSPC || code == EDQUOT || code == EFBIG) throw MachineError("{}", text);
  throw ModelError("{}", text);
}

bool write_all(int descriptor, FileParts parts) {
  for (std::string_view part : parts)
    while (!part.empty()) {
      const ssize_t count = ::write(descriptor, part.data(), part.size());
      if (count < 0 && errno != EINTR) return false;
      part.remove_prefix(std::max<ssize_t>(count, 0));
    }
  return true;
}

// The last link may name a file that does not exist yet.
fs::path follow_links(const fs::path& path) {
  constexpr int kMostLinks = 40;  // As in Linux.
  fs::path target = path;
  std::error_code error;
  for (int links = 0; fs::is_symlink(target, error); ++links) {
    if (links == kMostLinks) throw_unwritable(path, ELOOP);
    target = target.parent_path() / fs::read_symlink(target);
  }
  return target;
}

// Where /dev/stdout leads to a file, replacing that would lose all else that is printed.
std::FILE* standard_stream_to(const struct stat& file) {
  for (std::FILE* stream : {stdout, stderr})
    if (struct stat open{}; ::fstat(::fileno(stream), &open) == 0)
      if (open.st_dev == file.st_dev && open.st_ino == file.st_ino) return stream;
  return nullptr;
}

}  // namespace

void replace_file(const fs::path& path, FileParts parts) {
  std::error_code error;
  if (path.has_parent_path()) fs::create_directories(path.parent_path(), error);
  if (error) throw_unwritable(path, error.value());

  // Short, so that it fits wherever the final name does, and random, since containers share process numbers.
  std::random_device random;
  const auto draft = path.parent_path() / fmt::format(".ortx-{:08x}{:08x}.tmp", random(), random());
  const Descriptor file(::open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (file.get() < 0) throw_unwritable(path, errno);
  if (struct stat old{}; ::lstat(path.c_str(), &old) == 0 && S_ISREG(old.st_mode))
    ::fchmod(file.get(), old.st_mode & ACCESSPERMS);

  if (write_all(file.get(), parts) && std::rename(draft.c_str(), path.c_str()) == 0) return;
  const int code = errno;
  ::unlink(draft.c_str());
  throw_unwritable(path, code);
}

void write_file(const fs::path& path, FileParts parts) {
  const fs::path target = follow_links(path);
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) return replace_file(target, parts);

  if (std::FILE* stream = standard_stream_to(status)) {
    if (std::fflush(stream) != 0 || !write_all(::fileno(stream), parts)) throw_unwritable(path, errno);
    return;
  }
  // A file that /dev/fd/N leads to may no longer have a name.
  if (S_ISREG(status.st_mode) && status.st_nlink > 0) return replace_file(target, parts);

  const Descriptor file(::open(path.c_str(), O_WRONLY | O_TRUNC | O_NOCTTY | O_CLOEXEC));
  if (file.get() < 0 || !write_all(file.get(), parts)) throw_unwritable(path, errno);
}

}  // namespace ortx
