#include "tests/properties/random_graph.h"

#include <cmath>

#include "engine/graph/builder.h"
#include "engine/graph/reference.h"
#include "engine/onnx/schemas.h"
#include "registry/op.h"
#include "tests/properties/dice.h"

namespace ortx::test {
namespace {

constexpr int64_t kMostElements = 20'000;

// A value of the graph, and what it holds for the chosen inputs.
struct Sample {
  const GraphBuilder* owner = nullptr;
  ValueId id = kNoValue;
  Tensor tensor;

  const Shape& shape() const { return tensor.shape(); }
  int64_t rank() const { return tensor.rank(); }
};
using Samples = std::vector<Sample>;
using AttributeList = std::vector<Attribute>;

// What a graph shares with its subgraphs.
struct Setting {
  Dice dice;
  bool exact = dice.one_in(2);
  DType type = exact ? dice.pick({DType::f32, DType::f32, DType::f16, DType::f16, DType::i32}) : DType::f32;
  GraphBuilder top{nullptr};
  Values inputs;
  int nodes = 0;
};

class Generator {
 public:
  Generator(Setting& setting, GraphBuilder& builder, Samples pool = {})
      : setting_(setting), dice_(setting.dice), builder_(builder), pool_(std::move(pool)) {}

  void fill_top() {
    const bool image = dice_.one_in(2);
    pool_.push_back(input(noise(image ? Shape{dice_.between(1, 2), channels(), size(), size()} : any_shape())));
    grow(dice_.between(3, 10));
    for (size_t i = 0; i < pool_.size(); ++i)
      if (i + 1 == pool_.size() || dice_.one_in(5)) builder_.add_output(pool_[i].id);
  }

 private:
  int64_t size() { return dice_.pick({1, 2, 3, 4, 5, 7, 8, 12, 16, 33}); }
  int64_t channels() { return dice_.pick({1, 3, 4, 8, 8, 16, 24, 32}); }
  int64_t axis(const Sample& x) { return dice_.between(0, x.rank() - 1); }
  Shape any_shape() {
    Shape shape(dice_.between(1, 4));
    for (Size& extent : shape) extent = dice_.one_in(40) ? 0 : size();
    return shape;
  }

  // Weights of a sum of `terms` products are scaled, or mostly zero, so that the sum stays small.
  Tensor noise(const Shape& shape, int64_t terms = 1) {
    Doubles values(element_count(shape));
    for (double& value : values)
      value = !setting_.exact ? static_cast<double>(dice_.between(-1000, 1000)) / 1000 / std::sqrt(terms + 1)
              : dice_.one_in(terms / 8 + 1) ? static_cast<double>(dice_.between(-2, 2))
                                            : 0;
    return Tensor::of(setting_.type, shape, values);
  }
  Sample constant(const Tensor& tensor) { return {&builder_, builder_.add_constant({}, tensor), tensor}; }
  Sample input(const Tensor& tensor) {
    setting_.inputs.emplace_back(tensor);
    return {&setting_.top, setting_.top.add_input({}, tensor.type()), tensor};
  }
  Sample leaf(const Tensor& tensor) { return dice_.one_in(4) ? input(tensor) : constant(tensor); }
  Sample scalar(double value) { return constant(Tensor::scalar(setting_.type, value)); }
  // Now and then a graph input, whose value the planner must read.
  Sample ints(const Ints& values) {
    return dice_.one_in(12) ? input(Tensor::ints(values)) : constant(Tensor::ints(values));
  }

  Node bind(const std::string& op, const Samples& inputs, const AttributeList& attributes, size_t outputs) {
    const int version = find_schema({}, op, kRandomGraphOpset)->version;
    const Origin origin{fmt::format("n{}", setting_.nodes++), op, {}, version, {}, attributes};
    Node node{.op = bind_operator(*operator_table().find({}, op), {attributes, inputs.size(), outputs}, version),
              .origins = {std::make_shared<const Origin>(origin)}};
    for (const Sample& x : inputs) node.inputs.push_back(x.owner ? builder_.capture(*x.owner, x.id) : kNoValue);
    return node;
  }

  Samples add(Node node, const Tensors& results) {
    Samples outputs;
    for (const Tensor& result : results) {
      node.outputs.push_back(builder_.add_value({}, result.type()));
      outputs.push_back({&builder_, node.outputs.back(), result});
    }
    builder_.add_node(std::move(node));
    return outputs;
  }

  Samples apply_many(const std::string& op, const Samples& inputs, const AttributeList& attributes, size_t outputs) {
    Node node = bind(op, inputs, attributes, outputs);
    Types types = infer_types(builder_.graph(), node);
    types.resize(outputs);
    Tensors tensors;
    for (const Sample& x : inputs) tensors.push_back(x.tensor);
    const Tensors results = run_reference(*node.op, tensors, types);
    return add(std::move(node), results);
  }
  Sample apply(const std::string& op, const Samples& inputs, const AttributeList& attributes = {}) {
    return apply_many(op, inputs, attributes, 1).front();
  }

  // Large values would lose exactness, or magnify roundings.
  Sample tamed(const Sample& x) {
    const double bound = setting_.exact ? 6 : 2;
    const Doubles values = x.tensor.to<double>();
    const bool small = std::ranges::all_of(values, [&](double value) { return std::abs(value) <= 4 * bound; });
    return small && &builder_ == &setting_.top ? x : apply("Clip", {x, scalar(-bound), scalar(bound)});
  }

  void grow(int64_t steps) {
    constexpr std::array kMoves{&Generator::unary,   &Generator::binary,    &Generator::binary,   &Generator::select,
                                &Generator::permute, &Generator::reshape,   &Generator::slice,    &Generator::expand,
                                &Generator::join,    &Generator::split,     &Generator::gather,   &Generator::pad,
                                &Generator::reduce,  &Generator::multiply,  &Generator::convolve, &Generator::convolve,
                                &Generator::pool,    &Generator::normalize, &Generator::branch,   &Generator::loop};
    while (steps > 0) {
      const Sample x = dice_.one_in(4) ? dice_.pick_from(pool_) : pool_.back();
      const std::optional<Sample> y = (this->*dice_.pick_from(kMoves))(x);
      if (!y) continue;
      --steps;
      if (y->tensor.size() <= kMostElements) pool_.push_back(tamed(*y));
    }
  }

  // Each move gives nothing if it does not fit its operand.
  using Move = std::optional<Sample>;

  Sample partner(const Sample& x) {
    for (int attempt = 0; attempt < 3; ++attempt)
      if (const Sample& other = dice_.pick_from(pool_); broadcasts_to(other.shape(), x.shape())) return other;
    Shape shape(x.shape().begin() + dice_.between(0, x.rank()), x.shape().end());
    for (Size& extent : shape)
      if (dice_.one_in(2)) extent = 1;
    return leaf(noise(shape));
  }

  Move unary(const Sample& x) {
    if (dice_.one_in(6)) {
      const DType through = setting_.exact ? dice_.pick({DType::i64, DType::f16, DType::f32}) : DType::f64;
      const Sample cast = apply("Cast", {x}, {{"to", static_cast<int64_t>(through)}});
      return apply("Cast", {cast}, {{"to", static_cast<int64_t>(setting_.type)}});
    }
    return apply(setting_.exact ? dice_.pick<const char*>({"Relu", "Neg", "Abs", "Identity", "Sign"})
                                : dice_.pick<const char*>({"Relu", "Tanh", "Sigmoid", "Gelu", "HardSwish", "Erf"}),
                 {x});
  }

  Move binary(const Sample& x) {
    Samples operands{x, partner(x)};
    if (dice_.one_in(2)) std::swap(operands[0], operands[1]);
    return apply(dice_.pick<const char*>({"Add", "Add", "Sub", "Mul", "Mul", "Max", "Min"}), operands);
  }

  Move select(const Sample& x) {
    if (!setting_.exact) return {};  // A rounding could change the choice.
    return apply("Where", {apply(dice_.pick<const char*>({"Less", "Equal"}), {x, partner(x)}), partner(x), x});
  }

  Move permute(const Sample& x) {
    if (x.rank() < 2) return {};
    return apply("Transpose", {x}, {{"perm", dice_.permutation(x.rank())}});
  }

  Move reshape(const Sample& x) {
    if (x.rank() == 0 || (x.rank() < 5 && dice_.one_in(4)))
      return apply("Unsqueeze", {x, ints({dice_.between(0, x.rank())})});
    if (dice_.one_in(5)) return apply("Reshape", {apply("Flatten", {x}), apply("Shape", {x})}, {{"allowzero", 1}});
    Shape shape = x.shape();
    const int64_t at = axis(x);
    if (shape[at] % 2 == 0 && x.rank() < 5) {
      shape[at] /= 2;
      shape.insert(shape.begin() + at + dice_.between(0, 1), 2);
    } else if (at > 0) {
      shape[at - 1] *= shape[at];
      shape.erase(shape.begin() + at);
    }
    return apply("Reshape", {x, ints(shape)}, {{"allowzero", 1}});
  }

  Move slice(const Sample& x) {
    if (x.rank() == 0) return {};
    const int64_t at = axis(x);
    const int64_t step = dice_.pick({1, 1, 1, 2, -1, -2});
    const int64_t skipped = dice_.between(0, x.shape()[at] / 2);
    const int64_t end = step < 0 ? Size(-1000) : x.shape()[at] - dice_.between(0, x.shape()[at] / 3);
    return apply("Slice", {x, ints({step > 0 ? skipped : -1 - skipped}), ints({end}), ints({at}), ints({step})});
  }

  Move expand(const Sample& x) {
    Shape shape = x.shape();
    for (Size& extent : shape)
      if (extent == 1) extent = dice_.between(1, 4);
    if (x.rank() < 4 && dice_.one_in(2)) shape.insert(shape.begin(), 2);
    return apply("Expand", {x, ints(shape)});
  }

  Move join(const Sample& x) {
    if (x.rank() == 0) return {};
    Samples parts{x};
    for (const Sample& other : pool_)
      if (other.shape() == x.shape() && parts.size() < 3) parts.push_back(other);
    const int64_t at = axis(x);
    Shape shape = x.shape();
    shape[at] = dice_.between(0, 3);
    if (dice_.one_in(2)) parts.insert(parts.begin(), leaf(noise(shape)));
    return apply("Concat", parts, {{"axis", at}});
  }

  Move split(const Sample& x) {
    if (x.rank() == 0) return {};
    const int64_t at = axis(x);
    const int64_t first = x.shape()[at] / 2;
    const Samples parts = apply_many("Split", {x, ints({first, x.shape()[at] - first})}, {{"axis", at}}, 2);
    pool_.push_back(parts[0]);
    return parts[1];
  }

  Move gather(const Sample& x) {
    if (x.rank() == 0 || x.tensor.size() == 0) return {};
    const int64_t at = axis(x);
    const Shape shape = dice_.one_in(3) ? Shape{} : Shape{dice_.between(1, 4)};
    Ints indices(element_count(shape));
    for (int64_t& index : indices) index = dice_.between(-x.shape()[at], x.shape()[at] - 1);
    return apply("Gather", {x, leaf(Tensor::of(DType::i64, shape, indices))}, {{"axis", at}});
  }

  Move pad(const Sample& x) {
    if (x.rank() == 0 || x.tensor.size() == 0) return {};
    Ints pads(2 * x.rank());
    for (int64_t i = std::max<int64_t>(x.rank() - 2, 0); i < x.rank(); ++i) {
      pads[i] = dice_.between(0, 2);
      pads[x.rank() + i] = dice_.between(0, 1);
    }
    return apply("Pad", {x, ints(pads)}, {{"mode", dice_.one_in(3) ? "edge" : "constant"}});
  }

  Move reduce(const Sample& x) {
    if (x.rank() == 0 || x.tensor.size() == 0) return {};
    Ints axes = dice_.permutation(x.rank());
    axes.resize(dice_.between(1, std::min<int64_t>(2, x.rank())));
    const char* sum = setting_.exact ? "ReduceSum" : "ReduceMean";
    return apply(dice_.one_in(3) ? "ReduceMax" : sum, {x, ints(axes)}, {{"keepdims", dice_.between(0, 1)}});
  }

  // What exporters put after a product, and what kernels fuse.
  Sample epilogue(Sample y, const Shape& bias) {
    if (dice_.one_in(2)) y = apply(dice_.one_in(4) ? "Mul" : "Add", {y, constant(noise(bias))});
    if (dice_.one_in(3)) y = apply("Add", {y, partner(y)});
    return dice_.one_in(2) ? apply("Relu", {y}) : y;
  }

  Move multiply(const Sample& x) {
    if (x.rank() == 0 || x.shape().back() > 256) return {};
    const int64_t inner = x.shape().back();
    if (x.rank() >= 2 && inner <= 16 && x.shape()[x.rank() - 2] <= 64 && dice_.one_in(3)) {
      Ints order = iota(x.rank());
      std::swap(order[x.rank() - 1], order[x.rank() - 2]);
      const Sample small = apply("Clip", {x, scalar(-2), scalar(2)});
      return apply("MatMul", {small, apply("Transpose", {x}, {{"perm", order}})});
    }
    const int64_t columns = dice_.pick({1, 5, 8, 16, 40, 64});
    if (x.rank() == 2 && dice_.one_in(2))
      return apply("Gemm", {x, leaf(noise({columns, inner}, inner)), leaf(noise({columns}))}, {{"transB", 1}});
    return epilogue(apply("MatMul", {x, leaf(noise({inner, columns}, inner))}), {columns});
  }

  bool is_image(const Sample& x) const {
    return is_float(setting_.type) && (x.rank() == 3 || x.rank() == 4) && x.tensor.size() > 0 && x.shape()[1] <= 64;
  }
  AttributeList window(const Sample& x, int64_t extent) {
    const auto axes = static_cast<size_t>(x.rank() - 2);
    return {{"kernel_shape", Ints(axes, extent)},
            {"pads", Ints(2 * axes, extent / 2)},
            {"strides", Ints(axes, dice_.pick({1, 1, 2}))}};
  }

  Move convolve(const Sample& x) {
    if (!is_image(x)) return {};
    const int64_t depth = x.shape()[1];
    const int64_t groups = dice_.one_in(4) ? depth : depth % 2 == 0 && dice_.one_in(5) ? 2 : 1;
    const int64_t filters = groups == depth && depth > 1 ? depth : groups * channels();
    const int64_t extent = dice_.pick({1, 3});
    Shape shape(x.rank(), extent);
    shape[0] = filters;
    shape[1] = depth / groups;
    Samples operands{x, leaf(noise(shape, element_count(shape) / filters))};
    if (dice_.one_in(2)) operands.push_back(leaf(noise({filters})));
    AttributeList attributes = window(x, extent);
    attributes.push_back({"group", groups});
    Shape bias(x.rank() - 1, 1);
    bias[0] = filters;
    const Sample y = apply("Conv", operands, attributes);
    return epilogue(!setting_.exact && dice_.one_in(3) ? batch_normalize(y) : y, bias);
  }

  Move pool(const Sample& x) {
    if (!is_image(x)) return {};
    const bool average = !setting_.exact && dice_.one_in(2);
    if (dice_.one_in(4)) return apply(average ? "GlobalAveragePool" : "GlobalMaxPool", {x});
    return apply(average ? "AveragePool" : "MaxPool", {x}, window(x, dice_.between(2, 3)));
  }

  Sample batch_normalize(const Sample& x) {
    const Shape shape{x.shape()[1]};
    const Sample variance = constant(Tensor::of(setting_.type, shape, Doubles(shape[0], 0.5)));
    return apply("BatchNormalization",
                 {x, constant(noise(shape)), constant(noise(shape)), constant(noise(shape)), variance});
  }

  Move normalize(const Sample& x) {
    if (setting_.exact || x.rank() == 0 || x.tensor.size() == 0) return {};
    if (is_image(x) && dice_.one_in(3)) return batch_normalize(x);
    if (dice_.one_in(2)) return apply("Softmax", {x}, {{"axis", axis(x)}});
    const Shape row{x.shape().back()};
    // A large epsilon keeps a nearly constant row from magnifying roundings.
    return apply("LayerNormalization", {x, leaf(noise(row)), leaf(noise(row))}, {{"epsilon", 0.125}});
  }

  // Runs the node on the reference, with each captured value as it is in this graph.
  Samples apply_control(const std::string& op, const Samples& inputs, const AttributeList& attributes,
                        std::span<GraphBuilder> bodies, size_t outputs) {
    Node node = bind(op, inputs, attributes, outputs);
    builder_.attach_subgraphs(node, bodies);
    Graph so_far = builder_.graph();
    so_far.outputs.clear();
    Node probe = node;
    for (const Type& type : infer_types(so_far, node)) probe.outputs.push_back(so_far.add_value(type));
    so_far.outputs = probe.outputs;
    so_far.nodes.push_back(probe);
    Tensors results;
    for (const Value& value : run_reference(so_far, setting_.inputs)) results.push_back(value.tensor());
    return add(std::move(node), results);
  }

  // The two branches may give different shapes.
  Move branch(const Sample& x) {
    if (&builder_ != &setting_.top) return {};
    std::vector<GraphBuilder> bodies(2, GraphBuilder(&builder_));
    for (GraphBuilder& body : bodies) {
      Generator inner(setting_, body, {dice_.pick_from(pool_), x});
      inner.grow(dice_.between(0, 2));
      body.add_output(inner.apply("Identity", {inner.pool_.back()}).id);
    }
    const Sample condition = setting_.exact && x.tensor.size() > 0 && dice_.one_in(2)
                                 ? apply("Less", {apply("ReduceMax", {x}), scalar(2)})
                                 : leaf(Tensor::scalar(DType::boolean, dice_.one_in(2) ? 1 : 0));
    return apply_control("If", {condition},
                         {{"then_branch", GraphAttribute{0, 1}}, {"else_branch", GraphAttribute{0, 1}}}, bodies, 1)[0];
  }

  Move loop(const Sample& x) {
    if (&builder_ != &setting_.top) return {};
    GraphBuilder body(&builder_);
    const Sample counter{&body, body.add_input({}, DType::i64), Tensor::scalar(DType::i64, 0)};
    const Sample going{&body, body.add_input({}, DType::boolean), Tensor::scalar(DType::boolean, 1)};
    const Sample carried{&body, body.add_input({}, setting_.type), x.tensor};
    Generator inner(setting_, body, {dice_.pick_from(pool_), carried});
    inner.grow(dice_.between(1, 2));
    const Sample step = inner.apply("Cast", {counter}, {{"to", static_cast<int64_t>(setting_.type)}});
    const Sample next = inner.tamed(inner.apply("Sub", {inner.apply("Add", {carried, inner.partner(carried)}), step}));
    for (const Sample& output : {inner.apply("Identity", {going}), next, inner.apply("Identity", {inner.pool_.back()})})
      body.add_output(output.id);
    const Sample trips = leaf(Tensor::scalar(DType::i64, static_cast<double>(dice_.between(1, 3))));
    const Samples results = apply_control("Loop", {trips, constant(going.tensor), x}, {{"body", GraphAttribute{3, 3}}},
                                          std::span(&body, 1), 2);
    if (results[1].tensor.size() <= kMostElements) pool_.push_back(results[1]);
    return results[0];
  }

  Setting& setting_;
  Dice& dice_;
  GraphBuilder& builder_;
  Samples pool_;  // Values of the graph's one element type, for later nodes to use.
};

}  // namespace

RandomGraph random_graph(uint64_t seed) {
  Setting setting{.dice = Dice(seed)};
  Generator(setting, setting.top).fill_top();
  return {setting.top.finish(), setting.inputs, setting.exact};
}

std::string listing(const Graph& graph) {
  std::string text = fmt::format("inputs {}, outputs {}\n", graph.inputs, graph.outputs);
  for (const Node& node : graph.nodes) {
    text += fmt::format("{} = {} of {}\n", node.outputs, describe(node), node.inputs);
    for (const auto& subgraph : node.subgraphs) text += fmt::format("{{ {}}}\n", listing(*subgraph));
  }
  return text;
}

}  // namespace ortx::test
