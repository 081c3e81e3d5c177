// The values of --against.
#pragma once

#include "registry/coverage/runtime.h"

namespace ortx::cli {

bool names_ortx(std::string_view name);

// ortx, onnxruntime, onnxruntime=VERSION, tensorrt or a file. Both throw ModelError.
RuntimeTable table_named(std::string_view name);
std::unique_ptr<coverage::Runtime> open_runtime(std::string_view name, bool has_cudnn);

}  // namespace ortx::cli
