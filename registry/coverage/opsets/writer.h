// What the rules of conversion write nodes with.
#pragma once

#include <algorithm>

#include "registry/coverage/opsets/convert.h"

namespace ortx::opsets {

template <class T>
std::optional<T> find_attribute(const FileNode& node, std::string_view name) {
  const auto found = std::ranges::find(node.attributes, name, &Attribute::name);
  const T* value = found == node.attributes.end() ? nullptr : std::get_if<T>(&found->value);
  return value ? std::optional(*value) : std::nullopt;
}

template <class T>
T attribute_or(const FileNode& node, std::string_view name, std::type_identity_t<T> fallback) {
  return find_attribute<T>(node, name).value_or(std::move(fallback));
}

void drop_attribute(FileNode& node, std::string_view name);
void set_attribute(FileNode& node, Attribute attribute);
FileValue input_of(const FileNode& node, size_t position);  // It may be omitted.
void set_input(FileNode& node, size_t position, FileValue value);

FileValue constant(Tensor tensor);
inline FileValue ints(const Ints& values) { return constant(Tensor::ints(values)); }
FileValue number_like(const FileValue& other, double number);

// These throw UnsupportedError for what is not known before the model runs.
DType element_type(const FileValue& value);
int64_t known_rank(const FileValue& value);
const Tensor& known_value(const FileValue& value, std::string_view role);
std::optional<int64_t> known_size(const FileValue& value, int64_t axis);

// Collects the nodes that take the place of one.
class Writer {
 public:
  static constexpr int kOpset = 17;  // The terms of `apply`.

  Writer(const FileNode& original, Conversion& conversion);

  // Converts a node from its own opset, and adds the result.
  void add(FileNode node);
  // The same for a new node. Its results are taken to have the type of its first input.
  FileValue apply(const std::string& op, std::vector<FileValue> inputs, std::vector<Attribute> attributes = {});
  std::vector<FileValue> apply(const std::string& op, std::vector<FileValue> inputs, std::vector<Attribute> attributes,
                               size_t outputs);
  FileValue cast(const FileValue& value, DType type);
  FileValue size(const FileValue& value, int64_t axis);  // int64[1], and a constant if the file declares it.

  // Makes `results` the outputs of `node`, which is then not written itself.
  void replace(FileNode& node, const std::vector<FileValue>& results);

  std::optional<std::vector<FileNode>> finish() &&;

 private:
  void open(FileNode& node);
  void fit_to_schema(FileNode& node);

  Conversion& conversion_;
  FileNode original_;
  std::string prefix_;
  std::vector<FileNode> nodes_;
};

using Rule = std::function<void(Writer&, FileNode&)>;

// What changed in an operator at one of its versions. A rule is not needed where nothing has to be rewritten, or where
// an attribute only has to be left out.
struct Change {
  Strings ops;
  int version;
  Rule up;
  Rule down;
};
std::span<const Change> changes();  // Oldest first.

// Whether an attribute has the value that changes nothing, so that a version without it does the same.
bool is_neutral(const Attribute& attribute);

// An operator as simpler ones.
struct Opener {
  std::string_view op;
  Strings attributes;  // All that it understands.
  void (*write)(Writer&, FileNode&);
};
const Opener* find_opener(std::string_view op);

void open_attention(Writer& writer, FileNode& node);
void open_rotary_embedding(Writer& writer, FileNode& node);

}  // namespace ortx::opsets
