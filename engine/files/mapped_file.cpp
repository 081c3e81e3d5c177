#include "engine/files/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "engine/files/descriptor.h"
#include "engine/support/error.h"

namespace ortx {
namespace {

// Smaller files are copied: a process may hold only some 65,000 mappings, and a model may have a file for each weight.
constexpr off_t kSmallestMapped = 1 << 16;

[[noreturn]] void throw_unreadable() { throw ModelError("cannot read the file: {}", last_system_error()); }

std::string read_to_end(int descriptor) {
  std::string text;
  for (ssize_t count = 1; count != 0;) {
    const size_t size = text.size();
    text.resize(size + kSmallestMapped);
    count = ::read(descriptor, text.data() + size, kSmallestMapped);
    if (count < 0 && errno != EINTR) throw_unreadable();
    text.resize(size + std::max<ssize_t>(count, 0));
  }
  text.shrink_to_fit();
  return text;
}

}  // namespace

MappedFile MappedFile::holding(std::string bytes) {
  const auto text = std::make_shared<std::string>(std::move(bytes));
  MappedFile file;
  file.data_ = {text, reinterpret_cast<std::byte*>(text->data())};
  file.size_ = text->size();
  return file;
}

MappedFile::MappedFile(const std::filesystem::path& path) {
  // Without O_NONBLOCK, opening a pipe that nobody writes to would never return.
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (file.get() < 0 || ::fstat(file.get(), &status) != 0 || ::fcntl(file.get(), F_SETFL, 0) != 0) throw_unreadable();
  if (S_ISDIR(status.st_mode)) throw ModelError("this is a folder, but a file was expected");
  if (!S_ISREG(status.st_mode) && !S_ISFIFO(status.st_mode)) throw ModelError("this is not a regular file");

  if (S_ISFIFO(status.st_mode) || status.st_size < kSmallestMapped) {
    *this = holding(read_to_end(file.get()));
    return;
  }
  size_ = status.st_size;
  void* memory = ::mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (memory == MAP_FAILED) throw MachineError("cannot map the file's {} bytes: {}", size_, last_system_error());
  data_ = {static_cast<std::byte*>(memory), [size = size_](std::byte* start) { ::munmap(start, size); }};
}

}  // namespace ortx
