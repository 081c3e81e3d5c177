// A runtime, as far as coverage needs to know one: where it would run each node of a graph, and why.
#pragma once

#include "engine/graph/model.h"
#include "registry/kernel_table.h"
#include "registry/runtimes/runtime_table.h"

namespace ortx::coverage {

enum class Status : uint8_t { host, cuda, cpu, unsupported };  // From the most harmless to the worst.
std::string_view format_as(Status status);
inline bool is_gap(Status status) { return status >= Status::cpu; }

enum class Cause : uint8_t {
  none,
  constant,
  shape_arithmetic,
  follows_cpu,  // Kept with the CPU node that feeds it.
  function_inlined,
  no_operator,
  no_kernel,
  version,
  type,
  attribute,
  cudnn,
  shape,  // Its operator refuses operands of these shapes.
};
std::string_view format_as(Cause cause);

struct Decision {
  Status status = Status::cuda;
  Cause cause = Cause::none;
  std::string why;
  std::string doubt;  // Why the prediction may be wrong, if it may.
  // Where a GPU kernel's operands lie otherwise than on the GPU.
  std::span<const size_t> inputs_on_cpu;
  bool outputs_on_cpu = false;
};

// What is known of a value before anything runs.
struct Facts {
  Type type;
  bool settled = false;                  // The runtime computes it before the run.
  std::optional<int64_t> constant_size;  // Its elements, if the file holds them.
  bool is_input = false;                 // Of this graph, not captured from an outer one.
};

// The types of a node's own inputs and of its outputs. An omitted one has no entry, and an unknown one is Type{}.
struct Signature {
  std::vector<std::optional<Type>> inputs;
  std::vector<std::optional<Type>> outputs;
  bool operator==(const Signature&) const = default;
};
Signature signature_of(const Node& node, const std::vector<Facts>& values);
// A constraint is held against one operand only: the first that the node gives for it.
Type bound_type(const Schema& schema, const Signature& signature, std::string_view constraint);

class Runtime {
 public:
  virtual ~Runtime() = default;

  virtual std::string name() const = 0;
  // One decision for each node. `values` arrives with the types, constants and captures, and leaves complete.
  virtual std::vector<Decision> place(const Graph& graph, std::vector<Facts>& values) const = 0;
  // Whether its table has a CUDA kernel for such a node at an opset. Only `place` knows the other rules.
  virtual bool has_kernel(const Origin& node, int opset, const Signature& signature) const = 0;
  virtual int newest_opset() const = 0;
  virtual int released_opset() const { return newest_opset(); }  // A later one loads only on request.
  // Whether it replaces a node by the body of ONNX's function. Empty leaves that to import, as when ortx runs.
  virtual std::optional<bool> inlines(const Schema& /*schema*/, int /*opset*/, const Types& /*inputs*/) const {
    return std::nullopt;
  }
  virtual Verdict loads(std::optional<int> /*opset*/) const { return yes(); }
  virtual Strings notes(std::optional<int> /*opset*/) const { return {}; }
  // The next release that is built in, or null.
  virtual const Runtime* successor() const { return nullptr; }
};

// The kernels and the schemas must outlive the runtime.
std::unique_ptr<Runtime> make_ortx(const KernelTable& kernels, std::span<const Schema> schemas);
std::unique_ptr<Runtime> make_onnxruntime(RuntimeTable table, bool has_cudnn);
std::unique_ptr<Runtime> make_tensorrt(RuntimeTable table);

}  // namespace ortx::coverage
