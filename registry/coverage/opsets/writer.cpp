#include "registry/coverage/opsets/writer.h"

#include "engine/onnx/schemas.h"

namespace ortx::opsets {
namespace {

bool is_same_value(const FileValue& a, const FileValue& b) { return a.name == b.name && a.is_given() == b.is_given(); }

// Rules change only numbers, texts and lists of integers in place.
bool is_same_attribute(const Attribute& a, const Attribute& b) {
  const auto agree = [&]<class T>(const T* ours) { return !ours || *ours == std::get<T>(b.value); };
  return a.name == b.name && a.value.index() == b.value.index() && agree(std::get_if<int64_t>(&a.value)) &&
         agree(std::get_if<std::string>(&a.value)) && agree(std::get_if<Ints>(&a.value));
}

bool is_same_node(const FileNode& a, const FileNode& b) {
  return a.op == b.op && std::ranges::equal(a.inputs, b.inputs, is_same_value) &&
         std::ranges::equal(a.outputs, b.outputs, is_same_value) &&
         std::ranges::equal(a.attributes, b.attributes, is_same_attribute);
}

// Only the original node's own operands have types that are certain.
void check_types(const Schema& schema, const std::vector<FormalOperand>& formals, const std::vector<FileValue>& values,
                 const std::vector<FileValue>& originals) {
  for (size_t i = 0; i < values.size(); ++i) {
    const DType type = values[i].type.element;
    if (type == DType::undefined || std::ranges::count(originals, values[i].name, &FileValue::name) == 0) continue;
    if (std::ranges::count(formal_operand(formals, i)->allowed, type, &Type::element) == 0)
      throw UnsupportedError("{}-{} does not have the type {}", schema.name, schema.version, type);
  }
}

}  // namespace

void drop_attribute(FileNode& node, std::string_view name) {
  std::erase_if(node.attributes, [&](const Attribute& attribute) { return attribute.name == name; });
}

void set_attribute(FileNode& node, Attribute attribute) {
  drop_attribute(node, attribute.name);
  node.attributes.push_back(std::move(attribute));
}

FileValue input_of(const FileNode& node, size_t position) {
  return position < node.inputs.size() ? node.inputs[position] : FileValue{};
}

void set_input(FileNode& node, size_t position, FileValue value) {
  node.inputs.resize(std::max(node.inputs.size(), position + 1));
  node.inputs[position] = std::move(value);
}

FileValue constant(Tensor tensor) {
  const DType type = tensor.type();
  return {.type = type, .constant = std::move(tensor)};
}

FileValue number_like(const FileValue& other, double number) {
  return constant(Tensor::scalar(element_type(other), number));
}

DType element_type(const FileValue& value) {
  if (value.type.element == DType::undefined) throw UnsupportedError("the type of \"{}\" is not known", value.name);
  return value.type.element;
}

int64_t known_rank(const FileValue& value) {
  if (value.constant) return value.constant->rank();
  if (!value.shape) throw UnsupportedError("the rank of \"{}\" is not known", value.name);
  return std::ssize(*value.shape);
}

const Tensor& known_value(const FileValue& value, std::string_view role) {
  if (!value.constant) throw UnsupportedError("its {} would have to be a constant", role);
  return *value.constant;
}

std::optional<int64_t> known_size(const FileValue& value, int64_t axis) {
  if (!value.constant && !value.shape) return std::nullopt;
  const int64_t rank = known_rank(value);
  if (axis < -rank || axis >= rank) return std::nullopt;
  if (axis < 0) axis += rank;
  return value.constant ? std::optional<int64_t>(value.constant->shape()[axis]) : (*value.shape)[axis].size;
}

Writer::Writer(const FileNode& original, Conversion& conversion)
    : conversion_(conversion),
      original_(original),
      prefix_((original.name.empty() ? original.op : original.name) + "/") {}

void Writer::add(FileNode node) {
  const int target = conversion_.opset;
  const bool rises = node.opset < target;
  const bool is_missing = !find_schema({}, node.op, target);
  if (find_opener(node.op) && (is_missing || conversion_.opens.contains(node.op))) return open(node);
  if (is_missing) throw UnsupportedError("opset {} has no {}, and ortx has no way to spell it out", target, node.op);

  const std::span<const Change> all = changes();
  for (size_t i = 0; i < all.size() && !node.op.empty(); ++i) {
    const Change& change = all[rises ? i : all.size() - 1 - i];
    const Rule& rule = rises ? change.up : change.down;
    const bool is_crossed = (node.opset < change.version) != (target < change.version);
    if (!rule || !is_crossed || std::ranges::count(change.ops, node.op) == 0) continue;
    rule(*this, node);
  }
  if (node.op.empty()) return;
  fit_to_schema(node);
  nodes_.push_back(std::move(node));
}

void Writer::open(FileNode& node) {
  const Opener& opener = *find_opener(node.op);
  for (const Attribute& attribute : node.attributes)
    if (std::ranges::count(opener.attributes, attribute.name) == 0)
      throw UnsupportedError("ortx has no way to spell out its attribute {}", attribute.name);
  conversion_.opened.insert(node.op);
  opener.write(*this, node);
}

void Writer::fit_to_schema(FileNode& node) {
  const Schema& schema = *find_schema({}, node.op, conversion_.opset);
  if (&schema == find_schema({}, node.op, node.opset)) return;
  const auto trim = [&](std::vector<FileValue>& values, size_t least, size_t most, std::string_view kind) {
    while (values.size() > most && !values.back().is_given()) values.pop_back();
    if (values.size() > most || values.size() < least)
      throw UnsupportedError("{}-{} cannot have {} {}", node.op, schema.version, values.size(), kind);
  };
  trim(node.inputs, schema.min_inputs, schema.max_inputs, "inputs");
  trim(node.outputs, schema.min_outputs, schema.max_outputs, "outputs");
  check_types(schema, schema.inputs, node.inputs, original_.inputs);
  check_types(schema, schema.outputs, node.outputs, original_.outputs);

  const auto is_foreign = [&](const Attribute& attribute) {
    if (std::ranges::binary_search(schema.attributes, attribute.name)) return false;
    if (is_neutral(attribute)) return true;
    throw UnsupportedError("{}-{} has no attribute {}", node.op, schema.version, attribute.name);
  };
  std::erase_if(node.attributes, is_foreign);
}

std::vector<FileValue> Writer::apply(const std::string& op, std::vector<FileValue> inputs,
                                     std::vector<Attribute> attributes, size_t outputs) {
  std::vector<FileValue> results;
  for (size_t i = 0; i < outputs; ++i)
    results.push_back({.name = conversion_.fresh_name(prefix_ + op + "_output"), .type = inputs.front().type});
  add({.name = conversion_.fresh_name(prefix_ + op),
       .op = op,
       .opset = kOpset,
       .inputs = std::move(inputs),
       .outputs = results,
       .attributes = std::move(attributes)});
  return results;
}

FileValue Writer::apply(const std::string& op, std::vector<FileValue> inputs, std::vector<Attribute> attributes) {
  FileValue result = apply(op, std::move(inputs), std::move(attributes), 1).front();
  if (op == "Shape") result.type = DType::i64;
  return result;
}

FileValue Writer::cast(const FileValue& value, DType type) {
  if (value.type == Type(type)) return value;
  FileValue result = apply("Cast", {value}, {{"to", static_cast<int64_t>(type)}});
  result.type = type;
  return result;
}

FileValue Writer::size(const FileValue& value, int64_t axis) {
  if (const std::optional<int64_t> size = known_size(value, axis)) return ints({*size});
  return apply("Gather", {apply("Shape", {value}), ints({axis})});
}

void Writer::replace(FileNode& node, const std::vector<FileValue>& results) {
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    const std::string& wanted = node.outputs[i].name;
    if (wanted.empty()) continue;
    const auto makes_it = [&](const FileNode& made) {
      return std::ranges::count(made.outputs, results.at(i).name, &FileValue::name) > 0;
    };
    const std::string given =
        std::ranges::any_of(nodes_, makes_it) ? results.at(i).name : apply("Identity", {results.at(i)}).name;
    for (FileNode& made : nodes_)
      for (auto* values : {&made.inputs, &made.outputs})
        for (FileValue& value : *values)
          if (value.name == given) value.name = wanted;
  }
  node.op.clear();
}

std::optional<std::vector<FileNode>> Writer::finish() && {
  if (nodes_.size() == 1 && is_same_node(nodes_.front(), original_)) return std::nullopt;
  // The last node answers for the original, if none has its name.
  const std::string& name = original_.name;
  if (!nodes_.empty() && std::ranges::count(nodes_, name, &FileNode::name) == 0) nodes_.back().name = name;
  return std::move(nodes_);
}

}  // namespace ortx::opsets
