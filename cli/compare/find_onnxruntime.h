#pragma once

#include <string>

namespace ortx::cli {

// The name under which to open ONNX Runtime's library. `given` is a file or a folder. If it is empty, the search goes
// through the packages beside ortx's own, those of python3, those of the checkout's .env/, and then the system's.
std::string find_onnxruntime(const std::string& given);

}  // namespace ortx::cli
