#include "registry/ops/onnx/matmul.h"

#include "engine/support/parallel.h"
#include "registry/ops/helpers/matrix_product.h"

namespace ortx {
namespace {

// An operand as a stack of matrices, which may be broadcast or transposed.
struct Matrices {
  const Tensor& tensor;
  Layout layout;
};

Matrices stacked(const Tensor& tensor, Shape batch, int64_t rows, int64_t columns) {
  Shape own = tensor.shape();
  own.resize(std::max<size_t>(own.size(), 2) - 2);
  for (Shape* shape : {&own, &batch}) shape->insert(shape->end(), {rows, columns});
  return {tensor, Layout::dense(own).broadcast(batch)};
}

Matrices oriented(const Tensor& matrix, bool transposed) {
  if (matrix.rank() != 2) throw ModelError("expected a matrix, but found {}", describe(matrix));
  return {matrix, Layout::dense(matrix.shape()).permuted(transposed ? Ints{1, 0} : Ints{0, 1})};
}

// Gemm's A, with its last two axes swapped if it is transposed.
Ints left_order(const Gemm& op, const Tensor& a) {
  if (a.rank() != 2 && !op.any_rank) throw ModelError("expected a matrix, but found {}", describe(a));
  Ints order = iota(a.rank());
  if (op.transpose_a && a.rank() > 1) std::swap(order.back(), order[order.size() - 2]);
  return order;
}

MatrixProduct product_of(const Matrices& a, const Matrices& b) {
  const int64_t row_axis = a.layout.rank() - 2;
  return {.batches = element_count(a.layout.shape, 0, row_axis),
          .rows = a.layout.shape[row_axis],
          .columns = b.layout.shape.back(),
          .depth = a.layout.shape.back(),
          .read_left = matrix_reader(a.tensor, a.layout),
          .read_right = matrix_reader(b.tensor, b.layout)};
}

// Modulo 2^64, which is also right for every narrower or signed type.
void multiply_integers(const Matrices& a, const Matrices& b, Tensor& y) {
  if (y.size() == 0) return;
  const MatrixProduct sizes = product_of(a, b);
  parallel_for(y.size(), (1 << 16) / (sizes.depth + 1), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end && sizes.depth > 0; ++i) {
      const int64_t row = i / sizes.columns;
      const int64_t left = a.layout.offset_of(row * sizes.depth);
      const int64_t right = b.layout.offset_of(row / sizes.rows * sizes.depth * sizes.columns + i % sizes.columns);
      uint64_t sum = 0;
      for (int64_t k = 0; k < sizes.depth; ++k)
        sum += a.tensor.at<uint64_t>(left + k * a.layout.strides.back()) *
               b.tensor.at<uint64_t>(right + k * b.layout.strides[b.layout.rank() - 2]);
      y.set(i, sum);
    }
  });
}

}  // namespace

MatMul::Sizes MatMul::sizes(const Shape& a, const Shape& b) {
  if (a.empty() || b.empty())
    throw ModelError("cannot multiply {} by {}: each needs at least one axis", describe(a), describe(b));
  const Size b_depth = b.size() == 1 ? b[0] : b[b.size() - 2];
  if (a.back() != b_depth)
    throw ModelError("cannot multiply {} by {}: inner sizes {} and {} differ", describe(a), describe(b), a.back(),
                     b_depth);
  const auto leading = [](const Shape& shape) {
    return Shape(shape.begin(), shape.end() - (shape.size() > 1 ? 2 : 1));
  };
  return {.batch = broadcast_shapes(leading(a), leading(b)),
          .rows = a.size() == 1 ? Size(1) : a[a.size() - 2],
          .columns = b.size() == 1 ? Size(1) : b.back(),
          .depth = b_depth};
}

Shapes MatMul::shapes(const Inputs& inputs) const {
  Sizes product = sizes(inputs.shape(0), inputs.shape(1));
  if (inputs[0].rank() > 1) product.batch.push_back(product.rows);
  if (inputs[1].rank() > 1) product.batch.push_back(product.columns);
  return {product.batch};
}

void MatMul::reference(const Inputs& inputs, Outputs& outputs) const {
  const Sizes size = sizes(inputs.shape(0), inputs.shape(1));
  const Matrices a = stacked(inputs[0], size.batch, size.rows, size.depth);
  const Matrices b = stacked(inputs[1], size.batch, size.depth, size.columns);
  if (!is_float(inputs[0].type())) return multiply_integers(a, b, outputs[0]);
  MatrixProduct product = product_of(a, b);
  product.write_result = [&](const Block& block, std::span<double> values) {
    write_block(outputs[0], size.rows, size.columns, block, values);
  };
  product.run();
}

Gemm Gemm::bind(Attributes& attributes, int version) {
  if (version < 7) attributes.ignore("broadcast");  // It only forbids what is otherwise well defined.
  return {attributes.get<double>("alpha", 1), attributes.get<double>("beta", 1), attributes.flag("transA"),
          attributes.flag("transB"), version >= 29};
}

Shapes Gemm::shapes(const Inputs& inputs) const {
  Shape shape = Layout::dense(inputs.shape(0)).permuted(left_order(*this, inputs[0])).shape;
  const MatMul::Sizes size = MatMul::sizes(shape, oriented(inputs[1], transpose_b).layout.shape);
  shape.back() = size.columns;
  if (inputs.has(2) && !broadcasts_to(inputs.shape(2), shape))
    throw ModelError("C is {}, which does not broadcast to the product's {}", describe(inputs.shape(2)),
                     describe(shape));
  return {shape};
}

void Gemm::reference(const Inputs& inputs, Outputs& outputs) const {
  const Tensor left = gather_strided(inputs[0], Layout::dense(inputs.shape(0)).permuted(left_order(*this, inputs[0])));
  const Matrices a{left, Layout::dense({element_count(left.shape(), 0, left.rank() - 1), left.shape().back()})};
  const Matrices b = oriented(inputs[1], transpose_b);
  Tensor& y = outputs[0];
  const bool adds = inputs.has(2) && beta != 0;  // As in BLAS, a factor of 0 hides even a NaN.
  const Layout addend = Layout::dense(adds ? inputs.shape(2) : Shape{}).broadcast(y.shape());
  const auto finish = [&](double product, int64_t i) {
    return alpha * product + (adds ? beta * inputs[2].at<double>(addend.offset_of(i)) : 0);
  };
  if (!is_float(y.type())) {
    multiply_integers(a, b, y);
    for (int64_t i = 0; i < y.size(); ++i) {
      if (alpha != 1 || (adds && beta != 1))
        y.set(i, finish(y.at<double>(i), i));
      else if (adds)
        y.set(i, y.at<uint64_t>(i) + inputs[2].at<uint64_t>(addend.offset_of(i)));
    }
    return;
  }
  MatrixProduct product = product_of(a, b);
  product.write_result = [&](const Block& block, std::span<double> values) {
    for (int64_t row = 0; row < block.rows; ++row)
      for (int64_t column = 0; column < block.columns; ++column) {
        double& value = values[row * block.columns + column];
        value = finish(value, (block.first_row + row) * product.columns + block.first_column + column);
      }
    write_block(y, product.rows, product.columns, block, values);
  };
  product.run();
}

ValueIds Gemm::decompose(Decomposer& graph) const {
  const auto operand = [&](size_t i, bool transposed) {
    const Ints order = i == 0 ? left_order(*this, graph.inputs()[0]) : Ints{1, 0};
    return transposed ? graph.transpose(graph.input(i), order) : graph.input(i);
  };
  const DType type = graph.type(graph.input(0));
  const bool adds = graph.inputs().has(2) && beta != 0;
  // Integers meet a fractional factor in double.
  const DType sum_type = !is_float(type) && (alpha != 1 || (adds && beta != 1)) ? DType::f64 : type;
  const auto scaled = [&](ValueId x, double factor) {
    x = graph.cast(x, sum_type);
    return factor == 1 ? x : graph.add("Mul", {x, graph.scalar(sum_type, factor)});
  };
  ValueId y = scaled(graph.add("MatMul", {operand(0, transpose_a), operand(1, transpose_b)}), alpha);
  if (adds) y = graph.add("Add", {y, scaled(graph.input(2), beta)});
  return {graph.cast(y, type)};
}

ORTX_OP(MatMul, "MatMul", {1, 9, 13});
ORTX_OP(Gemm, "Gemm", {1, 6, 7, 9, 11, 13, 29});

}  // namespace ortx
