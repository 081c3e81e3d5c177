// Running sums and products, and the two steps of NonZero, which is built on one.
#pragma once

#include "registry/op.h"

namespace ortx {

struct Cumulative {
  enum class Operation : uint8_t { sum, product, log_sum_exp };
  Operation operation = Operation::sum;
  bool exclusive = false;
  bool reverse = false;

  static Cumulative bind(std::string_view name, Attributes& attributes, int) {
    return {name == "CumProd" ? Operation::product : Operation::sum, attributes.flag("exclusive"),
            attributes.flag("reverse")};
  }
  std::string_view name() const {
    return operation == Operation::sum ? "CumSum" : operation == Operation::product ? "CumProd" : "LogCumSumExp";
  }
  static Traits traits() { return {.shape_inputs = {1}}; }
  static Types types(const Types& inputs) { return {type_of(inputs, 0)}; }
  static RowSizes rows(const Inputs& inputs) { return rows_along(inputs.shape(0), inputs[1].item<int64_t>()); }
  static Shapes shapes(const Inputs& inputs);
  void reference(const Inputs& inputs, Outputs& outputs) const;
  bool operator==(const Cumulative&) const = default;
};

// For each element in row-major order, how many up to and including it are not zero.
struct CountNonZero {
  static constexpr std::string_view kName = "CountNonZero";

  static Types types(const Types&) { return {DType::i64}; }
  static Shapes shapes(const Inputs& inputs) { return {{inputs[0].size()}}; }
  static void reference(const Inputs& inputs, Outputs& outputs);
};

// From those counts and the last of them, the coordinates in `shape` at which they rise: [rank, total].
struct LocateNonZero {
  static constexpr std::string_view kName = "LocateNonZero";
  Ints shape;

  static Traits traits() { return {.shape_inputs = {1}}; }
  static Types types(const Types&) { return {DType::i64}; }
  Shapes shapes(const Inputs& inputs) const { return {{rank_of(shape), inputs[1].item<int64_t>()}}; }
  void reference(const Inputs& inputs, Outputs& outputs) const;
};

}  // namespace ortx
