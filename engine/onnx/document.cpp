#include "engine/onnx/document.h"

#include <onnx/onnx_pb.h>

#include <fstream>
#include <set>
#include <unordered_map>

#include "engine/onnx/inline_functions.h"
#include "engine/onnx/proto_file.h"
#include "engine/onnx/write_proto.h"

namespace ortx {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kDataAlignment = 4096;  // A page, as ONNX recommends, so that runtimes can map each tensor.
constexpr int64_t kLargestKept = 4096;    // Bytes, in a hollow file: enough for any shape or list of axes.

bool is_standard(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

// Visits a graph, and then those inside it.
void for_each_graph(onnx::GraphProto& graph, const std::function<void(onnx::GraphProto&)>& visit) {
  visit(graph);
  for (auto& node : *graph.mutable_node())
    for (auto& attribute : *node.mutable_attribute())
      if (attribute.has_g()) for_each_graph(*attribute.mutable_g(), visit);
}

class TensorWalk {
 public:
  explicit TensorWalk(std::function<void(onnx::TensorProto&)> visit) : visit_(std::move(visit)) {}

  void walk(onnx::ModelProto& model) const {
    walk(*model.mutable_graph());
    for (auto& function : *model.mutable_functions()) {
      walk_all(*function.mutable_node());
      walk_all(*function.mutable_attribute_proto());
    }
  }

 private:
  template <class Messages>
  void walk_all(Messages& messages) const {
    for (auto& message : messages) walk(message);
  }
  void walk(onnx::TensorProto& tensor) const { visit_(tensor); }
  void walk(onnx::NodeProto& node) const { walk_all(*node.mutable_attribute()); }
  void walk(onnx::SparseTensorProto& sparse) const {
    if (sparse.has_values()) walk(*sparse.mutable_values());
    if (sparse.has_indices()) walk(*sparse.mutable_indices());
  }
  void walk(onnx::GraphProto& graph) const {
    walk_all(*graph.mutable_initializer());
    walk_all(*graph.mutable_sparse_initializer());
    walk_all(*graph.mutable_node());
  }
  void walk(onnx::AttributeProto& attribute) const {
    if (attribute.has_t()) walk(*attribute.mutable_t());
    if (attribute.has_g()) walk(*attribute.mutable_g());
    if (attribute.has_sparse_tensor()) walk(*attribute.mutable_sparse_tensor());
    walk_all(*attribute.mutable_tensors());
    walk_all(*attribute.mutable_graphs());
  }

  std::function<void(onnx::TensorProto&)> visit_;
};

bool is_external(const onnx::TensorProto& proto) { return proto.data_location() == onnx::TensorProto::EXTERNAL; }

// Parsing leaves a large tensor's bytes in the model's file, and notes their place as that of external data.
bool lies_elsewhere(const onnx::TensorProto& proto) { return proto.external_data_size() > 0; }

void hold_inline(const Tensor& tensor, onnx::TensorProto& proto) {
  proto.clear_external_data();
  proto.clear_data_location();
  proto.set_raw_data(tensor.bytes(), tensor.byte_size());
}

void point_to(const fs::path& data, int64_t offset, int64_t length, onnx::TensorProto& proto) {
  proto.clear_external_data();
  proto.set_data_location(onnx::TensorProto::EXTERNAL);
  for (const auto& [key, value] : {std::pair{"location", data.filename().string()},
                                   {"offset", std::to_string(offset)},
                                   {"length", std::to_string(length)}}) {
    onnx::StringStringEntryProto& entry = *proto.add_external_data();
    entry.set_key(key);
    entry.set_value(value);
  }
}

void close(std::ofstream& file, const fs::path& path) {
  file.close();
  if (!file)
    throw MachineError("cannot write {}: {}", path.filename().string(), std::generic_category().message(errno));
}

void write_model(const onnx::ModelProto& model, const fs::path& path) {
  if (model.ByteSizeLong() > std::numeric_limits<int>::max())
    throw UnsupportedError("the model would pass protobuf's limit of 2 GiB; save the original with external data");
  std::ofstream file(path, std::ios::binary);
  if (!model.SerializeToOstream(&file)) file.setstate(std::ios::failbit);
  close(file, path);
}

std::unordered_set<std::string> read_names(onnx::GraphProto& graph) {
  std::unordered_set<std::string> names;
  for_each_graph(graph, [&](const onnx::GraphProto& inner) {
    for (const auto& node : inner.node()) names.insert(node.input().begin(), node.input().end());
    for (const auto& output : inner.output()) names.insert(output.name());
  });
  return names;
}

template <class Messages, class Predicate>
void erase_from(Messages& messages, const Predicate& predicate) {
  messages.erase(std::remove_if(messages.begin(), messages.end(), predicate), messages.end());
}

}  // namespace

// The rewrite of one graph, which sees the constants and declarations of those around it.
class Document::GraphRewrite {
 public:
  GraphRewrite(Document& document, onnx::GraphProto& graph, const GraphRewrite* outer)
      : document_(document), graph_(graph), outer_(outer) {
    for (const auto* ports : {&graph.input(), &graph.output(), &graph.value_info()})
      for (const auto& port : *ports) entries_[port.name()].declared = &port;
    for (const auto& tensor : graph.initializer()) entries_[tensor.name()].tensor = &tensor;
    for (const auto& node : graph.node())
      if (node.op_type() == "Constant" && is_standard(node.domain()) && node.attribute_size() == 1)
        entries_[node.output(0)].attribute = &node.attribute(0);
  }

  void run(const Rewrite& rewrite) {
    google::protobuf::RepeatedPtrField<onnx::NodeProto> nodes;
    for (onnx::NodeProto& node : *graph_.mutable_node()) {
      for (auto& attribute : *node.mutable_attribute())
        if (attribute.has_g()) GraphRewrite(document_, *attribute.mutable_g(), this).run(rewrite);
      const std::optional<std::vector<FileNode>> replacement = rewrite(read(node));
      if (!replacement) {
        *nodes.Add() = node;
        continue;
      }
      for (const FileNode& written : *replacement) write(written, node, *nodes.Add());
    }
    graph_.mutable_node()->Swap(&nodes);
  }

 private:
  struct Entry {
    const onnx::ValueInfoProto* declared = nullptr;
    const onnx::TensorProto* tensor = nullptr;
    const onnx::AttributeProto* attribute = nullptr;  // Of a Constant node.
  };

  FileValue read(const std::string& name) const {
    const auto found = entries_.find(name);
    if (found == entries_.end()) return outer_ ? outer_->read(name) : FileValue{.name = name};
    const Entry& entry = found->second;
    FileValue value{.name = name};
    if (entry.declared) value.shape = read_port(*entry.declared).shape;
    if (entry.tensor) value.constant = document_.file_->tensor(*entry.tensor);
    if (entry.attribute)
      if (const std::optional<Attribute> attribute = document_.file_->attribute("value", *entry.attribute))
        value.constant = constant_of(*attribute);
    return value;
  }

  FileNode read(const onnx::NodeProto& proto) const {
    FileNode node{.name = proto.name(),
                  .op = proto.op_type(),
                  .domain = is_standard(proto.domain()) ? "" : proto.domain(),
                  .opset = document_.opset()};
    for (const std::string& name : proto.input()) node.inputs.push_back(read(name));
    for (const std::string& name : proto.output()) node.outputs.push_back({.name = name});
    for (const auto& attribute : proto.attribute())
      if (std::optional<Attribute> value = document_.file_->attribute(attribute.name(), attribute))
        if (!value->name.starts_with("__")) node.attributes.push_back(*std::move(value));
    return node;
  }

  const std::string& initializer_for(const Tensor& tensor) {
    onnx::TensorProto proto;
    write_tensor(tensor, proto);
    const auto [entry, is_new] = new_constants_.try_emplace(proto.SerializeAsString());
    if (is_new) {
      proto.set_name(entry->second = document_.fresh_name("constant"));
      *graph_.add_initializer() = std::move(proto);
    }
    return entry->second;
  }

  void write(const FileNode& node, const onnx::NodeProto& original, onnx::NodeProto& proto) {
    if (node.name == original.name()) {
      *proto.mutable_metadata_props() = original.metadata_props();
      if (original.has_doc_string()) proto.set_doc_string(original.doc_string());
    }
    if (!node.name.empty()) proto.set_name(node.name);
    proto.set_op_type(node.op);
    for (const FileValue& input : node.inputs)
      proto.add_input(input.name.empty() && input.constant ? initializer_for(*input.constant) : input.name);
    for (const FileValue& output : node.outputs) proto.add_output(output.name);
    for (const Attribute& attribute : node.attributes) write_attribute(attribute, *proto.add_attribute());
  }

  Document& document_;
  onnx::GraphProto& graph_;
  const GraphRewrite* outer_;
  std::unordered_map<std::string, Entry> entries_;
  std::unordered_map<std::string, std::string> new_constants_;  // Names, by the tensor's encoding.
};

std::optional<Tensor> constant_of(const Attribute& attribute) {
  const auto& value = attribute.value;
  if (const auto* tensor = std::get_if<Tensor>(&value)) return *tensor;
  if (const auto* number = std::get_if<int64_t>(&value)) return Tensor::of<int64_t>(DType::i64, {}, {*number});
  if (const auto* number = std::get_if<double>(&value)) return Tensor::scalar(DType::f32, *number);
  if (const auto* list = std::get_if<Ints>(&value)) return Tensor::ints(*list);
  if (const auto* list = std::get_if<Doubles>(&value)) return Tensor::of(DType::f32, {std::ssize(*list)}, *list);
  return std::nullopt;
}

Document::Document(const fs::path& path, const ImportOptions& options)
    : path_(path), file_(std::make_shared<ProtoFile>(path)), model_(std::make_unique<onnx::ModelProto>()) {
  file_->parse(MessageKind::model, *model_, options);
  for_each_graph(*model_->mutable_graph(), [&](const onnx::GraphProto& graph) {
    for (const auto* ports : {&graph.input(), &graph.value_info()})
      for (const auto& port : *ports) names_.insert(port.name());
    for (const auto& tensor : graph.initializer()) names_.insert(tensor.name());
    for (const auto& tensor : graph.sparse_initializer()) names_.insert(tensor.values().name());
    for (const auto& node : graph.node()) {
      names_.insert(node.name());
      names_.insert(node.output().begin(), node.output().end());
    }
  });
}

Document::Document(const Document& other)
    : path_(other.path_),
      file_(other.file_),
      model_(std::make_unique<onnx::ModelProto>(*other.model_)),
      names_(other.names_),
      suffix_(other.suffix_) {}

Document::~Document() = default;

int Document::opset() const {
  int64_t opset = 0;
  for (const auto& entry : model_->opset_import())
    if (is_standard(entry.domain())) opset = std::max(opset, entry.version());
  return static_cast<int>(std::min<int64_t>(opset, std::numeric_limits<int>::max()));
}

void Document::set_opset(int opset) {
  for (auto& entry : *model_->mutable_opset_import())
    if (is_standard(entry.domain())) entry.set_version(opset);

  // Before IR version 4 every initializer was listed as an input. From then on, that would let a caller replace it.
  constexpr int64_t kFirstWithPlainConstants = 4;
  if (model_->ir_version() < kFirstWithPlainConstants)
    for_each_graph(*model_->mutable_graph(), [](onnx::GraphProto& graph) {
      google::protobuf::RepeatedPtrField<onnx::ValueInfoProto> inputs;
      for (const auto* input : formal_inputs(graph)) *inputs.Add() = *input;
      graph.mutable_input()->Swap(&inputs);
    });
  // A runtime refuses an IR version newer than its own, so it comes down with the opset, as far as metadata allows.
  constexpr int64_t kFirstWithNodeMetadata = 10;
  model_->set_ir_version(std::max(ir_version_for(opset), std::min(model_->ir_version(), kFirstWithNodeMetadata)));
}

std::string Document::fresh_name(const std::string& wanted) {
  std::string name = wanted;
  while (name.empty() || !names_.insert(name).second) name = fmt::format("{}_{}", wanted, ++suffix_);
  return name;
}

void Document::inline_functions() {
  inline_local_functions(*model_, [&](const std::string& wanted) { return fresh_name(wanted); });
}

void Document::rewrite(const Rewrite& rewrite) {
  onnx::GraphProto& main = *model_->mutable_graph();
  const std::unordered_set<std::string> read_before = read_names(main);
  GraphRewrite(*this, main, nullptr).run(rewrite);

  const std::unordered_set<std::string> read_after = read_names(main);
  const auto is_orphan = [&](const auto& named) {
    return read_before.contains(named.name()) && !read_after.contains(named.name());
  };
  for_each_graph(main, [&](onnx::GraphProto& graph) {
    std::unordered_set<std::string> removed;
    for (const auto& tensor : graph.initializer())
      if (is_orphan(tensor)) removed.insert(tensor.name());
    const auto is_removed = [&](const auto& named) { return removed.contains(named.name()); };
    erase_from(*graph.mutable_initializer(), is_removed);
    erase_from(*graph.mutable_input(), is_removed);
    erase_from(*graph.mutable_value_info(), is_removed);
  });
}

std::vector<fs::path> Document::data_files() const {
  std::set<fs::path> files;
  TensorWalk([&](const onnx::TensorProto& proto) {
    for (const auto& entry : proto.external_data())
      if (entry.key() == "location") files.insert(path_.parent_path() / entry.value());
  }).walk(*model_);
  return {files.begin(), files.end()};
}

void Document::save(const fs::path& path) const {
  onnx::ModelProto model = *model_;
  const fs::path data = data_path(path);
  std::ofstream file;
  int64_t end = 0;
  std::map<Strings, int64_t> offsets;  // By the old place, so that tied weights stay one.
  TensorWalk([&](onnx::TensorProto& proto) {
    if (!lies_elsewhere(proto)) return;
    const Tensor tensor = file_->tensor(proto);
    const int64_t length = tensor.byte_size();
    if (!is_external(proto) || length == 0) return hold_inline(tensor, proto);

    const int64_t next = round_up(end, kDataAlignment);
    Strings place{std::to_string(length)};
    for (const auto& entry : proto.external_data()) place.insert(place.end(), {entry.key(), entry.value()});
    const auto [entry, is_new] = offsets.try_emplace(std::move(place), next);
    point_to(data, entry->second, length, proto);
    if (!is_new) return;
    if (end == 0) file.open(data, std::ios::binary);
    file.seekp(next).write(reinterpret_cast<const char*>(tensor.bytes()), length);
    end = next + length;
  }).walk(model);
  if (end > 0) close(file, data);
  write_model(model, path);
}

void Document::save_hollow(const fs::path& path) const {
  onnx::ModelProto model = *model_;
  const fs::path data = data_path(path);
  int64_t longest = 1;
  TensorWalk([&](onnx::TensorProto& proto) {
    if (!lies_elsewhere(proto)) return;
    const Tensor tensor = file_->tensor(proto);
    const int64_t length = tensor.byte_size();
    if (length <= kLargestKept || tensor.type() == DType::i64) return hold_inline(tensor, proto);  // Or sparse indices.
    point_to(data, 0, length, proto);
    longest = std::max(longest, length);
  }).walk(model);
  std::ofstream file(data);
  close(file, data);
  fs::resize_file(data, longest);
  write_model(model, path);
}

}  // namespace ortx
