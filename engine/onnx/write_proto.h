// What the writers of ONNX files share.
#pragma once

#include "engine/graph/attributes.h"

namespace onnx {
class AttributeProto;
class TensorProto;
}  // namespace onnx

namespace ortx {

void write_tensor(const Tensor& tensor, onnx::TensorProto& proto);

// The graph of a GraphAttribute is left to the caller.
void write_attribute(const Attribute& attribute, onnx::AttributeProto& proto);

// The oldest that can hold the opset, so that older runtimes can read the file.
int64_t ir_version_for(int opset);

}  // namespace ortx
