#pragma once

#include <filesystem>

#include "engine/graph/model.h"

namespace ortx::cli {

// Writes folder/<name>.npy for each tensor, and folder/<name>@K.npy for the items of a sequence. If any of them cannot
// be written, the folder keeps the files that it had.
void save_outputs(const std::filesystem::path& folder, const std::vector<Port>& ports, const Values& outputs);

}  // namespace ortx::cli
