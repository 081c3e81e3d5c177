#pragma once

#include <filesystem>

#include "engine/graph/model.h"

namespace ortx {

// Writes folder/model.onnx, and test_data_set_0 with a file for each of `inputs` and `outputs`: ONNX's test layout.
// Nodes are written as their first Origin has them, so none may be derived. Constants become initializers.
// `opsets` is the Model's. Values need no names.
void export_test_case(const std::filesystem::path& folder, const Graph& graph, const std::map<std::string, int>& opsets,
                      const Values& inputs, const Values& outputs);

}  // namespace ortx
