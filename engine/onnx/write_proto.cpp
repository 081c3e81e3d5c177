#include "engine/onnx/write_proto.h"

#include <onnx/onnx_pb.h>

#include "engine/onnx/proto_file.h"

namespace ortx {

void write_tensor(const Tensor& tensor, onnx::TensorProto& proto) {
  ensure(tensor.on_host(), "only host tensors can be exported");
  proto.set_data_type(static_cast<int32_t>(tensor.type()));
  proto.mutable_dims()->Add(tensor.shape().begin(), tensor.shape().end());
  if (tensor.type() == DType::string)
    for (const std::string& text : tensor.strings()) proto.add_string_data(text);
  else
    proto.set_raw_data(tensor.bytes(), tensor.byte_size());
}

void write_attribute(const Attribute& attribute, onnx::AttributeProto& proto) {
  using Proto = onnx::AttributeProto;
  // In the order of Attribute's alternatives.
  constexpr std::array kTypes{Proto::INT,    Proto::FLOAT,   Proto::STRING,     Proto::TENSOR, Proto::INTS,
                              Proto::FLOATS, Proto::STRINGS, Proto::TYPE_PROTO, Proto::GRAPH};
  const auto& value = attribute.value;
  proto.set_name(attribute.name == "sparse_value" ? "value" : attribute.name);  // Import made it dense.
  proto.set_type(kTypes.at(value.index()));
  if (const auto* number = std::get_if<int64_t>(&value)) proto.set_i(*number);
  if (const auto* number = std::get_if<double>(&value)) proto.set_f(static_cast<float>(*number));
  if (const auto* text = std::get_if<std::string>(&value)) proto.set_s(*text);
  if (const auto* tensor = std::get_if<Tensor>(&value)) write_tensor(*tensor, *proto.mutable_t());
  if (const auto* list = std::get_if<Ints>(&value)) proto.mutable_ints()->Add(list->begin(), list->end());
  if (const auto* list = std::get_if<Doubles>(&value)) proto.mutable_floats()->Add(list->begin(), list->end());
  if (const auto* list = std::get_if<Strings>(&value)) proto.mutable_strings()->Add(list->begin(), list->end());
  if (const auto* type = std::get_if<Type>(&value)) write_type(*type, *proto.mutable_tp());
}

}  // namespace ortx
