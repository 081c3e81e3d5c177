// One protobuf file on disk, and the tensors, types and attributes that its messages describe.
#pragma once

#include "engine/files/mapped_file.h"
#include "engine/onnx/wire.h"

namespace google::protobuf {
class MessageLite;
}
namespace onnx {
class AttributeProto;
class GraphProto;
class SparseTensorProto;
class TensorProto;
class TypeProto;
class ValueInfoProto;
}  // namespace onnx

namespace ortx {

class ProtoFile {
 public:
  explicit ProtoFile(const std::filesystem::path& path) : path_(path), file_(path) {}
  explicit ProtoFile(MappedFile file) : file_(std::move(file)) {}  // It has no folder, and so no external data.

  void parse(MessageKind kind, google::protobuf::MessageLite& message, const ImportOptions& options = {}) const;

  // Large and external tensors borrow their file's memory.
  Tensor tensor(const onnx::TensorProto& proto);
  Tensor tensor(const onnx::SparseTensorProto& proto);
  // Empty for a list of tensors, graphs or types, which no operator takes.
  std::optional<Attribute> attribute(std::string name, const onnx::AttributeProto& proto);

 private:
  Tensor external_tensor(const onnx::TensorProto& proto, const Tensor& declared);
  const MappedFile& external_file(const std::string& location);

  std::filesystem::path path_;
  MappedFile file_;
  std::map<std::string, MappedFile> external_files_;
};

// Undefined if the type is left out, or is one that ortx has no values of, such as a map.
Type read_type(const onnx::TypeProto& proto);
Port read_port(const onnx::ValueInfoProto& proto);
// Returns the tensor type inside it.
onnx::TypeProto& write_type(const Type& type, onnx::TypeProto& proto);

// The graph's own inputs: those that are not also initializers.
std::vector<const onnx::ValueInfoProto*> formal_inputs(const onnx::GraphProto& graph);

}  // namespace ortx
