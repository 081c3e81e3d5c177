// Holds a table's CUDA kernels against ONNX's schemas.
#pragma once

#include "registry/runtimes/runtime_table.h"

namespace ortx {

struct TableFault {
  enum class Kind : uint8_t { unknown_operator, start, hole, overlap, stops_short, type };

  Kind kind;
  std::string domain;
  std::string op;
  std::string message;
};
std::string_view format_as(TableFault::Kind kind);

std::vector<TableFault> validate(const RuntimeTable& table);

// The newest schema of each ai.onnx operator that is not deprecated and has no CUDA kernel at any version.
std::vector<const Schema*> operators_without_kernels(const RuntimeTable& table);

}  // namespace ortx
