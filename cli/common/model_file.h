#pragma once

#include <string>

namespace ortx::cli {

// For a folder, the model in it. Any other path is returned as it is. Throws ModelError if it has several, and nothing
// tells which one is meant.
std::string model_file(const std::string& path);

}  // namespace ortx::cli
