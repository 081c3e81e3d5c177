// What ONNX's specification says of each operator, as scripts/update-onnx wrote it into specification/.
#pragma once

#include <map>

#include "engine/graph/attributes.h"

namespace ortx {

struct FormalOperand {
  enum class Presence : uint8_t { required, optional, variadic };

  std::string name;
  std::string type_parameter;  // "T", or the one type spelt out, as "tensor(int64)".
  Types allowed;               // Without maps, which ortx has no type for.
  Presence presence = Presence::required;
  bool homogeneous = true;  // Whether all the operands of a variadic one have the same type.
};

// One operator at one since_version.
struct Schema {
  std::string domain;  // Empty for ai.onnx.
  std::string name;
  int version = 0;
  bool deprecated = false;
  bool has_function = false;  // A body of other operators, fixed or made for each node.
  std::vector<FormalOperand> inputs;
  std::vector<FormalOperand> outputs;
  size_t min_inputs = 0;
  size_t max_inputs = 0;
  size_t min_outputs = 0;
  size_t max_outputs = 0;
  Strings attributes;
  Strings required_attributes;
  // The fixed bodies: the opset from which each holds, ascending, and a FunctionProto in base64.
  std::vector<std::pair<int, std::string_view>> bodies;
};

// Every version of every operator, sorted by domain, name and version.
std::span<const Schema> all_schemas();

// Every version of one operator, ascending; empty if ONNX has no such operator.
std::span<const Schema> schema_history(std::string_view domain, std::string_view name);

// The version in force at an opset, deprecated or not; null if there is none yet.
const Schema* find_schema(std::string_view domain, std::string_view name, int opset);

// The newest opset of each domain that ONNX defines.
const std::map<std::string, int>& newest_opsets();

// The formal operand that a node's operand `index` answers to, or null if there is none.
const FormalOperand* formal_operand(const std::vector<FormalOperand>& formals, size_t index);

}  // namespace ortx
