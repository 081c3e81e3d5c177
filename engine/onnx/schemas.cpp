#include "engine/onnx/schemas.h"

#include <algorithm>
#include <charconv>

#include "engine/support/embedded.h"
#include "engine/support/error.h"

namespace ortx {

std::span<const EmbeddedFile> specification_files();

namespace {

// Reads "optional(seq(tensor(float)))". The element is undefined for a map.
Type parse_type(std::string_view text) {
  const auto unwrap = [&](std::string_view wrapper) {
    if (!text.starts_with(wrapper)) return false;
    text = text.substr(wrapper.size(), text.size() - wrapper.size() - 1);
    return true;
  };
  const bool optional = unwrap("optional(");
  const bool sequence = unwrap("seq(");
  unwrap("tensor(");
  const auto found = std::ranges::find(all_dtypes(), text, &DTypeInfo::onnx_name);
  return {found == all_dtypes().end() ? DType::undefined : found->type, sequence, optional};
}

using Words = std::span<const std::string_view>;

int number(std::string_view word) {
  int value = 0;
  ensure(std::from_chars(word.begin(), word.end(), value).ptr == word.end(), "a schema has a bad number");
  return value;
}

std::string domain_of(std::string_view word) { return std::string(word == "ai.onnx" ? "" : word); }

// NAME PARAMETER PRESENCE TYPE...
FormalOperand read_operand(Words words) {
  using enum FormalOperand::Presence;
  const std::string_view presence = words[2];
  FormalOperand operand{.name = std::string(words[0]),
                        .type_parameter = std::string(words[1]),
                        .presence = presence == "required"   ? required
                                    : presence == "optional" ? optional
                                                             : variadic,
                        .homogeneous = presence != "mixed"};
  for (const std::string_view text : words.subspan(3))
    if (const Type type = parse_type(text); type.element != DType::undefined) operand.allowed.push_back(type);
  std::ranges::sort(operand.allowed, {},
                    [](Type type) { return std::tuple(type.optional, type.sequence, type.element); });
  return operand;
}

void read_property(std::string_view key, Words words, Schema& schema) {
  if (key == "counts") {
    schema.min_inputs = number(words[0]);
    schema.max_inputs = number(words[1]);
    schema.min_outputs = number(words[2]);
    schema.max_outputs = number(words[3]);
  } else if (key == "input" || key == "output") {
    (key == "input" ? schema.inputs : schema.outputs).push_back(read_operand(words));
  } else if (key == "attribute") {
    schema.attributes.emplace_back(words[0]);
    if (words[1] == "required") schema.required_attributes.emplace_back(words[0]);
  } else if (key == "deprecated") {
    schema.deprecated = true;
  } else {
    ensure(key == "body" || key == "body_for_each_node", "a schema has an unknown line");
    schema.has_function = true;
    if (key == "body") schema.bodies.emplace_back(number(words[0]), words[1]);
  }
}

struct Specification {
  std::map<std::string, int> newest_opsets;
  std::vector<Schema> schemas;
};

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find(separator, start), text.size());
    if (end > start) parts.push_back(text.substr(start, end - start));
    start = end + 1;
  }
  return parts;
}

// Each line is a key and its words. Operators, and the attributes of each, are already in order.
Specification read_specification() {
  Specification result;
  for (const std::string_view line : split(specification_files().front().text, '\n')) {
    const std::vector<std::string_view> all = split(line, ' ');
    const std::string_view key = all.front();
    const Words words = Words(all).subspan(1);
    if (key == "domain")
      result.newest_opsets[domain_of(words[0])] = number(words[1]);
    else if (key == "operator")
      result.schemas.push_back(
          {.domain = domain_of(words[0]), .name = std::string(words[1]), .version = number(words[2])});
    else if (!result.schemas.empty())
      read_property(key, words, result.schemas.back());
  }
  return result;
}

const Specification& specification() {
  static const Specification read = read_specification();
  return read;
}

}  // namespace

std::span<const Schema> all_schemas() { return specification().schemas; }

std::span<const Schema> schema_history(std::string_view domain, std::string_view name) {
  using Key = std::pair<std::string_view, std::string_view>;
  return std::ranges::equal_range(all_schemas(), Key(domain, name), {},
                                  [](const Schema& schema) { return Key(schema.domain, schema.name); });
}

const Schema* find_schema(std::string_view domain, std::string_view name, int opset) {
  const std::span<const Schema> history = schema_history(domain, name);
  const auto later = std::ranges::upper_bound(history, opset, {}, &Schema::version);
  return later == history.begin() ? nullptr : &*std::prev(later);
}

const std::map<std::string, int>& newest_opsets() { return specification().newest_opsets; }

const FormalOperand* formal_operand(const std::vector<FormalOperand>& formals, size_t index) {
  if (index < formals.size()) return &formals[index];
  return !formals.empty() && formals.back().presence == FormalOperand::Presence::variadic ? &formals.back() : nullptr;
}

}  // namespace ortx
