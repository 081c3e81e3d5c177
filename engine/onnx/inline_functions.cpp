#include "engine/onnx/inline_functions.h"

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <map>
#include <unordered_map>

namespace ortx {
namespace {

using Nodes = google::protobuf::RepeatedPtrField<onnx::NodeProto>;
using FreshName = std::function<std::string(const std::string&)>;

std::string canonical(const std::string& domain) { return domain == "ai.onnx" ? "" : domain; }

// One call: the function's nodes, with the caller's values and attributes, and new names for all else.
class Expansion {
 public:
  Expansion(const onnx::FunctionProto& function, const onnx::NodeProto& call, const FreshName& fresh_name)
      : function_(function), call_(call), fresh_name_(fresh_name) {}

  Nodes body() && {
    for (int i = 0; i < function_.input_size(); ++i)
      names_[function_.input(i)] = i < call_.input_size() ? call_.input(i) : "";
    std::vector<int> passed_through;  // Outputs that are inputs too, or are listed twice.
    for (int i = 0; i < call_.output_size(); ++i)
      if (!call_.output(i).empty() && !names_.emplace(function_.output(i), call_.output(i)).second)
        passed_through.push_back(i);

    Nodes nodes = function_.node();
    for (onnx::NodeProto& node : nodes) bind(node);
    for (const int i : passed_through) {
      onnx::NodeProto& copy = *nodes.Add();
      copy.set_op_type("Identity");
      copy.add_input(names_.at(function_.output(i)));
      copy.add_output(call_.output(i));
    }
    return nodes;
  }

 private:
  std::string inner_name(const std::string& name) const {
    constexpr size_t kLongestPrefix = 200;  // Calls nest, and each of their nodes has a copy.
    const std::string& caller = call_.name().empty() ? call_.op_type() : call_.name();
    return fresh_name_(caller.substr(0, kLongestPrefix) + "/" + name);
  }

  void rename(std::string& name) {
    const auto [entry, is_new] = names_.try_emplace(name);
    if (is_new) entry->second = inner_name(name);
    name = entry->second;
  }

  const onnx::AttributeProto* argument(const std::string& name) const {
    for (const auto* attributes : {&call_.attribute(), &function_.attribute_proto()})
      for (const auto& attribute : *attributes)
        if (attribute.name() == name) return &attribute;
    return nullptr;
  }

  void bind(onnx::NodeProto& node) {
    node.set_name(inner_name(node.name().empty() ? node.op_type() : node.name()));
    for (auto* names : {node.mutable_input(), node.mutable_output()})
      for (std::string& name : *names) rename(name);

    google::protobuf::RepeatedPtrField<onnx::AttributeProto> attributes;
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_g()) bind(*attribute.mutable_g());
      const auto* value = attribute.ref_attr_name().empty() ? &attribute : argument(attribute.ref_attr_name());
      if (value) (*attributes.Add() = *value).set_name(attribute.name());
    }
    node.mutable_attribute()->Swap(&attributes);
  }

  void bind(onnx::GraphProto& graph) {
    for (auto* ports : {graph.mutable_input(), graph.mutable_output(), graph.mutable_value_info()})
      for (auto& port : *ports) rename(*port.mutable_name());
    for (auto& tensor : *graph.mutable_initializer()) rename(*tensor.mutable_name());
    for (auto& tensor : *graph.mutable_sparse_initializer()) rename(*tensor.mutable_values()->mutable_name());
    for (onnx::NodeProto& node : *graph.mutable_node()) bind(node);
  }

  const onnx::FunctionProto& function_;
  const onnx::NodeProto& call_;
  const FreshName& fresh_name_;
  std::unordered_map<std::string, std::string> names_{{"", ""}};
};

class Inliner {
 public:
  Inliner(const onnx::ModelProto& model, const FreshName& fresh_name) : fresh_name_(fresh_name) {
    for (const auto& function : model.functions())
      functions_[{canonical(function.domain()), function.name(), function.overload()}] = &function;
  }

  void inline_in(onnx::GraphProto& graph) const {
    Nodes nodes;
    add_nodes(std::move(*graph.mutable_node()), nodes);
    graph.mutable_node()->Swap(&nodes);
  }

 private:
  void add_nodes(Nodes nodes, Nodes& result) const {
    for (onnx::NodeProto& node : nodes) {
      const auto called = functions_.find({canonical(node.domain()), node.op_type(), node.overload()});
      if (called != functions_.end()) {
        add_nodes(Expansion(*called->second, node, fresh_name_).body(), result);
        continue;
      }
      for (auto& attribute : *node.mutable_attribute())
        if (attribute.has_g()) inline_in(*attribute.mutable_g());
      *result.Add() = std::move(node);
    }
  }

  const FreshName& fresh_name_;
  std::map<std::tuple<std::string, std::string, std::string>, const onnx::FunctionProto*> functions_;
};

}  // namespace

void inline_local_functions(onnx::ModelProto& model, const FreshName& fresh_name) {
  Inliner(model, fresh_name).inline_in(*model.mutable_graph());
  for (const auto& function : model.functions())
    for (const auto& needed : function.opset_import()) {
      const auto is_it = [&](const auto& entry) { return canonical(entry.domain()) == canonical(needed.domain()); };
      if (std::none_of(model.opset_import().begin(), model.opset_import().end(), is_it))
        *model.add_opset_import() = needed;
    }
  model.clear_functions();
}

}  // namespace ortx
