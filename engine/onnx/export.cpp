#include "engine/onnx/export.h"

#include <onnx/onnx_pb.h>
// After the header above, which defines its macros.
#include <onnx/onnx-data.pb.h>

#include <unordered_set>

#include "engine/files/atomic_write.h"
#include "engine/onnx/proto_file.h"
#include "engine/onnx/schemas.h"
#include "engine/onnx/write_proto.h"

namespace ortx {
namespace {

void write_sequence(std::span<const Tensor> tensors, onnx::SequenceProto& proto) {
  proto.set_elem_type(onnx::SequenceProto::TENSOR);
  for (const Tensor& tensor : tensors) write_tensor(tensor, *proto.add_tensor_values());
}

void save(const std::filesystem::path& path, const google::protobuf::MessageLite& message) {
  if (message.ByteSizeLong() > std::numeric_limits<int>::max())
    throw UnsupportedError("{} would be larger than 2 GiB, which is protobuf's limit", path.string());
  write_file(path, {message.SerializeAsString()});
}

void save_value(const std::filesystem::path& path, const std::string& name, const Type& type, const Value& value) {
  onnx::OptionalProto proto;
  proto.set_name(name);
  proto.set_elem_type(type.sequence ? onnx::OptionalProto::SEQUENCE : onnx::OptionalProto::TENSOR);
  if (value.is_sequence()) {
    proto.mutable_sequence_value()->set_name(name);
    write_sequence(value.sequence(), *proto.mutable_sequence_value());
  } else if (value.is_tensor()) {
    proto.mutable_tensor_value()->set_name(name);
    write_tensor(value.tensor(), *proto.mutable_tensor_value());
  }
  if (type.optional) return save(path, proto);
  if (type.sequence) return save(path, proto.sequence_value());
  save(path, proto.tensor_value());
}

void write_shape(const Value& value, onnx::ValueInfoProto& port) {
  if (!value.is_tensor() || !port.type().has_tensor_type()) return;
  onnx::TensorShapeProto& shape = *port.mutable_type()->mutable_tensor_type()->mutable_shape();
  for (const int64_t size : value.tensor().shape()) shape.add_dim()->set_dim_value(size);
}

class Exporter {
 public:
  // `captures` names the graph's last inputs, which the file leaves implicit.
  void write_graph(const Graph& graph, std::span<const std::string> captures, onnx::GraphProto& proto) {
    std::unordered_map<ValueId, std::string> names{{kNoValue, ""}};
    const size_t own_inputs = graph.inputs.size() - captures.size();
    for (size_t i = 0; i < captures.size(); ++i) names[graph.inputs[own_inputs + i]] = captures[i];
    const auto name_of = [&](ValueId id) -> const std::string& {
      const auto [entry, is_new] = names.try_emplace(id);
      if (!is_new) return entry->second;
      entry->second = unique_name(graph.values[id].name);
      if (graph.is_constant(id)) {
        onnx::TensorProto& initializer = *proto.add_initializer();
        initializer.set_name(entry->second);
        write_tensor(graph.tensor(id), initializer);
      }
      return entry->second;
    };
    const auto write_port = [&](ValueId id, onnx::ValueInfoProto& port) {
      port.set_name(name_of(id));
      write_type(graph.type(id), *port.mutable_type());
    };

    proto.set_name(unique_name("graph"));
    for (size_t i = 0; i < own_inputs; ++i) write_port(graph.inputs[i], *proto.add_input());
    for (const Node& node : graph.nodes) {
      onnx::NodeProto& written = *proto.add_node();
      Strings inputs;
      for (const ValueId id : node.inputs) inputs.push_back(name_of(id));
      for (size_t i = 0; i < node.own_inputs(); ++i) written.add_input(inputs[i]);
      for (const ValueId id : node.outputs) written.add_output(name_of(id));
      write_operator(node, std::span(inputs).last(node.captures), written);
    }
    for (const ValueId id : graph.outputs) write_port(id, *proto.add_output());
  }

  // The model's opset, unless a function body brought in versions that are in force only at another.
  std::map<std::string, int> opsets(const std::map<std::string, int>& declared) const {
    std::map<std::string, int> newest_used{{"", 1}};
    for (const Origin* origin : origins_)
      newest_used[origin->domain] = std::max(newest_used[origin->domain], origin->version);
    for (auto& [domain, opset] : newest_used) {
      if (declared.contains(domain) && all_in_force(domain, declared.at(domain)))
        opset = declared.at(domain);
      else if (!all_in_force(domain, opset))
        throw UnsupportedError("no one opset has the versions of all the nodes to be saved");
    }
    return newest_used;
  }

 private:
  bool all_in_force(const std::string& domain, int opset) const {
    return std::ranges::all_of(origins_, [&](const Origin* origin) {
      const Schema* schema = find_schema(domain, origin->op, opset);
      return origin->domain != domain || (schema ? schema->version == origin->version : origin->version <= opset);
    });
  }

  std::string unique_name(const std::string& wanted) {
    std::string name = wanted;
    while (name.empty() || !taken_.insert(name).second) name = fmt::format("{}_{}", wanted, ++suffix_);
    return name;
  }

  void write_operator(const Node& node, std::span<const std::string> captures, onnx::NodeProto& proto) {
    ensure(!node.derived && !node.origins.empty(), "only a model's own nodes can be exported");
    const Origin& origin = *origins_.emplace_back(node.origins.front().get());
    proto.set_name(origin.name);
    proto.set_op_type(origin.op);
    proto.set_domain(origin.domain);
    const Strings subgraph_names = node.op ? node.op->subgraph_names() : Strings{};
    size_t graphs_seen = 0;
    for (const Attribute& attribute : origin.attributes) {
      onnx::AttributeProto& written = *proto.add_attribute();
      write_attribute(attribute, written);
      if (!std::holds_alternative<GraphAttribute>(attribute.value)) continue;
      const size_t index =
          node.op ? std::ranges::find(subgraph_names, attribute.name) - subgraph_names.begin() : graphs_seen++;
      write_graph(*node.subgraphs.at(index), captures, *written.mutable_g());
      // ONNX Runtime runs a loop only if its body declares the shapes of the counter and the condition.
      for (int i = 0; origin.op == "Loop" && i < std::min(2, written.g().input_size()); ++i)
        written.mutable_g()->mutable_input(i)->mutable_type()->mutable_tensor_type()->mutable_shape();
    }
  }

  std::unordered_set<std::string> taken_;
  int64_t suffix_ = 0;
  std::vector<const Origin*> origins_;
};

}  // namespace

int64_t ir_version_for(int opset) {
  constexpr std::array kFirstOpsets{19, 21, 23, 24, 25, 28};  // Of IR versions 9 and up.
  return 8 + std::ranges::count_if(kFirstOpsets, [&](int first) { return opset >= first; });
}

void export_test_case(const std::filesystem::path& folder, const Graph& graph, const std::map<std::string, int>& opsets,
                      const Values& inputs, const Values& outputs) {
  ensure(inputs.size() == graph.inputs.size() && outputs.size() == graph.outputs.size(),
         "an exported case needs a value for each input and output");
  onnx::ModelProto model;
  model.set_producer_name("ortx");
  onnx::GraphProto& proto = *model.mutable_graph();
  Exporter exporter;
  exporter.write_graph(graph, {}, proto);
  for (const auto& [domain, version] : exporter.opsets(opsets)) {
    onnx::OperatorSetIdProto& entry = *model.add_opset_import();
    entry.set_domain(domain);
    entry.set_version(version);
    if (domain.empty()) model.set_ir_version(ir_version_for(version));
  }

  const auto save_values = [&](std::string_view kind, const ValueIds& ids, const Values& values, auto& ports) {
    for (int i = 0, number = 0; i < std::ssize(ids); ++i) {
      write_shape(values[i], ports[i]);
      if (kind == "input" && graph.is_constant(ids[i])) continue;  // It is an initializer too.
      save_value(folder / "test_data_set_0" / fmt::format("{}_{}.pb", kind, number++), ports[i].name(),
                 graph.type(ids[i]), values[i]);
    }
  };
  save_values("input", graph.inputs, inputs, *proto.mutable_input());
  save_values("output", graph.outputs, outputs, *proto.mutable_output());
  save(folder / "model.onnx", model);  // Last, so that an interrupted export is not taken for a case.
}

}  // namespace ortx
