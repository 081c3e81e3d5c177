#include "cuda_ops/fusion/expression.h"

#include <algorithm>
#include <map>

#include "cuda_ops/kernel.h"
#include "registry/ops/onnx/pointwise.h"
#include "registry/rewrites/fused.h"
#include "registry/rewrites/quantized/codes.h"

namespace ortx::cuda {
namespace {

bool is_scalar(const Graph& graph, ValueId id) { return graph.is_constant(id) && graph.tensor(id).size() == 1; }
bool is_float_scalar(const Graph& graph, ValueId id) {
  return is_scalar(graph, id) && is_float(graph.type(id).element);
}

bool is_special_function(std::string_view function) {
  constexpr auto kSpecial = std::to_array<std::string_view>(
      {"Sigmoid", "Tanh", "Erf", "Gelu", "GeluTanh", "Swish", "Exp", "Log", "Softplus", "Mish", "Elu", "Selu", "Celu"});
  return std::ranges::count(kSpecial, function) > 0;
}

class Writer {
 public:
  Writer(const Graph& body, std::span<const Array> inputs, bool approximate)
      : body_(body), inputs_(inputs), approximate_(approximate), names_(body.values.size()) {}

  Expression write() {
    // With two products, `sum` is a pair.
    const auto products =
        std::ranges::count_if(body_.nodes, [](const Node& node) { return !node.op->as<Pointwise>(); });
    for (const Node& node : body_.nodes) {
      const ValueId output = node.outputs[0];
      const auto* op = node.op->as<Pointwise>();
      const std::string value = op              ? call(*op, node)
                                : products == 1 ? "sum"
                                                : fmt::format("sum[{}]", &node - body_.nodes.data());
      if (op && is_special_function(op->function)) ++expression_.special_functions;
      names_[output] = fmt::format("t{}", output);
      // Each node rounds to its declared type, as in the reference, so fusing does not change a result.
      expression_.statements += fmt::format("const auto {} = widen(convert<{}>({})); ", names_[output],
                                            device_name(body_.type(output).element), value);
    }
    const Node& last = body_.nodes.back();
    expression_.saturates = is_function(&last, "Quantize");
    expression_.result = expression_.saturates ? quantizing("with_zero_point", last) : names_[body_.outputs[0]];
    return std::move(expression_);
  }

 private:
  std::string scalar(double value, bool wide) {
    expression_.scalars.push_back(wide ? Argument(value) : Argument(static_cast<float>(value)));
    return fmt::format("c{}", expression_.scalars.size() - 1);
  }

  std::string name_of(ValueId id) {
    if (id == kNoValue) return "None{}";
    if (!names_[id].empty()) return names_[id];
    if (is_float_scalar(body_, id))
      return names_[id] = scalar(body_.tensor(id).item<double>(), body_.type(id).element == DType::f64);
    names_[id] = fmt::format("widen(x{})", expression_.operands.size());
    expression_.operands.push_back(inputs_[std::ranges::find(body_.inputs, id) - body_.inputs.begin()]);
    return names_[id];
  }

  // As a float, which is how it is used, so that no element pays for converting it.
  std::string zero_point(ValueId id) {
    if (!is_scalar(body_, id)) return name_of(id);
    const auto [entry, is_new] = zero_points_.try_emplace(id);
    return is_new ? entry->second = scalar(body_.tensor(id).item<double>(), false) : entry->second;
  }

  std::string quantizing(std::string_view function, const Node& quantize) {
    const std::string x = name_of(quantize.inputs[0]);
    return fmt::format("{}<{}>({}, {})", function, device_name(body_.type(quantize.outputs[0]).element), x,
                       zero_point(input_or_none(quantize, 1)));
  }

  // Behind an integer product, codes that are dequantised at once need never be integers.
  std::string dequantizing(const Node& node) {
    const std::string scale = name_of(input_or_none(node, 1));
    const ValueId zero = input_or_none(node, 2);
    const auto source = std::ranges::find(body_.nodes, ValueIds{node.inputs[0]}, &Node::outputs);
    if (is_quantized_product(*body_.nodes[0].op) && source != body_.nodes.end() && is_function(&*source, "Quantize") &&
        is_integer(body_.type(node.inputs[0]).element) && are_equal(zero, input_or_none(*source, 1)))
      return fmt::format("pointwise::Dequantize<float>({}, {})", quantizing("centred_code", *source), scale);
    const std::string codes = name_of(node.inputs[0]);
    return fmt::format("pointwise::Dequantize<float>({}, {}, {})", codes, scale, zero_point(zero));
  }

  bool are_equal(ValueId a, ValueId b) const {
    return a == b || (body_.is_constant(a) && body_.is_constant(b) && identical(body_.tensor(a), body_.tensor(b)));
  }

  std::string call(const Pointwise& op, const Node& node) {
    if (op.function == "Quantize") return quantizing("pointwise::Quantize", node);
    if (op.function == "Dequantize") return dequantizing(node);
    // Its result is about to be a code, which has no NaN to keep.
    if (op.function == "Relu" && is_quantized_product(*body_.nodes[0].op) && &node + 1 == &body_.nodes.back() &&
        is_function(&node + 1, "Quantize") && is_integer(body_.type(body_.outputs[0]).element))
      return fmt::format("fmax({}, 0.0F)", name_of(node.inputs[0]));
    const DType type = body_.type(node.inputs[0]).element;
    if (op.function == "Pow" && is_float(type) && is_float_scalar(body_, node.inputs[1])) {
      const auto exponent = body_.tensor(node.inputs[1]).item<double>();
      if (exponent == 2 || exponent == 3) return fmt::format("whole_power<{}>({})", exponent, name_of(node.inputs[0]));
    }
    // A scalar is an argument, so the compiler cannot take its reciprocal ahead of time.
    if (op.function == "Div" && approximate_ && type == DType::f32 && is_float_scalar(body_, node.inputs[1])) {
      const double reciprocal = 1 / body_.tensor(node.inputs[1]).item<double>();
      const std::string dividend = name_of(node.inputs[0]);
      return fmt::format("approximate::Mul({}, {})", dividend, scalar(reciprocal, false));
    }
    Strings arguments;
    for (const ValueId id : node.inputs) arguments.push_back(name_of(id));
    for (const double parameter : op.parameters) arguments.push_back(scalar(parameter, type == DType::f64));
    if (approximate_ && is_float(type) && type != DType::f64)
      for (const std::string_view function :
           {"Sigmoid", "Tanh", "Erf", "Gelu", "GeluTanh", "Swish", "HardSwish", "Mul", "Div"})
        if (op.function == function) return fmt::format("approximate::{}({})", function, fmt::join(arguments, ", "));
    return fmt::format("pointwise::{}<{}>({})", op.function, device_name(body_.type(node.outputs[0]).element),
                       fmt::join(arguments, ", "));
  }

  const Graph& body_;
  std::span<const Array> inputs_;
  bool approximate_;
  Strings names_;
  std::map<ValueId, std::string> zero_points_;
  Expression expression_;
};

// The result follows the memory order of the operands, so that nothing is transposed on the way.
void launch_body(const Graph& body, Launcher& gpu) {
  std::vector<Array> inputs;
  for (size_t i = 0; i < gpu.inputs().size(); ++i) inputs.push_back(gpu.stored_input(i));
  const bool narrowed = gpu.stored_output_type(0) != gpu.outputs()[0].type();
  const Expression expression = Expression::of(body, inputs, narrowed);
  const Shape& shape = gpu.outputs().shape(0);
  Ints order = iota(rank_of(shape));
  // What is made once for each shape, such as rotary tables, is read on every run, and so is worth laying out by rows.
  Variability variability = Variability::constant;
  for (const Array& operand : expression.operands) variability = std::max(variability, gpu.variability(operand));
  const bool row_major = gpu.wants_row_major(0) || variability == Variability::per_shape;
  Size largest = 0;
  for (const Array& operand : expression.operands) {
    if (row_major || operand.size() <= largest) continue;
    largest = operand.size();
    order = operand.layout.broadcast(shape).order();
  }
  launch_expression(expression, gpu.stored_output(0, order), gpu);
}

struct GeneratedPointwise {
  static constexpr DTypeSet kTypes = kFixedSizeTypes;

  static void launch(const Pointwise& op, Launcher& gpu) {
    Graph body;
    for (const Tensor& input : gpu.inputs().all())
      body.inputs.push_back(input.type() == DType::undefined ? kNoValue : body.add_tensor(input));
    body.outputs = {body.add_tensor(gpu.outputs()[0])};
    body.nodes.push_back({make_op(op), body.inputs, body.outputs});
    launch_body(body, gpu);
  }
};
ORTX_CUDA_KERNEL(Pointwise, GeneratedPointwise);

struct GeneratedChain {
  static constexpr DTypeSet kTypes = kFixedSizeTypes;

  static void launch(const Fused& op, Launcher& gpu) { launch_body(*op.body, gpu); }
};
ORTX_CUDA_KERNEL(Fused, GeneratedChain);

}  // namespace

Expression Expression::of(const Graph& body, std::span<const Array> inputs, bool approximate) {
  return Writer(body, inputs, approximate).write();
}

Expression Expression::after_bias(const Array& bias) const {
  if (!bias) return *this;
  Expression result = *this;
  result.statements = fmt::format("sum += widen(x{}); {}", operands.size(), statements);
  result.operands.push_back(bias);
  return result;
}

Expression Expression::applied_to(const std::vector<Array>& parts) const {
  Expression applied = *this;
  applied.statements = "";
  Strings terms;
  for (const Array& part : parts) {
    terms.push_back(fmt::format("widen(x{})", applied.operands.size()));
    applied.operands.push_back(part);
  }
  applied.result = fmt::format("[&](auto sum) {{ {} return {}; }}({})", statements, result, fmt::join(terms, " + "));
  return applied;
}

}  // namespace ortx::cuda
