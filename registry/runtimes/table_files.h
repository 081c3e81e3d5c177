// Where ONNX Runtime's kernel tables come from: built in, or from a file.
#pragma once

#include <filesystem>

#include "registry/runtimes/runtime_table.h"

namespace ortx {

Strings built_in_versions();  // Oldest first.

// "1.22" means 1.22.0, and "" the newest. Throws ModelError for a version that is not built in.
RuntimeTable built_in_table(std::string_view version, std::span<const Schema> schemas);

// What scripts/onnxruntime_gpu/add_version.py writes, or ONNX Runtime's docs/OperatorKernels.md. Throws ModelError.
RuntimeTable read_table(const std::filesystem::path& path, std::span<const Schema> schemas);

}  // namespace ortx
