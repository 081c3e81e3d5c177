// Element-wise work as generated code: a kernel of its own, or the epilogue of a Conv or MatMul.
#pragma once

#include "cuda_ops/launcher.h"

namespace ortx::cuda {

struct PendingQuantizer;

struct Expression {
  std::vector<Array> operands;  // Each broadcasts to the output. In code, they are x0, x1 and so on.
  std::string statements;
  std::string result;             // The anchor's own result is `sum`.
  std::vector<Argument> scalars;  // c0, c1 and so on. As arguments, they let layers with other scales share a kernel.
  std::optional<Argument> edge_table;     // An EdgeTable of elementwise.cuh. In code, its entry is `edge`.
  std::optional<Argument> tap;            // Of taps.cuh, which the Store holds for its kernel.
  int special_functions = 0;              // How many calls need the special function unit, as an exponential does.
  bool saturates = false;                 // The result is a float, which the Store rounds to an 8-bit code.
  PendingQuantizer* quantizer = nullptr;  // What comes after it, for a kernel that has a tap. See taps.h.

  static Expression identity(const Array& source) { return {{source}, "", "x0"}; }
  static Expression accumulator() { return {{}, "", "sum"}; }
  // From the body of a Fused node. With `approximate`, for a result that is stored in 16 bits, activations may be
  // computed less exactly, but still better than that.
  static Expression of(const Graph& body, std::span<const Array> inputs, bool approximate);

  // The same, for `sum + bias`.
  Expression after_bias(const Array& bias) const;
  // The same as a kernel of its own, for sums that are already in memory, in one or more parts.
  Expression applied_to(const std::vector<Array>& parts) const;
};

// An expression tied to its output, which it sees as rows and columns. In device code it is a `Store`, with
//   kWidth                        how many neighbours in a row one call takes; it divides the number of columns
//   load(row, column)             fetches the operands
//                                 or in two parts: load_by_row(row, column) and load_by_column(column)
//   finish(loaded, row, column, sums)   computes and stores; `sums` has kWidth elements
//                                 or in two parts: compute(loaded, sums) and write(row, column, results)
//   address(row, column)          where write stores
struct Store {
  std::string definitions;
  Argument argument;
  int width = 1;
  Size rows = 0;
  Size columns = 0;
};

// The last axis of `order` gives the columns, and the others the rows. `width` is at most `widest`, and divides it.
Store make_store(const Expression& expression, const Array& output, const Ints& order, int widest = 8);
// For an expression of two products, which a kernel computes as one with their columns interleaved. The store's width
// and columns count those.
Store make_paired_store(const Expression& expression, const Array& output, const Ints& order, int widest = 8);

void launch_expression(const Expression& expression, const Array& output, Launcher& gpu);

}  // namespace ortx::cuda
