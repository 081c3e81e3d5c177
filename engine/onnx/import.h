// ONNX files in and out. Only this folder includes protobuf or libonnx, and none of its headers do.
#pragma once

#include <filesystem>

#include "engine/graph/model.h"

namespace ortx {

struct ImportOptions {
  std::optional<int> opset;  // Import as if the model declared this ai.onnx opset.
};

// A node with no operator in `operators` stays in the graph, with its gap. Throws ModelError for a bad file.
Model import_model(const std::filesystem::path& path, const OperatorTable& operators,
                   const ImportOptions& options = {});

// A TensorProto, SequenceProto or OptionalProto, whichever `type` calls for.
Value read_proto_value(const std::filesystem::path& path, const Type& type);

}  // namespace ortx
