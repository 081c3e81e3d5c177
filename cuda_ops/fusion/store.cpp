// Addressing for element-wise work: from operands with any strides to rows, columns and vector widths.
#include <algorithm>
#include <numeric>

#include "cuda_ops/fusion/expression.h"

namespace ortx::cuda {
namespace {

constexpr int64_t kTile = 32;

bool needs_wide_offsets(const Array& array) {
  Size reach = 0;
  for (int64_t axis = 0; axis < array.rank(); ++axis)
    reach += (array.shape()[axis] - 1) * larger(array.layout.strides[axis], -array.layout.strides[axis]);
  return reach > INT32_MAX || array.size() > INT32_MAX;
}

// The output and then the operands, broadcast and with their axes in `order`.
std::vector<Array> align(const Expression& expression, const Array& output, const Ints& order) {
  std::vector<Array> arrays{output.permuted(order)};
  for (const Array& operand : expression.operands) arrays.push_back(operand.broadcast(output.shape()).permuted(order));
  return arrays;
}

// Merges all axes but the last `spared` as far as every array allows.
void merge_leading_axes(std::vector<Array>& arrays, int64_t spared) {
  std::vector<Layout> leading;
  for (const Array& array : arrays)
    leading.push_back({{array.shape().begin(), array.shape().end() - spared},
                       {array.layout.strides.begin(), array.layout.strides.end() - spared},
                       array.layout.offset});
  merge_axes(leading);
  for (size_t i = 0; i < arrays.size(); ++i) {
    const Layout& whole = arrays[i].layout;
    leading[i].shape.insert(leading[i].shape.end(), whole.shape.end() - spared, whole.shape.end());
    leading[i].strides.insert(leading[i].strides.end(), whole.strides.end() - spared, whole.strides.end());
    arrays[i].layout = leading[i];
  }
}

bool varies_by_row(const Array& array) {
  const Shape& strides = array.layout.strides;
  return std::any_of(strides.begin(), strides.end() - 1, [](Size stride) { return stride != 0; });
}

// The source of one of the two structs in which a Store holds its operands.
struct OperandGroup {
  std::string name;
  std::string members;
  std::string loads;

  // Returns the statement that names element i of it.
  std::string add(std::string_view source, std::string_view element, std::string_view place) {
    members += fmt::format(" decltype({})::Loaded<kWidth> {};", source, element);
    loads += fmt::format("{}.load<kWidth>({}, column), ", source, place);
    return fmt::format("const auto {0} = loaded.{1}.{0}[i]; ", element, name);
  }
};

// An Operand of elementwise.cuh.
Argument operand_of(const Array& array, int width) {
  const Shape& strides = array.layout.strides;
  const Shape row_strides(strides.begin(), strides.end() - 1);
  const int run = strides.back() == 0   ? 0
                  : strides.back() == 1 ? std::gcd(array.vector_width(array.rank() - 1), width)
                                        : -1;
  Argument argument(array);
  Layout distinct = array.layout;
  for (int64_t axis = 0; axis < array.rank(); ++axis)
    if (strides[axis] == 0) distinct.shape[axis] = 1;
  argument.pointers[0].bytes = distinct.size() * array.element_bytes();
  argument.type =
      fmt::format("Operand<{}, {}, {}, {}>", device_name(array.type), row_strides.size(), run, varies_by_row(array));
  argument.append(dims(row_strides));
  argument.append(strides.back());
  return argument;
}

Store store_of(const Expression& expression, std::vector<Array> arrays, int widest) {
  if (arrays[0].rank() == 0)
    for (Array& array : arrays) array.layout = {{1}, {1}, array.layout.offset};
  const Array& output = arrays[0];
  const Shape row_shape(output.shape().begin(), output.shape().end() - 1);
  const bool wide = std::ranges::any_of(arrays, needs_wide_offsets);
  Store store{.width = std::gcd(output.vector_width(output.rank() - 1), widest),
              .rows = element_count(row_shape),
              .columns = output.shape().back()};

  std::string members;
  OperandGroup by_row{"by_row"};
  OperandGroup by_column{"by_column"};
  std::string elements;
  for (size_t i = 0; i < arrays.size(); ++i) {
    const Argument operand = operand_of(arrays[i], store.width);
    store.argument.append(operand);
    members += fmt::format("  {} {};\n", operand.type, i == 0 ? "out" : fmt::format("in{}", i - 1));
    if (i == 0) continue;
    OperandGroup& group = varies_by_row(arrays[i]) ? by_row : by_column;
    elements += group.add(fmt::format("in{}", i - 1), fmt::format("x{}", i - 1), "at");
  }
  if (expression.edge_table) {
    store.argument.append(*expression.edge_table);
    members += fmt::format("  {} edges;\n", expression.edge_table->type);
    elements += by_row.add("edges", "edge", "row");
  }
  // The first axis needs no division, so its place is only a filler.
  for (size_t axis = 0; axis < std::max<size_t>(row_shape.size(), 1); ++axis) {
    const Size size = axis == 0 ? Size(1) : row_shape[axis];
    store.argument.append(wide ? Argument(size) : divisor(size));
  }
  std::string scalars;
  for (size_t i = 0; i < expression.scalars.size(); ++i) {
    store.argument.append(expression.scalars[i]);
    scalars += fmt::format(" {} c{};", expression.scalars[i].type, i);
  }
  if (expression.tap) {
    store.argument.append(*expression.tap);
    scalars += fmt::format(" {} tap;", expression.tap->type);
  }
  store.argument.type = "Store";
  store.definitions = fmt::format(
      R"(struct Store {{
  using Index = {0};
  using Out = {1};
  static constexpr int kWidth = {2};
{3}  RowAxes<Index, {4}> rows;{10}
  struct ByRow {{{5} }};
  struct ByColumn {{{11} }};
  struct Loaded {{ ByRow by_row; ByColumn by_column; }};
  ByRow load_by_row(Index row, Index column) const {{ [[maybe_unused]] const auto at = rows.split(row); return {{{6}}}; }}
  ByColumn load_by_column(Index column) const {{ [[maybe_unused]] const decltype(rows.split(0)) at{{}}; return {{{12}}}; }}
  Loaded load(Index row, Index column) const {{ return {{load_by_row(row, column), load_by_column(column)}}; }}
  template <class Sums>
  auto compute(const Loaded& loaded, const Sums& sums) const {{
    Vector<{13}, kWidth> y;
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {{ auto sum = sums[i]; {7}{8}y[i] = convert<{13}>({9}); }}
    return {14};
  }}
  Out* address(Index row, Index column) const {{ return out.address(rows.split(row), column); }}
  template <class Results>
  void write(Index row, Index column, const Results& results) const {{ out.store(rows.split(row), column, results); }}
  template <class Sums>
  void finish(const Loaded& loaded, Index row, Index column, const Sums& sums) const {{
    write(row, column, compute(loaded, sums));
  }}
}};)",
      wide ? "i64" : "int", device_name(output.type), store.width, members, row_shape.size(), by_row.members,
      by_row.loads, elements, expression.statements, expression.result, scalars, by_column.members, by_column.loads,
      expression.saturates ? "float" : "Out", expression.saturates ? "to_codes<Out>(y)" : "y");
  return store;
}

// The axis along which the largest operand is contiguous, if that is not the output's and both are long.
std::optional<int64_t> crossing_axis(const std::vector<Array>& arrays) {
  const Array& output = arrays[0];
  if (arrays.size() != 2 || output.rank() < 2 || output.shape().back() < 8 || needs_wide_offsets(output))
    return std::nullopt;
  const Shape& strides = arrays[1].layout.strides;
  const auto found = std::ranges::find(strides, 1);
  if (found >= strides.end() - 1 || strides.back() == 0 || output.shape()[found - strides.begin()] < 8)
    return std::nullopt;
  return found - strides.begin();
}

// Goes through a tile of shared memory, so that both the reads and the writes are contiguous.
void launch_transposing(const Expression& expression, std::vector<Array> arrays, int64_t axis, Launcher& gpu) {
  const int64_t rank = arrays[0].rank();
  Ints order = iota(rank);
  std::rotate(order.begin() + axis, order.begin() + axis + 1, order.end() - 1);
  for (Array& array : arrays) array = array.permuted(order);
  const Store store = store_of(expression, arrays, 1);
  const Size height = arrays[0].shape()[rank - 2];
  const Size across = ceil_div(store.columns, kTile);
  const Size down = ceil_div(height, kTile);
  gpu.run({.blocks = {store.rows / height * down * across, 1, 1}, .threads = 128},
          {"fusion/transposing.cuh", fmt::format("transposing<{}>", kTile), store.definitions}, store.argument,
          int32(height), int32(store.columns), divisor(down), divisor(across));
}

}  // namespace

Store make_store(const Expression& expression, const Array& output, const Ints& order, int widest) {
  std::vector<Array> arrays = align(expression, output, order);
  merge_leading_axes(arrays, std::min<int64_t>(output.rank(), 1));
  return store_of(expression, std::move(arrays), widest);
}

Store make_paired_store(const Expression& expression, const Array& output, const Ints& order, int widest) {
  Store store = make_store(expression, output, order, widest / 2);
  store.argument.type = "PairedStore<Store>";
  store.width *= 2;
  store.columns *= 2;
  return store;
}

void launch_expression(const Expression& expression, const Array& output, Launcher& gpu) {
  if (output.size() == 0) return;
  std::vector<Array> arrays = align(expression, output, output.layout.order());
  merge_leading_axes(arrays, 0);
  if (const auto axis = crossing_axis(arrays); axis && gpu.target().arch > 0)
    return launch_transposing(expression, std::move(arrays), *axis, gpu);
  const bool wide = std::ranges::any_of(arrays, needs_wide_offsets);
  const Store store = store_of(expression, std::move(arrays), 8);
  const Size vectors = store.columns / store.width;
  gpu.for_each(store.rows * vectors, {"fusion/elementwise.cuh", "elementwise", store.definitions}, store.argument,
               wide ? Argument(vectors) : divisor(vectors));
}

}  // namespace ortx::cuda
