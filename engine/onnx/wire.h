// A first pass over a file's protobuf encoding. Protobuf would copy every weight, stop at 2 GiB, and not say what is
// wrong with a damaged file.
#pragma once

#include <string>
#include <string_view>

#include "engine/onnx/import.h"

namespace ortx {

enum class MessageKind : uint8_t { model, graph, node, attribute, function, tensor, sparse_tensor, sequence, optional };

// External-data keys that place a tensor's bytes in the file that holds the message.
inline constexpr std::string_view kOwnOffsetKey = "ortx.offset";
inline constexpr std::string_view kOwnLengthKey = "ortx.length";

// The same message, with those keys in place of each large tensor's bytes, which are not touched. Throws ModelError
// if the encoding is damaged or goes past the limits.
std::string without_weights(std::string_view file, MessageKind kind, const ImportOptions& options);

// The two limits of ImportOptions.
void check_nesting(int64_t depth, const ImportOptions& options);
void check_node_count(int64_t count, const ImportOptions& options);

}  // namespace ortx
