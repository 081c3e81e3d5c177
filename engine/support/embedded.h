#pragma once

#include <span>
#include <string_view>

namespace ortx {

// A text file that the build put into the binary. Both views end in a NUL.
struct EmbeddedFile {
  std::string_view path;
  std::string_view text;
};

}  // namespace ortx
