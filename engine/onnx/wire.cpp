#include "engine/onnx/wire.h"

#include <algorithm>
#include <array>

namespace ortx {
namespace {

using enum MessageKind;

constexpr size_t kSmallestBorrowed = 256;
constexpr size_t kLengthBytes = 5;  // A length is written padded, before it is known.

enum class WireType : uint8_t { varint = 0, fixed64 = 1, delimited = 2, fixed32 = 5 };

// TensorProto's fields.
constexpr uint64_t kDataType = 2;
constexpr uint64_t kFloatData = 4;
constexpr uint64_t kRawData = 9;
constexpr uint64_t kDoubleData = 10;
constexpr uint64_t kExternalData = 13;

// The fields of onnx.proto that lead to a tensor or a graph.
struct Nested {
  MessageKind parent;
  uint64_t number;
  MessageKind child;
};
constexpr std::array<Nested, 18> kNested{{
    {model, 7, graph},
    {model, 25, function},
    {graph, 1, node},
    {graph, 5, tensor},
    {graph, 15, sparse_tensor},
    {node, 5, attribute},
    {attribute, 5, tensor},
    {attribute, 6, graph},
    {attribute, 10, tensor},
    {attribute, 11, graph},
    {attribute, 22, sparse_tensor},
    {function, 7, node},
    {function, 11, attribute},
    {sparse_tensor, 1, tensor},
    {sparse_tensor, 2, tensor},
    {sequence, 3, tensor},
    {optional, 3, tensor},
    {optional, 5, sequence},
}};

struct Field {
  uint64_t number = 0;
  WireType type = WireType::varint;
  uint64_t integer = 0;
  std::string_view payload;  // Of a delimited field.
  std::string_view whole;
};

class Stripper {
 public:
  Stripper(std::string_view file, const ImportOptions& options) : file_(file), options_(options) {}

  std::string strip(MessageKind kind) {
    copy_message(file_, kind, 0);
    return std::move(result_);
  }

 private:
  size_t offset_of(std::string_view part) const { return part.data() - file_.data(); }

  std::string_view take(std::string_view& rest, uint64_t count) const {
    if (count > rest.size())
      throw ModelError("the file is truncated or corrupt: {} bytes should follow byte {}, but {} do", count,
                       offset_of(rest), rest.size());
    const std::string_view taken = rest.substr(0, count);
    rest.remove_prefix(count);
    return taken;
  }

  uint64_t take_varint(std::string_view& rest) const {
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const auto byte = static_cast<uint8_t>(take(rest, 1)[0]);
      value |= uint64_t{byte & 0x7FU} << shift;
      if (byte < 0x80) return value;
    }
    throw ModelError("the file is corrupt: the number before byte {} does not end", offset_of(rest));
  }

  Field take_field(std::string_view& rest) const {
    const std::string_view start = rest;
    const uint64_t tag = take_varint(rest);
    Field field{.number = tag >> 3, .type = static_cast<WireType>(tag & 7)};
    const bool is_fixed = field.type == WireType::fixed32 || field.type == WireType::fixed64;
    if (field.number == 0 || (!is_fixed && field.type > WireType::delimited))
      throw ModelError("the file is corrupt: no protobuf field starts at byte {}", offset_of(start));
    if (is_fixed)
      take(rest, field.type == WireType::fixed32 ? 4 : 8);
    else
      field.integer = take_varint(rest);
    if (field.type == WireType::delimited) field.payload = take(rest, field.integer);
    field.whole = start.substr(0, start.size() - rest.size());
    return field;
  }

  template <class Body>
  void write_delimited(uint64_t number, const Body& body) {
    const uint64_t tag = number << 3 | static_cast<uint64_t>(WireType::delimited);
    if (tag >= 0x80) result_ += static_cast<char>(tag | 0x80);
    result_ += static_cast<char>(tag >= 0x80 ? tag >> 7 : tag);
    result_.append(kLengthBytes, 0);
    const size_t start = result_.size();
    body();
    const size_t length = result_.size() - start;
    for (size_t i = 0; i < kLengthBytes; ++i)
      result_[start - kLengthBytes + i] = static_cast<char>((length >> 7 * i & 0x7F) | (i + 1 < kLengthBytes) << 7);
  }

  void write_external_entry(std::string_view key, size_t value) {
    write_delimited(kExternalData, [&] {
      write_delimited(1, [&] { result_ += key; });
      write_delimited(2, [&] { result_ += std::to_string(value); });
    });
  }

  // The field that holds all of a tensor's elements as they lie in memory, if there is one.
  uint64_t borrowable_field(std::string_view rest) const {
    uint64_t type = 0;
    uint64_t found = 0;
    int count = 0;
    while (!rest.empty()) {
      const Field field = take_field(rest);
      if (field.number == kDataType) type = field.integer;
      if (field.number != kRawData && field.number != kFloatData && field.number != kDoubleData) continue;
      found = field.payload.size() >= kSmallestBorrowed ? field.number : 0;
      count = std::min(count + 1, 2);
    }
    const bool fits = found == kRawData || (found == kFloatData && type == static_cast<uint64_t>(DType::f32)) ||
                      (found == kDoubleData && type == static_cast<uint64_t>(DType::f64));
    return count == 1 && fits ? found : 0;
  }

  void copy_message(std::string_view rest, MessageKind kind, int64_t graphs_around) {
    if (kind == graph) check_nesting(graphs_around++, options_);
    if (kind == node) check_node_count(++nodes_, options_);
    const uint64_t borrowed = kind == tensor ? borrowable_field(rest) : 0;
    while (!rest.empty()) {
      const Field field = take_field(rest);
      const auto* nested = std::ranges::find_if(
          kNested, [&](const Nested& entry) { return entry.parent == kind && entry.number == field.number; });
      if (field.number == borrowed) {
        write_external_entry(kOwnOffsetKey, offset_of(field.payload));
        write_external_entry(kOwnLengthKey, field.payload.size());
      } else if (nested != kNested.end() && field.type == WireType::delimited) {
        write_delimited(field.number, [&] { copy_message(field.payload, nested->child, graphs_around); });
      } else {
        result_ += field.whole;
      }
    }
  }

  std::string_view file_;
  const ImportOptions& options_;
  std::string result_;
  int64_t nodes_ = 0;
};

}  // namespace

std::string without_weights(std::string_view file, MessageKind kind, const ImportOptions& options) {
  return Stripper(file, options).strip(kind);
}

void check_nesting(int64_t depth, const ImportOptions& options) {
  const int64_t limit = std::min(options.max_nesting, ImportOptions::kDeepestNesting);
  if (depth > limit)
    throw ModelError("subgraphs and functions nest more than {} deep, which is the limit (--max-nesting)", limit);
}

void check_node_count(int64_t count, const ImportOptions& options) {
  if (count > options.max_nodes)
    throw ModelError("with its functions expanded, the model has more than {} nodes, which is the limit (--max-nodes)",
                     options.max_nodes);
}

}  // namespace ortx
