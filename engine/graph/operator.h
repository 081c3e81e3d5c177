// What the engine knows of an operator: its traits and rules, never its name.
#pragma once

#include <typeinfo>

#include "engine/graph/attributes.h"
#include "engine/support/error.h"

namespace ortx {

struct Graph;
class Operator;
using OpPtr = std::shared_ptr<const Operator>;

// A node's inputs or outputs by position. An omitted one is a default-constructed Tensor.
// While planning, an input whose value is not known is a placeholder.
class Operands {
 public:
  Operands(Tensors tensors = {}) : tensors_(std::move(tensors)) {}

  size_t size() const { return tensors_.size(); }
  bool has(size_t i) const { return i < size() && tensors_[i].type() != DType::undefined; }
  const Tensor& operator[](size_t i) const { return tensors_[checked(i)]; }  // Throws for an omitted one.
  Tensor& operator[](size_t i) { return tensors_[checked(i)]; }
  const Shape& shape(size_t i) const { return (*this)[i].shape(); }
  const Tensors& all() const { return tensors_; }

 private:
  size_t checked(size_t i) const;
  Tensors tensors_;
};
using Inputs = Operands;
using Outputs = Operands;

// What a control operator may ask of whatever is running it. Tensors may be on the host or on a device.
class Runner {
 public:
  virtual ~Runner() = default;
  // Runs one of the node's subgraphs on its formal inputs; the runner adds the captured values.
  virtual Values run_subgraph(size_t index, Values inputs) = 0;
  virtual const Graph& subgraph(size_t index) const = 0;
  virtual std::span<const Value> captures() const = 0;
  virtual Tensor to_host(const Tensor& tensor) = 0;
  // Joins tensors of one type and shape along a new first axis. There is at least one.
  virtual Tensor stack(const Tensors& parts) = 0;
  // Runs an ordinary operator. Its plan is cached by the operator's identity, so keep `op` from call to call.
  virtual Tensors apply(const OpPtr& op, const Tensors& inputs, size_t output_count) = 0;
};

struct Traits {
  std::vector<size_t> shape_inputs;  // The inputs whose values, not only shapes, the planner must know.
  bool reads_only_shapes = false;    // No input's elements are read.
  bool random = false;
  bool sized_by_data = false;  // Its decomposition counts its results on the device, and the count must be read back.
  // Which of the rules below the operator has.
  bool has_shapes = false;
  bool is_view = false;
  bool has_reference = false;
  bool has_decomposition = false;
  bool is_control = false;
};

// A bound operator: its opset and attributes are settled. Rules may return more outputs than a node lists.
class Operator {
 public:
  virtual ~Operator() = default;

  const Traits& traits() const { return traits_; }
  virtual std::string_view name() const = 0;
  virtual bool equals(const Operator& other) const = 0;
  virtual const std::type_info& kind() const = 0;
  template <class Op>
  const Op* as() const {
    return kind() == typeid(Op) ? static_cast<const Op*>(definition()) : nullptr;
  }

  // A control operator gets the output types of each of its subgraphs as `subgraphs`.
  virtual Types types(const Types& inputs, const std::vector<Types>& subgraphs) const = 0;
  virtual Shapes shapes(const Inputs& inputs) const;
  // Where output `index` lies within input 0, if that lies at `source`. Never empty for a dense source.
  virtual std::optional<Layout> view(const Inputs& inputs, const Layout& source, size_t index) const;
  // The same for the first `count` outputs at once.
  virtual std::vector<std::optional<Layout>> views(const Inputs& inputs, const Layout& source, size_t count) const;
  // The reference, on host tensors. An output whose type is undefined is not wanted.
  virtual Tensors evaluate(const Inputs& inputs, const Types& output_types) const;
  // The elements of the one output as sizes, for inputs that all have values, some of them traced. Empty if the
  // operator has no such rule for these inputs: its reference then runs for each new shape.
  virtual std::optional<Shape> trace(const Inputs& /*inputs*/) const { return std::nullopt; }
  // The same computation as a graph of simpler operators, with one graph input for each of `inputs`.
  virtual Graph decompose(const Inputs& inputs, const Types& output_types) const;

  // Control flow and containers, which run on any device through a Runner.
  virtual Strings subgraph_names() const { return {}; }
  virtual Types subgraph_input_types(size_t index, const Types& inputs) const;
  // The subgraph that may replace the node, given the inputs known so far. It takes only captured values.
  virtual std::optional<size_t> chosen_subgraph(const Inputs& /*inputs*/) const { return std::nullopt; }
  virtual Values run(const Values& inputs, Runner& runner) const;

 protected:
  virtual const void* definition() const = 0;
  Traits traits_;
};

// One operator of one domain, at every version that ortx implements.
struct OpDefinition {
  std::string_view domain;  // Empty for ai.onnx.
  std::string_view name;
  std::vector<int> versions;  // Each since_version, ascending.
  const std::type_info* kind;
  Traits rules;  // Only which rules it has: the other traits may depend on attributes.
  OpPtr (*bind)(std::string_view name, Attributes& attributes, int version);
};

class OperatorTable {
 public:
  void add(OpDefinition definition);
  const OpDefinition* find(std::string_view domain, std::string_view name) const;
  std::span<const OpDefinition> all() const { return definitions_; }  // Sorted by domain and name.

 private:
  std::vector<OpDefinition> definitions_;
};

// Binds, and checks that every attribute was read.
OpPtr bind_operator(const OpDefinition& definition, Attributes attributes, int version);

}  // namespace ortx
