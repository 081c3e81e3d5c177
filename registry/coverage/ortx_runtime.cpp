// ortx itself. It asks the questions that the planner asks, so the two agree.
#include <algorithm>

#include "engine/graph/host_values.h"
#include "registry/coverage/runtime.h"

namespace ortx::coverage {
namespace {

class Ortx final : public Runtime {
 public:
  Ortx(const KernelTable& kernels, std::span<const Schema> schemas) : kernels_(kernels), schemas_(schemas) {}

  std::string name() const override { return "ortx"; }

  std::vector<Decision> place(const Graph& graph, std::vector<Facts>& values) const override {
    std::vector<bool> host;
    for (const Facts& value : values) host.push_back(value.settled);
    std::vector<Decision> decisions;
    for (const Node& node : graph.nodes) {
      decisions.push_back(decide(graph, node, host));
      for (const ValueId id : node.outputs)
        if (id != kNoValue) host[id] = values[id].settled = decisions.back().status == Status::host;
    }
    return decisions;
  }

  bool has_kernel(const Origin& node, int opset, const Signature& signature) const override {
    int version = 0;
    for (const Schema& schema : schemas_of(schemas_, node.domain, node.op))
      if (schema.version <= opset) version = schema.version;
    const auto& operands = signature.inputs.empty() || !signature.inputs[0] ? signature.outputs : signature.inputs;
    const DType type = operands.empty() ? DType::undefined : operands[0].value_or(Type{}).element;
    return std::ranges::any_of(kernels_.find(node.domain, node.op), [&](const KernelEntry& entry) {
      return entry.serves(version) && (type == DType::undefined || entry.types.contains(type));
    });
  }

  int newest_opset() const override {
    int newest = 0;
    for (const Schema& schema : schemas_)
      if (schema.domain.empty()) newest = std::max(newest, schema.version);
    return newest;
  }

 private:
  Decision decide(const Graph& graph, const Node& node, const std::vector<bool>& host) const {
    if (!node.op) return {Status::unsupported, Cause::no_operator, node.origins.front()->gap};
    if (is_host_node(node, host))
      return node.inputs.empty() ? Decision{Status::host, Cause::constant, "a constant"}
                                 : Decision{Status::host, Cause::shape_arithmetic,
                                            "arithmetic on shapes and constants, done once while planning"};
    if (const std::optional<KernelGap> gap = kernels_.find_gap(graph, node)) {
      constexpr std::array kCauses{Cause::no_kernel, Cause::version, Cause::type, Cause::attribute};
      return {Status::cpu, kCauses.at(static_cast<size_t>(gap->kind)), gap->why};
    }
    const auto is_unknown = [&](ValueId id) { return id != kNoValue && graph.type(id) == Type{}; };
    return {.doubt = std::ranges::any_of(node.inputs, is_unknown) ? "the type of an input is not known" : "",
            .inputs_on_cpu = node.op->traits().shape_inputs};
  }

  const KernelTable& kernels_;
  std::span<const Schema> schemas_;
};

}  // namespace

std::unique_ptr<Runtime> make_ortx(const KernelTable& kernels, std::span<const Schema> schemas) {
  return std::make_unique<Ortx>(kernels, schemas);
}

}  // namespace ortx::coverage
