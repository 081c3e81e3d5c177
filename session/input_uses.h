// How a graph uses each of its inputs, which is what sensible values for them are inferred from.
#pragma once

#include "engine/graph/model.h"

namespace ortx {

// As the file has it.
int64_t integer_attribute(const Node& node, std::string_view name, int64_t fallback);

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names);

// A node that reads an input's values, perhaps after they were cast, reshaped or passed into a subgraph.
struct Use {
  const Node* node;
  size_t position;  // Among the node's inputs.
  bool same_axes;   // Nothing on the way changed the input's shape.
  // For each of the node's inputs that is a weight: the constant, or the one that it is cast or dequantised from. One
  // that is transposed, reshaped or otherwise computed from weights is a placeholder.
  Operands constants;
  std::optional<int64_t> head_size;  // If the input is the KV cache of an attention node, and the graph tells it.

  const std::string& op() const { return node->origins.front()->op; }
  bool is(std::string_view name, size_t input) const { return op() == name && position == input; }
  int64_t attribute(std::string_view name, int64_t fallback) const { return integer_attribute(*node, name, fallback); }
};
using Uses = std::vector<Use>;

std::vector<Uses> find_uses(const Model& model);  // For each of the model's inputs.

// Whether a name has one of these among its words, in any case: "past" is in past_key and pastKey, not in paste.
bool has_word(std::string_view name, std::initializer_list<std::string_view> words);

}  // namespace ortx
