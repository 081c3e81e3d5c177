// The values of --against.
#pragma once

#include "registry/runtimes/runtime_table.h"

namespace ortx::cli {

bool names_ortx(std::string_view name);

// ortx, onnxruntime, onnxruntime=VERSION or a file. Throws ModelError.
RuntimeTable table_named(std::string_view name);

}  // namespace ortx::cli
