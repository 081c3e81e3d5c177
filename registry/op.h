// How an operator is declared: a small struct with the rules that apply to it.
//
//   static constexpr std::string_view kName      or, for a family, a member or method `name`
//   static Op bind(Attributes&, int version)     for a family: bind(std::string_view name, Attributes&, int version)
//   Types types(const Types&) const
//   Traits traits() const                        optional: shape_inputs, reads_only_shapes, random, sized_by_data
//   Doubles float_attributes() const             if it has any, and operator==: keeps 0.0 and -0.0 apart
//   bool operator==(const Op&) const             optional: lets duplicate nodes merge
//   std::optional<Shape> trace(const Inputs&)    optional, for shape arithmetic: the output's elements as sizes
//
// It holds no traced Size, since it outlives the plan that made it. It has one or more of these ways to compute it:
//
//   shapes(const Inputs&) with reference(const Inputs&, Outputs&)   the usual pair; outputs arrive as zeros
//   shapes(const Inputs&) with view(const Inputs&, const Layout& source, size_t output)   moves no data on the GPU
//   Tensors evaluate(const Inputs&)              a reference that sizes its own outputs
//   ValueIds decompose(Decomposer&)                  simpler operators; the GPU runs these, and so does the reference
//                                                if there is none above
//   Values run(const Values&, Runner&)           control flow and containers; see Operator for the subgraph rules
#pragma once

#include "engine/graph/operator.h"
#include "registry/decomposer.h"

namespace ortx {

inline constexpr std::string_view kMicrosoftDomain = "com.microsoft";

// Every operator that is linked in.
OperatorTable& operator_table();

// Binds an ai.onnx operator at its newest version.
OpPtr bind_newest(std::string_view name, std::vector<Attribute> attributes = {}, size_t input_count = 1,
                  size_t output_count = 1);

// Input `i`'s type. Throws if the node omits it.
Type type_of(const Types& inputs, size_t i);

namespace detail {

bool have_same_signs(const Doubles& a, const Doubles& b);
Outputs allocate_outputs(const Types& types, const Shapes& shapes);
Tensors evaluate_view(const Operator& op, const Inputs& inputs, size_t output_count);

template <class Op>
class Bound final : public Operator {
  static constexpr bool kHasLoops = requires { &Op::reference; };
  static constexpr bool kEvaluates = requires { &Op::evaluate; };
  static constexpr bool kIsView = requires { &Op::view; };

 public:
  static Traits with_rules(Traits traits) {
    traits.has_shapes = requires { &Op::shapes; };
    traits.is_view = kIsView;
    traits.has_reference = kHasLoops || kEvaluates || kIsView;
    traits.has_decomposition = requires { &Op::decompose; };
    traits.is_control = requires { &Op::run; };
    return traits;
  }

  explicit Bound(Op op) : op_(std::move(op)) {
    if constexpr (requires { op_.traits(); }) traits_ = op_.traits();
    traits_ = with_rules(std::move(traits_));
  }

  std::string_view name() const override {
    if constexpr (requires { Op::kName; })
      return Op::kName;
    else if constexpr (requires { op_.name(); })
      return op_.name();
    else
      return op_.name;
  }
  bool equals(const Operator& other) const override {
    if constexpr (std::equality_comparable<Op>)
      return other.as<Op>() && *other.as<Op>() == op_ && has_signs_of(*other.as<Op>());
    else
      return &other == this;
  }
  const std::type_info& kind() const override { return typeid(Op); }

  Types types(const Types& inputs, const std::vector<Types>& subgraphs) const override {
    if constexpr (requires { op_.types(inputs, subgraphs); })
      return op_.types(inputs, subgraphs);
    else
      return op_.types(inputs);
  }
  Shapes shapes(const Inputs& inputs) const override {
    if constexpr (requires { &Op::shapes; })
      return op_.shapes(inputs);
    else
      return Operator::shapes(inputs);
  }
  std::optional<Layout> view(const Inputs& inputs, const Layout& source, size_t index) const override {
    if constexpr (kIsView)
      return op_.view(inputs, source, index);
    else
      return Operator::view(inputs, source, index);
  }
  Tensors evaluate(const Inputs& inputs, const Types& output_types) const override {
    if constexpr (kEvaluates) {
      return op_.evaluate(inputs);
    } else if constexpr (kHasLoops) {
      Outputs outputs = allocate_outputs(output_types, op_.shapes(inputs));
      op_.reference(inputs, outputs);
      return outputs.all();
    } else {
      return evaluate_view(*this, inputs, output_types.size());
    }
  }
  std::vector<std::optional<Layout>> views(const Inputs& inputs, const Layout& source, size_t count) const override {
    if constexpr (requires { &Op::views; })
      return op_.views(inputs, source);
    else
      return Operator::views(inputs, source, count);
  }
  std::optional<Shape> trace(const Inputs& inputs) const override {
    if constexpr (requires { &Op::trace; })
      return op_.trace(inputs);
    else
      return std::nullopt;
  }
  Graph decompose(const Inputs& inputs, const Types& output_types) const override {
    if constexpr (requires { &Op::decompose; }) {
      Decomposer decomposer(inputs, output_types);
      return decomposer.finish(op_.decompose(decomposer));
    } else {
      return Operator::decompose(inputs, output_types);
    }
  }

  Strings subgraph_names() const override {
    if constexpr (requires { &Op::subgraph_names; })
      return op_.subgraph_names();
    else
      return {};
  }
  Types subgraph_input_types(size_t index, const Types& inputs) const override {
    if constexpr (requires { &Op::subgraph_input_types; })
      return op_.subgraph_input_types(index, inputs);
    else
      return {};
  }
  std::optional<size_t> chosen_subgraph(const Inputs& inputs) const override {
    if constexpr (requires { &Op::chosen_subgraph; })
      return op_.chosen_subgraph(inputs);
    else
      return std::nullopt;
  }
  Values run(const Values& inputs, Runner& runner) const override {
    if constexpr (requires { &Op::run; })
      return op_.run(inputs, runner);
    else
      return Operator::run(inputs, runner);
  }

 private:
  bool has_signs_of(const Op& other) const {
    if constexpr (requires { &Op::float_attributes; })
      return have_same_signs(op_.float_attributes(), other.float_attributes());
    else
      return true;
  }
  const void* definition() const override { return &op_; }
  Op op_;
};

}  // namespace detail

template <class Op>
OpPtr make_op(Op op) {
  return OpPtr(static_cast<const Operator*>(new detail::Bound<Op>(std::move(op))));
}

// `name` and `domain` must outlive the program. `versions` lists every since_version that Op::bind understands.
template <class Op>
bool register_op(std::string_view name, std::vector<int> versions, std::string_view domain = {}) {
  const auto bind = [](std::string_view spelling, Attributes& attributes, int version) {
    if constexpr (requires { Op::bind(spelling, attributes, version); })
      return make_op<Op>(Op::bind(spelling, attributes, version));
    else
      return make_op<Op>(Op::bind(attributes, version));
  };
  operator_table().add({domain, name, std::move(versions), &typeid(Op), detail::Bound<Op>::with_rules({}), bind});
  return true;
}

#define ORTX_JOIN_TOKENS(a, b) a##b
#define ORTX_JOIN(a, b) ORTX_JOIN_TOKENS(a, b)
// Evaluates an expression before main.
#define ORTX_AT_START(...) [[maybe_unused]] static const bool ORTX_JOIN(kRegistered, __LINE__) = (__VA_ARGS__)

// ORTX_OP(Softmax, "Softmax", {1, 11, 13});    ORTX_OP(FastGelu, "FastGelu", {1}, kMicrosoftDomain);
#define ORTX_OP(Op, ...) ORTX_AT_START(::ortx::register_op<Op>(__VA_ARGS__))

}  // namespace ortx
