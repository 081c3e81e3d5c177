#include "engine/onnx/import.h"

#include <onnx/onnx_pb.h>

#include <unordered_set>

#include "engine/graph/builder.h"
#include "engine/onnx/function_body.h"
#include "engine/onnx/node_order.h"
#include "engine/onnx/proto_file.h"
#include "engine/onnx/signature.h"

namespace ortx {
namespace {

template <class Message>
using Repeated = google::protobuf::RepeatedPtrField<Message>;
using Opsets = std::map<std::string, int>;

std::string canonical_domain(const std::string& domain) { return domain == "ai.onnx" ? "" : domain; }

// A domain that is imported twice has the higher version.
Opsets read_opsets(const Repeated<onnx::OperatorSetIdProto>& imports) {
  Opsets opsets;
  for (const auto& entry : imports) {
    const std::string domain = canonical_domain(entry.domain());
    if (domain.empty() && entry.version() < 1)
      throw ModelError("the opset is {}, but must be 1 or more", entry.version());
    const auto version = static_cast<int>(std::clamp<int64_t>(entry.version(), 1, std::numeric_limits<int>::max()));
    opsets[domain] = std::max(opsets[domain], version);
  }
  return opsets;
}

// Adds the names that a node reads, itself or in its subgraphs.
void add_reads(const onnx::NodeProto& node, std::vector<std::string_view>& reads) {
  reads.insert(reads.end(), node.input().begin(), node.input().end());
  for (const auto& attribute : node.attribute()) {
    if (!attribute.has_g()) continue;
    const onnx::GraphProto& graph = attribute.g();
    std::unordered_set<std::string_view> settled;
    std::vector<std::string_view> used;
    for (const auto& input : graph.input()) settled.insert(input.name());
    for (const auto& tensor : graph.initializer()) settled.insert(tensor.name());
    for (const auto& tensor : graph.sparse_initializer()) settled.insert(tensor.values().name());
    for (const auto& output : graph.output()) used.push_back(output.name());
    for (const auto& inner : graph.node()) {
      settled.insert(inner.output().begin(), inner.output().end());
      add_reads(inner, used);
    }
    for (const std::string_view name : used)
      if (settled.insert(name).second) reads.push_back(name);
  }
}

// The start of the names of the nodes inside a node. Its length is bounded, since each of them has a copy.
std::string prefix_within(std::string_view name) {
  constexpr size_t kLongest = 200;
  return name.size() <= kLongest ? fmt::format("{}/", name)
                                 : fmt::format("...{}/", name.substr(name.size() - kLongest));
}

struct Scope;

// An attribute's value, and the scope it was written in, whose names a graph may capture.
struct Argument {
  std::string_view name;
  const onnx::AttributeProto* value;
  const Scope* scope;
};
using Arguments = std::vector<Argument>;

const Argument* find_argument(const Arguments& arguments, std::string_view name) {
  const auto found = std::ranges::find(arguments, name, &Argument::name);
  return found == arguments.end() ? nullptr : &*found;
}

// The model's graph or one call of a function, with the subgraphs written in it.
struct Frame {
  Opsets opsets;
  Arguments arguments;
  std::shared_ptr<const Origin> caller;
};

// The names of one graph or one function call. A call adds its nodes to its caller's graph.
struct Scope {
  GraphBuilder& builder;
  const Frame& frame;
  const Scope* parent = nullptr;
  std::string prefix;
  int64_t depth = 0;
  std::unordered_map<std::string_view, ValueId> names;

  void define(std::string_view name, ValueId id) {
    if (!name.empty() && !names.emplace(name, id).second)
      throw ModelError("the value \"{}\" is defined more than once", name);
  }
  // Tools that merge graphs repeat an initializer that both had.
  void define_constant(const std::string& name, const Tensor& tensor) {
    const auto earlier = names.find(name);
    if (earlier == names.end() || !identical(builder.graph().tensor(earlier->second), tensor))
      define(name, builder.add_constant(name, tensor));
  }
  ValueId find(std::string_view name) const {
    if (name.empty()) return kNoValue;
    for (const Scope* scope = this; scope; scope = scope->parent)
      if (const auto found = scope->names.find(name); found != scope->names.end())
        return builder.capture(scope->builder, found->second);
    throw ModelError("the value \"{}\" is not an input, an initializer or any node's output", name);
  }
};

// A node on its way into the graph.
struct Call {
  const onnx::NodeProto& proto;
  std::shared_ptr<Origin> origin;
  int opset = 0;
  Resolution resolution;
  Arguments arguments;
  ValueIds inputs;
  size_t output_count = 0;
};

class Importer {
 public:
  Importer(ProtoFile file, const OperatorTable& operators, const ImportOptions& options)
      : file_(std::move(file)), operators_(operators), options_(options) {
    file_.parse(MessageKind::model, model_, options);
    for (const auto& function : model_.functions())
      if (!functions_
               .emplace(FunctionKey(canonical_domain(function.domain()), function.name(), function.overload()),
                        &function)
               .second)
        throw ModelError("the function \"{}\" is defined more than once", function.name());
  }

  Model import() {
    const onnx::GraphProto& graph = model_.graph();
    Frame frame{read_opsets(model_.opset_import())};
    if (model_.ir_version() > 0 && model_.ir_version() < 3) frame.opsets.emplace("", 1);  // From before opsets.
    if (!functions_.empty()) expanded_size(graph.node(), 0);

    Model model{.opsets = frame.opsets};
    Types input_types;
    for (const auto* input : formal_inputs(graph)) {
      model.inputs.push_back(port("input", *input));
      input_types.push_back(model.inputs.back().type);
    }
    GraphBuilder builder;
    Scope scope{builder, frame};
    add_graph(graph, input_types, scope);
    if (graph.output().empty()) throw ModelError("the graph has no outputs");
    for (const auto* input : formal_inputs(graph)) check_input_type(*input);
    for (int i = 0; i < graph.output_size(); ++i) {
      Port& output = model.outputs.emplace_back(port("output", graph.output(i)));
      const Type inferred = builder.graph().type(builder.graph().outputs[i]);
      if (inferred.element != output.type.element || inferred.sequence != output.type.sequence) output.type = inferred;
    }
    for (size_t i = 0; i < model.inputs.size(); ++i)
      if (model.inputs[i].shape) builder.declare_axes(i, *model.inputs[i].shape);
    model.graph = std::make_shared<const Graph>(builder.finish());
    if (options_.opset) model.opsets[""] = *options_.opset;
    return model;
  }

 private:
  using FunctionKey = std::tuple<std::string, std::string_view, std::string_view>;

  static Port port(std::string_view kind, const onnx::ValueInfoProto& proto) {
    if (proto.name().empty()) throw ModelError("an {} of the graph has no name", kind);
    return with_context([&] { return fmt::format("{} \"{}\"", kind, proto.name()); }, [&] { return read_port(proto); });
  }

  // A model with gaps may have inputs such as maps, so that its gaps can be listed.
  void check_input_type(const onnx::ValueInfoProto& input) const {
    const onnx::TypeProto& type = input.type();
    if (read_type(type).element != DType::undefined) return;
    if (type.has_tensor_type() || type.value_case() == onnx::TypeProto::VALUE_NOT_SET)
      throw ModelError("input \"{}\" has no element type", input.name());
    if (!has_gap_)
      throw UnsupportedError("input \"{}\" is not a tensor, a sequence of tensors or an optional", input.name());
  }

  const onnx::FunctionProto* local_function(const onnx::NodeProto& node) const {
    if (functions_.empty()) return nullptr;
    const std::string domain = canonical_domain(node.domain());
    const auto found = functions_.find({domain, node.op_type(), node.overload()});
    return found == functions_.end() || operators_.find(domain, node.op_type()) ? nullptr : found->second;
  }

  // Counts without expanding, since a few functions that each call the next twice make billions of nodes.
  int64_t expanded_size(const Repeated<onnx::NodeProto>& nodes, int64_t depth) {
    check_nesting(depth, options_);
    constexpr int64_t kCounting = -1;
    int64_t size = 0;
    for (const auto& node : nodes) {
      size = checked_add(size, 1);
      for (const auto& attribute : node.attribute())
        if (attribute.has_g()) size = checked_add(size, expanded_size(attribute.g().node(), depth + 1));
      if (const onnx::FunctionProto* function = local_function(node)) {
        const auto [entry, is_new] = function_sizes_.try_emplace(function, kCounting);
        if (is_new) entry->second = expanded_size(function->node(), depth + 1);
        if (entry->second == kCounting) throw ModelError("the function \"{}\" is recursive", function->name());
        size = checked_add(size, entry->second);
      }
      check_node_count(size, options_);
    }
    return size;
  }

  void add_graph(const onnx::GraphProto& graph, const Types& input_types, Scope& scope) {
    const auto inputs = formal_inputs(graph);
    for (size_t i = 0; i < inputs.size(); ++i)
      scope.define(inputs[i]->name(), scope.builder.add_input(inputs[i]->name(), input_types[i]));
    for (const auto& tensor : graph.initializer()) scope.define_constant(tensor.name(), file_.tensor(tensor));
    for (const auto& tensor : graph.sparse_initializer())
      scope.define_constant(tensor.values().name(), file_.tensor(tensor));
    add_nodes(graph.node(), scope);
    for (const auto& output : graph.output()) {
      const Type declared = port("output", output).type;
      const ValueId id = with_context([] { return "the graph's outputs"; }, [&] { return scope.find(output.name()); });
      if (id == kNoValue) throw ModelError("output \"{}\" is an input that the function's caller omits", output.name());
      scope.builder.add_output(id, declared);
    }
  }

  void add_nodes(const Repeated<onnx::NodeProto>& nodes, Scope& scope) {
    check_nesting(scope.depth, options_);
    std::vector<NodeNames> names;
    for (const auto& node : nodes) {
      names.push_back({.writes = {node.output().begin(), node.output().end()}});
      add_reads(node, names.back().reads);
    }
    for (const size_t index : running_order(names)) {
      check_node_count(++node_count_, options_);
      Call call = identify(nodes[static_cast<int>(index)], index, scope);
      with_context([&] { return describe(*call.origin); }, [&] { add_call(call, scope); });
    }
  }

  Call identify(const onnx::NodeProto& proto, size_t index, const Scope& scope) const {
    Call call{proto, std::make_shared<Origin>()};
    Origin& origin = *call.origin;
    origin.op = proto.op_type();
    origin.domain = canonical_domain(proto.domain());
    origin.caller = scope.frame.caller;
    origin.name = proto.name().empty() ? fmt::format("{}{}_{}", scope.prefix, origin.op, index)
                  : origin.caller      ? prefix_within(origin.caller->name) + proto.name()
                                       : proto.name();
    if (origin.op.empty()) throw ModelError("node \"{}\" names no operator", origin.name);
    const auto opset = scope.frame.opsets.find(origin.domain);
    if (opset == scope.frame.opsets.end() && origin.domain.empty())
      throw ModelError("the model declares no opset of ai.onnx, which node \"{}\" needs; is the file truncated?",
                       origin.name);
    call.opset = opset == scope.frame.opsets.end() ? 1 : opset->second;
    // ONNX Runtime's optimiser writes this operator, with the same meaning, into models older than its schema.
    if (origin.domain.empty() && origin.op == "LayerNormalization") call.opset = std::max(call.opset, 17);
    call.resolution = resolve_operator(operators_, origin.domain, origin.op, call.opset);
    origin.version = call.resolution.version;
    return call;
  }

  void add_call(Call& call, Scope& scope) {
    for (const std::string& name : call.proto.input()) call.inputs.push_back(scope.find(name));
    read_attributes(call, scope);
    const onnx::FunctionProto* function = local_function(call.proto);
    const Schema* schema = function ? nullptr : call.resolution.schema;
    drop_omitted_operands(call, schema);
    if (function) return expand(*function, call, scope, nullptr);

    if (schema)
      check_signature(*schema, scope.builder.graph(), call.inputs, call.output_count, call.origin->attributes);
    if (schema && schema->has_function && inlines(call, scope) && expand_standard(call, scope)) return;
    add_node(call, scope);
  }

  bool inlines(const Call& call, const Scope& scope) const {
    const bool by_default = !call.resolution.definition;
    if (!options_.inlines) return by_default;
    return options_.inlines(*call.resolution.schema, scope.builder.graph().types(call.inputs)).value_or(by_default);
  }

  void read_attributes(Call& call, const Scope& scope) {
    std::unordered_set<std::string_view> seen;
    for (const auto& attribute : call.proto.attribute()) {
      if (!seen.insert(attribute.name()).second) throw ModelError("attribute \"{}\" is given twice", attribute.name());
      if (attribute.name().starts_with("__")) continue;  // ONNX keeps these for tools' own notes.
      Argument argument{attribute.name(), &attribute, &scope};
      if (!attribute.ref_attr_name().empty()) {
        if (!scope.frame.caller)
          throw ModelError("attribute \"{}\" refers to that of a function, outside any", argument.name);
        const Argument* passed = find_argument(scope.frame.arguments, attribute.ref_attr_name());
        if (!passed) continue;
        argument = {attribute.name(), passed->value, passed->scope};
      }
      call.arguments.push_back(argument);
      if (auto value = file_.attribute(attribute.name(), *argument.value))
        call.origin->attributes.push_back(*std::move(value));
      else if (call.resolution.definition)
        throw ModelError("attribute \"{}\" is a list of tensors, graphs or types, which it cannot be", argument.name);
    }
  }

  static void drop_omitted_operands(Call& call, const Schema* schema) {
    std::vector<bool> present;
    for (const ValueId id : call.inputs) present.push_back(id != kNoValue);
    call.inputs.resize(listed_operands(present, schema ? &schema->inputs : nullptr, schema ? schema->min_inputs : 0));
    present.clear();
    for (const std::string& name : call.proto.output()) present.push_back(!name.empty());
    call.output_count = listed_operands(present, schema ? &schema->outputs : nullptr, schema ? schema->min_outputs : 1);
  }

  bool expand_standard(const Call& call, Scope& scope) {
    onnx::NodeProto node;
    for (const ValueId id : call.inputs) node.add_input(id == kNoValue ? "" : "input");
    for (size_t i = 0; i < call.output_count; ++i) node.add_output(call.proto.output(static_cast<int>(i)));
    for (const Argument& argument : call.arguments) (*node.add_attribute() = *argument.value).set_name(argument.name);
    const Schema& schema = *call.resolution.schema;
    for (const Argument& argument : call.arguments)
      if (!std::ranges::binary_search(schema.attributes, argument.name))
        throw ModelError("unknown attribute \"{}\"", argument.name);
    onnx::FunctionProto body;
    if (!build_function_body(schema, call.opset, node, scope.builder.graph().types(call.inputs), body)) return false;
    // A body may hold a copy of one of the node's subgraphs, which still sees the names around the node.
    expand(body, call, scope, &scope);
    return true;
  }

  void expand(const onnx::FunctionProto& function, const Call& call, Scope& scope, const Scope* parent) {
    if (std::ssize(call.inputs) > function.input_size() || std::cmp_greater(call.output_count, function.output_size()))
      throw ModelError("it has {} inputs and {} outputs, but its function has {} and {}", call.inputs.size(),
                       call.output_count, function.input_size(), function.output_size());
    Frame frame{read_opsets(function.opset_import()), call.arguments, call.origin};
    frame.opsets.insert(scope.frame.opsets.begin(), scope.frame.opsets.end());
    Scope body{scope.builder, frame, parent, prefix_within(call.origin->name), scope.depth + 1};
    for (const auto& fallback : function.attribute_proto())
      frame.arguments.push_back({fallback.name(), &fallback, &body});
    for (int i = 0; i < function.input_size(); ++i)
      body.define(function.input(i), i < std::ssize(call.inputs) ? call.inputs[i] : kNoValue);

    const auto first_own = static_cast<ValueId>(scope.builder.graph().values.size());
    add_nodes(function.node(), body);
    for (int i = 0; std::cmp_less(i, call.output_count); ++i) {
      const std::string& name = call.proto.output(i);
      if (name.empty()) continue;
      const ValueId id = body.find(function.output(i));
      if (id >= first_own) scope.builder.rename(id, value_name(name, scope));
      scope.define(name, id);
    }
  }

  static std::string value_name(const std::string& name, const Scope& scope) {
    return scope.frame.caller ? scope.prefix + name : name;
  }

  // Leaves the node without an operator, and with the reason, if ortx has none for it.
  OpPtr bind(const Call& call) const {
    Origin& origin = *call.origin;
    origin.gap = call.resolution.gap;
    if (!call.resolution.definition) return nullptr;
    try {
      return bind_operator(*call.resolution.definition, {origin.attributes, call.inputs.size(), call.output_count},
                           origin.version);
    } catch (const UnsupportedError& error) {
      origin.gap = error.what();
      return nullptr;
    }
  }

  void add_node(const Call& call, Scope& scope) {
    Node node{.op = bind(call), .inputs = call.inputs, .origins = {call.origin}};
    add_subgraphs(call, node, scope);
    const Schema* schema = call.resolution.schema;
    Types types;
    try {
      types = output_types(schema, scope.builder.graph(), node, call.output_count);
    } catch (const UnsupportedError& error) {
      node.op = nullptr;
      call.origin->gap = error.what();
      types = output_types(schema, scope.builder.graph(), node, call.output_count);
    }
    for (size_t i = 0; i < call.output_count; ++i) {
      const std::string& name = call.proto.output(static_cast<int>(i));
      // An operator writes its required outputs even if nothing names them.
      const bool optional =
          schema ? formal_operand(schema->outputs, i)->presence == FormalOperand::Presence::optional : i > 0;
      node.outputs.push_back(name.empty() && optional ? kNoValue
                                                      : scope.builder.add_value(value_name(name, scope), types[i]));
      scope.define(name, node.outputs.back());
    }
    if (options_.opset && call.origin->domain.empty()) move_to_opset(*call.origin, node, *options_.opset);
    has_gap_ |= !node.op;
    scope.builder.add_node(std::move(node));
  }

  void move_to_opset(Origin& origin, Node& node, int opset) const {
    const Resolution there = resolve_operator(operators_, origin.domain, origin.op, opset);
    origin.version = there.version;
    if (there.definition) return;
    origin.gap = there.gap;
    node.op = nullptr;
  }

  void add_subgraphs(const Call& call, Node& node, Scope& scope) {
    Strings names = node.op ? node.op->subgraph_names() : Strings{};
    for (const Argument& argument : call.arguments)
      if (!node.op && argument.value->has_g()) names.emplace_back(argument.name);
    if (names.empty()) return;

    std::vector<GraphBuilder> builders(names.size(), GraphBuilder(&scope.builder));
    for (size_t i = 0; i < names.size(); ++i) {
      const Argument* argument = find_argument(call.arguments, names[i]);
      if (!argument || !argument->value->has_g()) throw ModelError("attribute \"{}\" must be a graph", names[i]);
      const onnx::GraphProto& graph = argument->value->g();
      Scope inner{builders[i], argument->scope->frame, argument->scope,
                  prefix_within(prefix_within(call.origin->name) + names[i]), scope.depth + 1};
      with_context([&] { return names[i]; }, [&] { add_graph(graph, subgraph_inputs(graph, i, node, scope), inner); });
    }
    scope.builder.attach_subgraphs(node, builders);
  }

  // What the operator passes, or else what the subgraph declares.
  static Types subgraph_inputs(const onnx::GraphProto& graph, size_t index, const Node& node, const Scope& scope) {
    Types types;
    for (const auto* input : formal_inputs(graph)) types.push_back(port("input", *input).type);
    const Graph& outer = scope.builder.graph();
    if (!node.op || !has_known_types(outer, node.inputs)) return types;
    Types passed = node.op->subgraph_input_types(index, outer.types(node.inputs));
    if (passed.size() != types.size())
      throw ModelError("the graph has {} inputs, but is passed {}", types.size(), passed.size());
    for (size_t i = 0; i < types.size(); ++i) passed[i].optional |= types[i].optional;
    return passed;
  }

  ProtoFile file_;
  const OperatorTable& operators_;
  const ImportOptions& options_;
  google::protobuf::Arena arena_;
  onnx::ModelProto& model_ = *google::protobuf::Arena::Create<onnx::ModelProto>(&arena_);
  std::map<FunctionKey, const onnx::FunctionProto*> functions_;
  std::map<const onnx::FunctionProto*, int64_t> function_sizes_;
  int64_t node_count_ = 0;
  bool has_gap_ = false;
};

}  // namespace

Model import_model(const std::filesystem::path& path, const OperatorTable& operators, const ImportOptions& options) {
  return with_context([&] { return path.string(); },
                      [&] { return Importer(ProtoFile(path), operators, options).import(); });
}

Model import_model_bytes(std::string bytes, const OperatorTable& operators, const ImportOptions& options) {
  return Importer(ProtoFile(MappedFile::holding(std::move(bytes))), operators, options).import();
}

}  // namespace ortx
