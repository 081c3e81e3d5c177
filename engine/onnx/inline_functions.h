#pragma once

#include <functional>
#include <string>

namespace onnx {
class ModelProto;
}

namespace ortx {

// Replaces each call of a model's own function by its body, and removes the functions. None may be recursive.
void inline_local_functions(onnx::ModelProto& model, const std::function<std::string(const std::string&)>& fresh_name);

}  // namespace ortx
