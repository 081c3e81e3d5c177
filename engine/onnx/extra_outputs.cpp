#include "engine/onnx/extra_outputs.h"

#include <onnx/onnx_pb.h>

namespace ortx {

std::string extra_outputs(const Strings& names) {
  onnx::ModelProto model;
  for (const std::string& name : names) model.mutable_graph()->add_output()->set_name(name);
  return model.SerializeAsString();
}

}  // namespace ortx
