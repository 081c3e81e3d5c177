#pragma once

#include "registry/runtimes/runtime_table.h"

namespace ortx {

inline constexpr std::string_view kTensorRt = "tensorrt";

// What NVIDIA documents of TensorRT's ONNX parser. `version` is empty, or must be the release that is built in.
RuntimeTable tensorrt_table(std::string_view version, std::span<const Schema> schemas);

}  // namespace ortx
