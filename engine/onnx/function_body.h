#pragma once

#include "engine/onnx/schemas.h"

namespace onnx {
class FunctionProto;
class NodeProto;
}  // namespace onnx

namespace ortx {

// Fills `body` with the nodes that ONNX defines `node` by, and with its attributes' defaults. False if ONNX has no
// body for such a node.
bool build_function_body(const Schema& schema, int opset, const onnx::NodeProto& node, const Types& inputs,
                         onnx::FunctionProto& body);

}  // namespace ortx
