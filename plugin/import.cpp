#include "plugin/import.h"

#include <algorithm>

#include "cuda_ops/kernel.h"
#include "engine/files/borrow.h"
#include "engine/files/external_data.h"
#include "engine/files/mapped_file.h"
#include "engine/graph/builder.h"
#include "plugin/attributes.h"

namespace ortx::plugin {
namespace {

using TypeInfo = std::unique_ptr<OrtTypeInfo, decltype(OrtApi::ReleaseTypeInfo)>;

Type read_type(const OrtTypeInfo* info) {
  const ONNXType kind = info ? get(api().GetOnnxTypeFromTypeInfo, info) : ONNX_TYPE_UNKNOWN;
  if (kind == ONNX_TYPE_TENSOR) {
    const auto number = get(api().GetTensorElementType, get(api().CastTypeInfoToTensorInfo, info));
    return number == ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED ? DType::undefined : dtype_of(number);
  }
  if (kind != ONNX_TYPE_SEQUENCE && kind != ONNX_TYPE_OPTIONAL) return {};
  const TypeInfo content(kind == ONNX_TYPE_SEQUENCE
                             ? get(api().GetSequenceElementType, get(api().CastTypeInfoToSequenceTypeInfo, info))
                             : get(api().GetOptionalContainedTypeInfo, get(api().CastTypeInfoToOptionalTypeInfo, info)),
                         api().ReleaseTypeInfo);
  const Type inner = read_type(content.get());
  if (kind == ONNX_TYPE_SEQUENCE) return inner.is_tensor() ? Type(inner.element, true) : Type{};
  return {inner.element, inner.sequence, true};
}

std::vector<Dimension> declared_axes(const OrtValueInfo* value) {
  const OrtTypeInfo* info = get(api().GetValueInfoTypeInfo, value);
  if (!info || get(api().GetOnnxTypeFromTypeInfo, info) != ONNX_TYPE_TENSOR) return {};
  const OrtTensorTypeAndShapeInfo* tensor = get(api().CastTypeInfoToTensorInfo, info);
  Ints sizes(get(api().GetDimensionsCount, tensor));
  std::vector<const char*> names(sizes.size());
  check(api().GetDimensions(tensor, sizes.data(), sizes.size()));
  check(api().GetSymbolicDimensions(tensor, names.data(), names.size()));

  std::vector<Dimension> axes;
  for (size_t i = 0; i < sizes.size(); ++i)
    axes.push_back(sizes[i] >= 0 ? Dimension{.size = sizes[i]} : Dimension{.name = names[i] ? names[i] : ""});
  return axes;
}

ValueInfos without_trailing_omissions(ValueInfos operands, size_t at_least) {
  while (operands.size() > at_least && !operands.back()) operands.pop_back();
  return operands;
}

std::map<std::string, const OrtGraph*> subgraphs_of(const OrtNode* node) {
  std::vector<const OrtGraph*> graphs(get(api().Node_GetNumSubgraphs, node));
  std::vector<const char*> names(graphs.size());
  if (!graphs.empty()) check(api().Node_GetSubgraphs(node, graphs.data(), graphs.size(), names.data()));
  std::map<std::string, const OrtGraph*> result;
  for (size_t i = 0; i < graphs.size(); ++i) result[names[i]] = graphs[i];
  return result;
}

ValueInfos inputs_of(const OrtGraph* graph) { return list(api().Graph_GetNumInputs, api().Graph_GetInputs, graph); }
ValueInfos outputs_of(const OrtGraph* graph) { return list(api().Graph_GetNumOutputs, api().Graph_GetOutputs, graph); }

std::shared_ptr<Origin> identify(const OrtNode* node) {
  auto origin = std::make_shared<Origin>(get(api().Node_GetName, node), get(api().Node_GetOperatorType, node),
                                         get(api().Node_GetDomain, node), get(api().Node_GetSinceVersion, node));
  if (origin->name.empty()) origin->name = fmt::format("{}_{}", origin->op, get(api().Node_GetId, node));
  if (origin->domain == "ai.onnx") origin->domain.clear();
  // ONNX Runtime has this operator, with the same meaning, at opsets older than its schema.
  if (origin->domain.empty() && origin->op == "LayerNormalization") origin->version = std::max(origin->version, 17);
  return origin;
}

// ONNX Runtime loads external data only through the graph that owns the weight. Where only a subgraph is ours, the
// file is read here.
Tensor read_weight(const OrtValueInfo* weight, const std::filesystem::path& model) {
  const std::unique_ptr<OrtExternalInitializerInfo, decltype(api().ReleaseExternalInitializerInfo)> external(
      get(api().ValueInfo_IsFromOuterScope, weight) ? get(api().ValueInfo_GetExternalInitializerInfo, weight) : nullptr,
      api().ReleaseExternalInitializerInfo);
  if (!external) return copy_on_host(borrow(get(api().ValueInfo_GetInitializerValue, weight)));

  Shape shape;
  for (const Dimension& axis : declared_axes(weight)) shape.emplace_back(axis.size.value_or(0));
  const Tensor declared = Tensor::placeholder(type_of(weight).element, shape);
  const std::string location = api().ExternalInitializerInfo_GetFilePath(external.get());
  const int64_t offset = api().ExternalInitializerInfo_GetFileOffset(external.get());
  return with_context([&] { return fmt::format("external data \"{}\"", location); },
                      [&] {
                        const MappedFile file(resolve_external(model, location));
                        if (offset < 0 || std::cmp_greater(checked_add(offset, declared.byte_size()), file.size()))
                          throw ModelError("the file is too short for \"{}\"", name_of(weight));
                        return copy_on_host(borrow_tensor(declared.type(), shape, file.share(offset)));
                      });
}

// The names of one graph.
class Scope {
 public:
  // With `replaced`, it only tries the nodes: no weight is read, and any name from outside is taken for an input.
  Scope(GraphBuilder& builder, Scope* parent, ReplacedWeights* replaced)
      : builder_(builder), parent_(parent), replaced_(replaced), reads_weights_(!replaced) {}

  void add_input(const OrtValueInfo* value, Type type) {
    names_[name_of(value)] = builder_.add_input(name_of(value), type);
  }
  void add_output(const OrtValueInfo* value) { builder_.add_output(find(value)); }
  void add_nodes(const OrtGraph* graph) {
    if (reads_weights_) model_path_ = get(api().Graph_GetModelPath, graph);
    for (const OrtNode* node : list(api().Graph_GetNumNodes, api().Graph_GetNodes, graph)) add_node(node);
  }

  // Throws UnsupportedError, with the reason, unless the node has a CUDA kernel.
  void add_node(const OrtNode* source) {
    const std::shared_ptr<Origin> origin = identify(source);
    const OpDefinition* definition = operator_table().find(origin->domain, origin->op);
    if (!definition || std::ranges::count(definition->versions, origin->version) == 0)
      throw UnsupportedError("{}-{}: ortx has no such operator", origin->op, origin->version);
    if (origin->op == "ZipMap") throw UnsupportedError("ONNX Runtime's maps live on the CPU");
    const auto subgraphs = subgraphs_of(source);
    const ValueInfos inputs = list(api().Node_GetNumInputs, api().Node_GetInputs, source);
    const ValueInfos outputs = without_trailing_omissions(plugin::outputs_of(source), 1);
    Node node{.origins = {origin}};
    for (const OrtValueInfo* input : subgraphs.empty() ? without_trailing_omissions(inputs, 0) : inputs)
      node.inputs.push_back(find(input));
    std::vector<Attribute> attributes = read_attributes(source);
    for (const auto& [name, graph] : subgraphs)
      attributes.push_back({name, GraphAttribute{inputs_of(graph).size(), outputs_of(graph).size()}});
    node.op = bind_operator(*definition, {std::move(attributes), node.inputs.size(), outputs.size()}, origin->version);
    // Outer weights are read once, through the graph that owns them.
    if (reads_weights_)
      for (const OrtValueInfo* outer : list(api().Node_GetNumImplicitInputs, api().Node_GetImplicitInputs, source))
        find(outer);
    add_subgraphs(node, subgraphs);

    const Types types = infer_types(builder_.graph(), node);
    if (types.size() < outputs.size()) throw UnsupportedError("it has more outputs than ortx gives");
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (const DType theirs = outputs[i] ? type_of(outputs[i]).element : DType::undefined;
          theirs != DType::undefined && theirs != types[i].element)
        throw UnsupportedError("output {} is {} for ONNX Runtime, but {} for ortx", i, theirs, types[i]);
      node.outputs.push_back(
          outputs[i] ? names_[name_of(outputs[i])] = builder_.add_value(name_of(outputs[i]), types[i]) : kNoValue);
    }
    if (const Verdict covered = cuda::kernel_table().covers(builder_.graph(), node); !covered)
      throw UnsupportedError("{}", covered.reason);
    builder_.add_node(std::move(node));
  }

 private:
  ValueId find(const OrtValueInfo* value) {
    if (!value) return kNoValue;
    const std::string name = name_of(value);
    if (const auto found = names_.find(name); found != names_.end()) return found->second;
    if (parent_ && get(api().ValueInfo_IsFromOuterScope, value))
      return builder_.capture(parent_->builder_, parent_->find_outer(value));
    return find_outer(value);
  }

  // `value` may be a subgraph's own description of a value of this graph.
  ValueId find_outer(const OrtValueInfo* value) {
    const std::string name = name_of(value);
    if (const auto found = names_.find(name); found != names_.end()) return found->second;
    const Type type = type_of(value);
    if (type.element == DType::undefined || type.element == DType::string)
      throw UnsupportedError("\"{}\" is of no type that the GPU holds", name);
    const bool is_weight = get(api().ValueInfo_IsConstantInitializer, value);
    if (is_weight && reads_weights_) return names_[name] = builder_.add_constant(name, read_weight(value, model_path_));
    if (is_weight && replaced_->contains(name)) throw UnsupportedError("add_initializer replaces \"{}\"", name);
    if (parent_ && !is_weight) return builder_.capture(parent_->builder_, parent_->find_outer(value));
    if (reads_weights_) throw ModelError("ONNX Runtime gives no source for \"{}\"", name);
    return names_[name] = builder_.add_value(name, type);
  }

  void add_subgraphs(Node& node, const std::map<std::string, const OrtGraph*>& graphs) {
    const Strings names = node.op->subgraph_names();
    if (names.empty()) return;
    std::vector<GraphBuilder> builders(names.size(), GraphBuilder(&builder_));
    for (size_t i = 0; i < names.size(); ++i) {
      const OrtGraph* graph = graphs.at(names[i]);
      const ValueInfos inputs = inputs_of(graph);
      Types passed = node.op->subgraph_input_types(i, builder_.graph().types(node.inputs));
      if (passed.size() != inputs.size())
        throw ModelError("{} has {} inputs, but is passed {}", names[i], inputs.size(), passed.size());
      Scope inner(builders[i], this, replaced_);
      for (size_t k = 0; k < inputs.size(); ++k) {
        passed[k].optional |= type_of(inputs[k]).optional;
        inner.add_input(inputs[k], passed[k]);
      }
      inner.add_nodes(graph);
      for (const OrtValueInfo* output : outputs_of(graph)) inner.add_output(output);
    }
    builder_.attach_subgraphs(node, builders);
  }

  GraphBuilder& builder_;
  Scope* parent_;
  ReplacedWeights* replaced_;
  bool reads_weights_;
  std::filesystem::path model_path_;
  std::unordered_map<std::string, ValueId> names_;
};

}  // namespace

ValueInfos inputs_of(const OrtNode* node) {
  ValueInfos inputs = list(api().Node_GetNumInputs, api().Node_GetInputs, node);
  std::ranges::copy(list(api().Node_GetNumImplicitInputs, api().Node_GetImplicitInputs, node),
                    std::back_inserter(inputs));
  return inputs;
}

ValueInfos outputs_of(const OrtNode* node) { return list(api().Node_GetNumOutputs, api().Node_GetOutputs, node); }

std::string name_of(const OrtValueInfo* value) { return get(api().GetValueInfoName, value); }

Type type_of(const OrtValueInfo* value) {
  try {
    return read_type(get(api().GetValueInfoTypeInfo, value));
  } catch (const ModelError&) {
    return {};
  }
}

Verdict covers(const OrtNode* node, ReplacedWeights& replaced) {
  GraphBuilder builder;
  try {
    Scope(builder, nullptr, &replaced).add_node(node);
    return yes();
  } catch (const Error& error) {
    return no("{}", error.what());
  }
}

Graph import_graph(const OrtGraph* graph, const OrtNode* fused) {
  GraphBuilder builder;
  Scope scope(builder, nullptr, nullptr);
  for (const OrtValueInfo* input : plugin::inputs_of(fused)) {
    scope.add_input(input, type_of(input));
    builder.declare_axes(builder.graph().inputs.size() - 1, declared_axes(input));
  }
  scope.add_nodes(graph);
  for (const OrtValueInfo* output : plugin::outputs_of(fused)) scope.add_output(output);
  return builder.finish();
}

}  // namespace ortx::plugin
