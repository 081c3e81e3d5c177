// ONNX files in and out. Only this folder includes protobuf or libonnx, and none of its headers do.
#pragma once

#include <filesystem>
#include <functional>

#include "engine/graph/model.h"

namespace ortx {

struct Schema;

struct ImportOptions {
  // Give each Origin the version, or the gap, that it would have at this ai.onnx opset. Nodes keep their meaning.
  std::optional<int> opset;
  int64_t max_nesting = 100;      // Of subgraphs and function calls. More than kDeepestNesting counts as that.
  int64_t max_nodes = 1'000'000;  // Once functions are expanded.
  // Whether to expand a standard operator that has a function body. With no answer, only if there is no operator for
  // it.
  std::function<std::optional<bool>(const Schema&, const Types& inputs)> inlines;

  static constexpr int64_t kDeepestNesting = 500;  // What an 8 MiB stack holds, with room to spare.
};

// A node with no operator in `operators` stays in the graph, with its gap. Throws ModelError for a bad file.
Model import_model(const std::filesystem::path& path, const OperatorTable& operators,
                   const ImportOptions& options = {});
Model import_model_bytes(std::string bytes, const OperatorTable& operators, const ImportOptions& options = {});

// A TensorProto, SequenceProto or OptionalProto, whichever `type` calls for.
Value read_proto_value(const std::filesystem::path& path, const Type& type);

}  // namespace ortx
