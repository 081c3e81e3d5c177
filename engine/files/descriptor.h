#pragma once

#include <unistd.h>

#include <cerrno>
#include <string>
#include <system_error>

namespace ortx {

// Owns a file descriptor, which is negative if opening failed.
class Descriptor {
 public:
  explicit Descriptor(int descriptor) : descriptor_(descriptor) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (descriptor_ >= 0) ::close(descriptor_);
  }

  int get() const { return descriptor_; }

 private:
  int descriptor_;
};

inline std::string last_system_error() { return std::generic_category().message(errno); }

}  // namespace ortx
