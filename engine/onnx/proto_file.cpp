#include "engine/onnx/proto_file.h"

#include <google/protobuf/io/coded_stream.h>
#include <onnx/onnx_pb.h>
// After the header above, which defines its macros.
#include <onnx/onnx-data.pb.h>

#include <charconv>
#include <cstring>
#include <unordered_set>

#include "engine/files/borrow.h"
#include "engine/files/external_data.h"
#include "engine/files/file_kind.h"
#include "engine/values/packing.h"

namespace ortx {
namespace {

void require_byte_size(const Tensor& declared, int64_t size) {
  if (declared.type() == DType::string) throw ModelError("strings cannot be stored as raw bytes");
  if (size != declared.byte_size())
    throw ModelError("{} takes {} bytes, but its data has {} bytes", describe(declared), declared.byte_size(), size);
}

Tensor copy_bytes(const Tensor& declared, const void* data, size_t size) {
  require_byte_size(declared, static_cast<int64_t>(size));
  const Tensor copy(declared.type(), declared.shape());
  if (size != 0) std::memcpy(copy.bytes(), data, size);
  return borrow_tensor(copy.type(), copy.shape(), copy.storage());
}

// Each number of a typed field holds one element's bits, one half of a complex element, or one packed byte.
template <class Number>
Tensor from_numbers(const Tensor& declared, const google::protobuf::RepeatedField<Number>& numbers) {
  const size_t width = std::clamp<size_t>(bits_of(declared.type()) / 8, 1, sizeof(Number));
  if (numbers.size() * width != static_cast<size_t>(declared.byte_size()))
    throw ModelError("the size of its data is {} numbers, but {} takes {}", numbers.size(), describe(declared),
                     declared.byte_size() / width);
  std::string bytes(numbers.size() * width, 0);
  for (int i = 0; i < numbers.size(); ++i) {
    const Number number = declared.type() == DType::boolean ? numbers[i] != 0 : numbers[i];
    std::memcpy(&bytes[i * width], &number, width);
  }
  return copy_bytes(declared, bytes.data(), bytes.size());
}

// Unlike narrower ones, 6-bit elements have a number each.
Tensor from_codes(const Tensor& declared, const google::protobuf::RepeatedField<int32_t>& codes) {
  const Tensor bytes = from_numbers(Tensor::placeholder(DType::u8, declared.shape()), codes);
  return pack_codes(declared.type(), declared.shape(), bytes.bytes());
}

Tensor from_typed_field(const onnx::TensorProto& proto, const Tensor& declared) {
  switch (declared.type()) {
    case DType::f6e2m3:
    case DType::f6e3m2: return from_codes(declared, proto.int32_data());
    case DType::f32:
    case DType::c64: return from_numbers(declared, proto.float_data());
    case DType::f64:
    case DType::c128: return from_numbers(declared, proto.double_data());
    case DType::i64: return from_numbers(declared, proto.int64_data());
    case DType::u32:
    case DType::u64: return from_numbers(declared, proto.uint64_data());
    case DType::string: break;
    default: return from_numbers(declared, proto.int32_data());
  }
  if (proto.string_data_size() != declared.size())
    throw ModelError("the size of its data is {} strings, but it is {}", proto.string_data_size(), describe(declared));
  Tensor tensor(DType::string, declared.shape());
  std::ranges::copy(proto.string_data(), tensor.strings().begin());
  return tensor;
}

const std::string* external_entry(const onnx::TensorProto& proto, std::string_view key) {
  for (const auto& entry : proto.external_data())
    if (entry.key() == key) return &entry.value();
  return nullptr;
}

int64_t external_number(const onnx::TensorProto& proto, std::string_view key) {
  const std::string* text = external_entry(proto, key);
  if (!text || text->empty()) return 0;
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text->data(), text->data() + text->size(), number);
  if (error != std::errc{} || end != text->data() + text->size() || number < 0)
    throw ModelError("its data's {} is \"{}\", but must be a count of bytes below 2^63", key, *text);
  return number;
}

Tensor borrow(const MappedFile& file, int64_t offset, int64_t length, const Tensor& declared) {
  require_byte_size(declared, length == 0 ? declared.byte_size() : length);
  if (static_cast<size_t>(checked_add(offset, declared.byte_size())) > file.size())
    throw ModelError("the file is truncated: it has {} bytes, but the tensor takes {} from offset {}", file.size(),
                     declared.byte_size(), offset);
  return borrow_tensor(declared.type(), declared.shape(), file.share(offset));
}

// Files from before IR version 2 leave an attribute's type out.
onnx::AttributeProto::AttributeType type_of(const onnx::AttributeProto& proto) {
  using Proto = onnx::AttributeProto;
  if (proto.type() != Proto::UNDEFINED) return proto.type();
  if (proto.has_f()) return Proto::FLOAT;
  if (proto.has_i()) return Proto::INT;
  if (proto.has_s()) return Proto::STRING;
  if (proto.has_t()) return Proto::TENSOR;
  if (proto.has_g()) return Proto::GRAPH;
  if (proto.floats_size() != 0) return Proto::FLOATS;
  if (proto.ints_size() != 0) return Proto::INTS;
  if (proto.strings_size() != 0) return Proto::STRINGS;
  throw ModelError("it has neither a type nor a value");
}

const onnx::TypeProto& innermost(const onnx::TypeProto& proto, Type& type) {
  type.optional = proto.has_optional_type();
  const onnx::TypeProto& held = type.optional ? proto.optional_type().elem_type() : proto;
  type.sequence = held.has_sequence_type();
  return type.sequence ? held.sequence_type().elem_type() : held;
}

Value read_sequence(ProtoFile& file, const onnx::SequenceProto& proto) {
  if (proto.sparse_tensor_values_size() + proto.sequence_values_size() + proto.map_values_size() +
          proto.optional_values_size() !=
      0)
    throw ModelError("expected a sequence of tensors, but found one of other things");
  Tensors tensors;
  for (const auto& element : proto.tensor_values()) tensors.push_back(file.tensor(element));
  return Value::sequence_of(std::move(tensors));
}

Value read_value(ProtoFile file, const Type& type) {
  if (type.optional) {
    onnx::OptionalProto proto;
    file.parse(MessageKind::optional, proto);
    if (proto.has_sequence_value()) return read_sequence(file, proto.sequence_value());
    return proto.has_tensor_value() ? Value(file.tensor(proto.tensor_value())) : Value{};
  }
  if (type.sequence) {
    onnx::SequenceProto proto;
    file.parse(MessageKind::sequence, proto);
    return read_sequence(file, proto);
  }
  onnx::TensorProto proto;
  file.parse(MessageKind::tensor, proto);
  return file.tensor(proto);
}

}  // namespace

void ProtoFile::parse(MessageKind kind, google::protobuf::MessageLite& message, const ImportOptions& options) const {
  // An empty sequence or optional may have no bytes at all.
  if (file_.size() != 0 || kind == MessageKind::model || kind == MessageKind::tensor) require_contents(file_.text());
  try {
    const std::string light = without_weights(file_.text(), kind, options);
    if (light.size() > std::numeric_limits<int>::max())
      throw ModelError("apart from its raw weights the file is larger than 2 GiB, which is protobuf's limit");
    google::protobuf::io::CodedInputStream stream(reinterpret_cast<const uint8_t*>(light.data()),
                                                  static_cast<int>(light.size()));
    // Each subgraph is a node, an attribute and a graph.
    stream.SetRecursionLimit(3 * ImportOptions::kDeepestNesting + 32);
    if (!message.ParseFromCodedStream(&stream)) throw ModelError("the file is corrupt: protobuf cannot parse it");
    if (kind == MessageKind::model && !static_cast<const onnx::ModelProto&>(message).has_graph())
      throw ModelError("the file has no graph: it is truncated, or a protobuf message other than an ONNX model");
  } catch (const ModelError&) {
    if (const auto other = recognize_file(file_.text()))
      throw ModelError("this is not an ONNX {}: it is {}", kind == MessageKind::model ? "model" : "value", *other);
    throw;
  }
}

Tensor ProtoFile::tensor(const onnx::TensorProto& proto) {
  const auto read = [&] {
    const Tensor declared =
        Tensor::placeholder(dtype_from_onnx(proto.data_type()), {proto.dims().begin(), proto.dims().end()});
    if (proto.has_segment()) throw ModelError("it is only one segment of a tensor");
    if (proto.data_location() == onnx::TensorProto::EXTERNAL) return external_tensor(proto, declared);
    if (external_entry(proto, kOwnOffsetKey))
      return borrow(file_, external_number(proto, kOwnOffsetKey), external_number(proto, kOwnLengthKey), declared);
    if (proto.raw_data().empty()) return from_typed_field(proto, declared);
    return copy_bytes(declared, proto.raw_data().data(), proto.raw_data().size());
  };
  return with_context([&] { return proto.name().empty() ? "tensor" : fmt::format("tensor \"{}\"", proto.name()); },
                      read);
}

Tensor ProtoFile::external_tensor(const onnx::TensorProto& proto, const Tensor& declared) {
  if (declared.size() == 0) return {declared.type(), declared.shape()};
  const std::string* location = external_entry(proto, "location");
  if (!location) throw ModelError("its data is external, but has no location");
  return with_context([&] { return fmt::format("external data \"{}\"", *location); },
                      [&] {
                        return borrow(external_file(*location), external_number(proto, "offset"),
                                      external_number(proto, "length"), declared);
                      });
}

const MappedFile& ProtoFile::external_file(const std::string& location) {
  if (const auto found = external_files_.find(location); found != external_files_.end()) return found->second;
  if (path_.empty()) throw ModelError("a model in memory has no folder to find it in; load the model from its path");
  const MappedFile file(resolve_external(path_, location));
  require_contents(file.text());
  return external_files_.emplace(location, file).first->second;
}

Tensor ProtoFile::tensor(const onnx::SparseTensorProto& proto) {
  const Tensor values = tensor(proto.values());
  const auto densify = [&] {
    Tensor dense(values.type(), {proto.dims().begin(), proto.dims().end()});
    if (values.size() == 0) return dense;
    const Tensor indices = tensor(proto.indices());
    // Either one position in the flattened tensor for each value, or its coordinates.
    const bool flat = indices.shape() == Shape{values.size()};
    if (!is_integer(indices.type()) || (!flat && indices.shape() != Shape{values.size(), dense.rank()}))
      throw ModelError("its indices are {}, but must be integers of the shape [{}] or [{},{}]", describe(indices),
                       values.size(), values.size(), dense.rank());
    const Shape extents = flat ? Shape{dense.size()} : dense.shape();
    for (int64_t i = 0, next = 0; i < values.size(); ++i) {
      int64_t position = 0;
      for (const int64_t extent : extents) {
        const auto index = indices.at<int64_t>(next++);
        if (index < 0 || index >= extent) throw ModelError("index {} is out of range for size {}", index, extent);
        position = position * extent + index;
      }
      copy_elements(values, i, dense, position);
    }
    return dense;
  };
  return with_context([&] { return fmt::format("sparse tensor \"{}\"", proto.values().name()); }, densify);
}

std::optional<Attribute> ProtoFile::attribute(std::string name, const onnx::AttributeProto& proto) {
  using Proto = onnx::AttributeProto;
  const auto read = [&]() -> std::optional<decltype(Attribute::value)> {
    switch (type_of(proto)) {
      case Proto::FLOAT: return double{proto.f()};
      case Proto::INT: return int64_t{proto.i()};
      case Proto::STRING: return proto.s();
      case Proto::TENSOR: return tensor(proto.t());
      case Proto::SPARSE_TENSOR: return tensor(proto.sparse_tensor());
      case Proto::TYPE_PROTO: return read_type(proto.tp());
      case Proto::FLOATS: return Doubles(proto.floats().begin(), proto.floats().end());
      case Proto::INTS: return Ints(proto.ints().begin(), proto.ints().end());
      case Proto::STRINGS: return Strings(proto.strings().begin(), proto.strings().end());
      case Proto::GRAPH:
        if (!proto.has_g()) throw ModelError("it has no graph");
        return GraphAttribute{formal_inputs(proto.g()).size(), static_cast<size_t>(proto.g().output_size())};
      default: return std::nullopt;
    }
  };
  auto value = with_context([&] { return fmt::format("attribute \"{}\"", name); }, read);
  if (!value) return std::nullopt;
  return Attribute{std::move(name), *std::move(value)};
}

Type read_type(const onnx::TypeProto& proto) {
  Type type;
  const int32_t element = innermost(proto, type).tensor_type().elem_type();
  if (element == 0) return {};
  type.element = dtype_from_onnx(element);
  return type;
}

Port read_port(const onnx::ValueInfoProto& proto) {
  Port port{proto.name(), read_type(proto.type())};
  Type wrappers;
  const onnx::TypeProto::Tensor& tensor = innermost(proto.type(), wrappers).tensor_type();
  if (!tensor.has_shape()) return port;
  port.shape.emplace();
  for (const auto& dimension : tensor.shape().dim()) {
    // Exporters spell an open size as nothing, as -1 or as "?". Two of those need not be equal.
    const bool fixed = dimension.has_dim_value() && dimension.dim_value() >= 0;
    const std::string& name = dimension.dim_param();
    const bool nameless = name == "?" || name == "-1" || name == "None" || name == "*";
    port.shape->push_back({fixed ? std::optional(dimension.dim_value()) : std::nullopt, nameless ? "" : name});
  }
  return port;
}

onnx::TypeProto& write_type(const Type& type, onnx::TypeProto& proto) {
  onnx::TypeProto& held = type.optional ? *proto.mutable_optional_type()->mutable_elem_type() : proto;
  onnx::TypeProto& tensor = type.sequence ? *held.mutable_sequence_type()->mutable_elem_type() : held;
  tensor.mutable_tensor_type()->set_elem_type(static_cast<int32_t>(type.element));
  return tensor;
}

std::vector<const onnx::ValueInfoProto*> formal_inputs(const onnx::GraphProto& graph) {
  std::unordered_set<std::string_view> constants;
  for (const auto& tensor : graph.initializer()) constants.insert(tensor.name());
  for (const auto& tensor : graph.sparse_initializer()) constants.insert(tensor.values().name());
  std::vector<const onnx::ValueInfoProto*> inputs;
  for (const auto& input : graph.input())
    if (!constants.contains(input.name())) inputs.push_back(&input);
  return inputs;
}

Value read_proto_value(const std::filesystem::path& path, const Type& type) {
  return with_context([&] { return path.string(); }, [&] { return read_value(ProtoFile(path), type); });
}

}  // namespace ortx
