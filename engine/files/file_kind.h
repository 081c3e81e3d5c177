// Names the files that people pass by mistake.
#pragma once

#include <optional>
#include <string_view>

namespace ortx {

// What a file is, judged by its first bytes, with what to do about it: "a web page (HTML); ...".
std::optional<std::string_view> recognize_file(std::string_view bytes);

// Throws ModelError if the file is empty or a Git LFS pointer: a stand-in for contents that never arrived.
void require_contents(std::string_view bytes);

}  // namespace ortx
