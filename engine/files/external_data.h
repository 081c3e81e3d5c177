#pragma once

#include <filesystem>
#include <string>

namespace ortx {

// The file that a model's external data is in. Throws ModelError if it is missing, or lies where it may not.
std::filesystem::path resolve_external(const std::filesystem::path& model, const std::string& location);

}  // namespace ortx
