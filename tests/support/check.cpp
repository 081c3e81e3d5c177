#include "tests/support/check.h"

#include <algorithm>
#include <cmath>

#include "cuda_ops/kernel.h"
#include "engine/graph/reference.h"
#include "engine/plan/execution.h"
#include "tests/devices/backends.h"
#include "tests/support/devices.h"

namespace ortx::test {
namespace {

Tolerance default_tolerance(DType type) {
  switch (type) {
    case DType::f64: return {1e-12, 1e-12};
    case DType::f32: return {1e-5, 1e-5};
    case DType::f16: return {2e-3, 2e-3};
    case DType::bf16: return {1.6e-2, 1.6e-2};
    default: return {};
  }
}

void check_values(const Values& actual, const Values& expected, const std::optional<Tolerance>& tolerance) {
  REQUIRE(actual.size() == expected.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    INFO("output ", i);
    REQUIRE(actual[i].is_none() == expected[i].is_none());
    if (expected[i].is_tensor()) check_close(actual[i].tensor(), expected[i].tensor(), tolerance);
    if (!expected[i].is_sequence()) continue;
    REQUIRE(actual[i].sequence().size() == expected[i].sequence().size());
    for (size_t k = 0; k < expected[i].sequence().size(); ++k)
      check_close(actual[i].sequence()[k], expected[i].sequence()[k], tolerance);
  }
}

bool has_strings(const Graph& graph) {
  return std::ranges::any_of(graph.values, [](const ValueInfo& value) { return value.type.element == DType::string; });
}

void compile_everywhere(const std::shared_ptr<const Graph>& graph, const Values& inputs, const PlanOptions& options,
                        const cuda::DeviceOptions& device_options) {
  for (const auto& device : compiling_devices(device_options)) {
    INFO("on ", device->id());
    try {
      Execution(graph, device, options).enqueue(inputs);
    } catch (const ModelError&) {
      continue;  // Nothing ran, so a later segment read nonsense. What could be planned has been compiled.
    }
  }
}

// The case as a graph. Channels-last inputs are passed transposed, and transposed back by a view.
struct CaseGraph {
  std::shared_ptr<Graph> graph = std::make_shared<Graph>();
  Values inputs;
};

CaseGraph build_case(const OpPtr& op, const OpCase& op_case, const Origins& origins, bool channels_last) {
  CaseGraph built;
  Graph& graph = *built.graph;
  ValueIds ids;
  for (size_t i = 0; i < op_case.inputs.size(); ++i) {
    const Tensor& input = op_case.inputs[i];
    if (input.type() == DType::undefined || std::ranges::count(op_case.constant_inputs, i) > 0) {
      ids.push_back(input.type() == DType::undefined ? kNoValue : graph.add_tensor(input));
      continue;
    }
    ids.push_back(graph.inputs.emplace_back(graph.add_value(input.type())));
    const Ints order = channels_last ? channels_last_order(input.rank()) : iota(input.rank());
    built.inputs.emplace_back(gather_strided(input, Layout::dense(input.shape()).permuted(order)));
    if (order == iota(input.rank())) continue;
    graph.nodes.push_back(
        make_node(graph, bind_newest("Transpose", {{"perm", inverse_permutation(order)}}), {ids.back()}));
    ids.back() = graph.nodes.back().outputs[0];
  }
  Node node{.op = op, .inputs = ids, .origins = origins, .derived = origins.empty()};
  const Types types = infer_types(graph, node);
  for (size_t i = 0; i < (op_case.expected.empty() ? op_case.output_count : op_case.expected.size()); ++i)
    node.outputs.push_back(graph.add_value(types.at(i)));
  graph.outputs = node.outputs;
  graph.nodes.push_back(std::move(node));
  return built;
}

void check_fails(const OpCase& op_case, const std::function<void()>& run) {
  std::string message = "no error";
  try {
    run();
  } catch (const Error& error) {
    message = error.what();
  }
  CHECK_MESSAGE(message.find(op_case.error) != std::string::npos, message);
}

void check_case(const std::function<OpPtr()>& bind, const OpCase& op_case, const Origins& origins) {
  INFO("case: ", op_case.name);
  const auto on_device = [&](const CaseGraph& built, const std::shared_ptr<Device>& device) {
    return Execution(built.graph, device, {.cpu_fallback = has_strings(*built.graph)}).run(built.inputs);
  };
  if (!op_case.error.empty()) {
    const auto build = [&] { return build_case(bind(), op_case, origins, false); };
    check_fails(op_case, [&] {
      const CaseGraph built = build();
      run_reference(*built.graph, built.inputs);
    });
    for (const auto& device : running_devices({.separate_buffers = true})) {
      INFO("on ", device->id());
      check_fails(op_case, [&] { on_device(build(), device); });
    }
    return;
  }

  const OpPtr op = bind();
  std::vector<CaseGraph> layouts{build_case(op, op_case, origins, false)};
  if (CaseGraph other = build_case(op, op_case, origins, true); other.graph->nodes.size() > 1)
    layouts.push_back(std::move(other));
  const Values expected = run_reference(*layouts[0].graph, layouts[0].inputs);
  if (!op_case.expected.empty()) {
    INFO("on the reference");
    check_values(expected, Values(op_case.expected.begin(), op_case.expected.end()), op_case.tolerance);
  }
  Strings candidates{""};  // The planner's own choice, which is the first kernel that suits.
  const std::span<const cuda::Kernel> kernels = cuda::kernels_for(op->kind());
  for (size_t i = 1; i < kernels.size(); ++i) candidates.emplace_back(kernels[i].name);
  for (const CaseGraph& built : layouts)
    for (const std::string& candidate : candidates) {
      INFO("preferring \"", candidate, "\", channels-last: ", &built != layouts.data());
      const cuda::DeviceOptions options{.separate_buffers = true, .preferred_kernel = candidate};
      const bool any_portable =
          std::ranges::any_of(kernels, [](const cuda::Kernel& k) { return k.portable && !k.is_general(); });
      for (const auto& device : running_devices(options)) {
        INFO("on ", device->id());
        if (device->id() == "emulated" && !candidate.empty() && !(any_portable && candidate == candidates.back()))
          continue;
        check_values(on_device(built, device), expected, op_case.tolerance);
      }
      compile_everywhere(built.graph, built.inputs, {}, options);
    }
  const auto second_opinion = selected_gpu({.separate_buffers = true, .prefers_libraries = true});
  if (!second_opinion || !cuda::library_kernel_for(op->kind())) return;
  for (const CaseGraph& built : layouts) {
    INFO("preferring a library, channels-last: ", &built != layouts.data());
    Execution execution(built.graph, second_opinion);
    check_values(execution.run(built.inputs), expected, op_case.tolerance);
    for (const auto& [library, nodes] : execution.stats().libraries)
      ++library_runs()[fmt::format("{} {}", library, op->name())];
  }
}

}  // namespace

void check_op(std::string_view op, const OpCase& op_case, std::string_view domain) {
  const OpDefinition* definition = operator_table().find(domain, op);
  REQUIRE(definition != nullptr);
  const auto newer =
      op_case.opset == 0 ? definition->versions.end() : std::ranges::upper_bound(definition->versions, op_case.opset);
  REQUIRE(newer != definition->versions.begin());
  const int version = *std::prev(newer);
  const size_t outputs = op_case.expected.empty() ? op_case.output_count : op_case.expected.size();
  check_case([&] { return bind_operator(*definition, {op_case.attributes, op_case.inputs.size(), outputs}, version); },
             op_case, {std::make_shared<Origin>(Origin{"tested", std::string(op), std::string(domain), version})});
}

void check_op(const OpPtr& op, const OpCase& op_case) {
  check_case([&] { return op; }, op_case, {});
}

void check_cases(std::string_view op, const std::vector<OpCase>& cases, std::string_view domain) {
  for (const OpCase& op_case : cases) check_op(op, op_case, domain);
}

void check_graph(const Graph& graph, const Values& inputs, const PlanOptions& options,
                 std::optional<Tolerance> tolerance) {
  const auto shared = std::make_shared<const Graph>(graph);
  const Values expected = run_reference(graph, inputs);
  for (const auto& device : running_devices()) {
    Execution execution(shared, device, options);
    // The first run launches directly, and a later one replays a captured graph.
    for (int run = 0; run < 3; ++run) {
      INFO("run ", run, " on ", device->id());
      check_values(execution.run(inputs), expected, tolerance);
    }
  }
  compile_everywhere(shared, inputs, options, {});
}

std::vector<LaunchInfo> record_launches(const Graph& graph, const Values& inputs, const PlanOptions& options,
                                        int arch) {
  const auto device = cuda::make_device(dry_backend(arch, Compile::nothing));
  return Execution(std::make_shared<const Graph>(graph), device, options).profile(inputs);
}

void check_close(const Tensor& actual, const Tensor& expected, std::optional<Tolerance> tolerance) {
  CHECK(describe(actual) == describe(expected));
  if (describe(actual) != describe(expected)) return;
  if (!kRealTypes.contains(expected.type()) ||
      (!is_float(expected.type()) && !tolerance && bits_of(expected.type()) == 64)) {
    const auto show = [](const Tensor& t) {
      if (t.size() > 64) return describe(t);
      return t.type() == DType::string ? fmt::format("{}", t.strings())
             : is_integer(t.type())    ? describe(t.to<int64_t>())
                                       : describe(t);
    };
    CHECK_MESSAGE(identical(actual, expected), show(actual), " instead of ", show(expected));
    return;
  }
  const Tolerance allowed = tolerance.value_or(default_tolerance(expected.type()));
  const Doubles got = actual.to<double>();
  const Doubles wanted = expected.to<double>();
  // Huge entries, such as a mask's, would make any error in the others look small.
  double squares = 0;
  for (const double value : wanted) squares += std::abs(value) < 1e15 ? value * value : 0;
  const double floor =
      allowed.absolute + allowed.scaled * std::sqrt(squares / static_cast<double>(std::max<size_t>(wanted.size(), 1)));
  int64_t wrong = 0;
  std::string first;
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]))) continue;
    if (std::isfinite(wanted[i]) && std::abs(got[i] - wanted[i]) <= floor + allowed.relative * std::abs(wanted[i]))
      continue;
    if (wrong++ == 0)
      first = fmt::format("element {} of {} is {} instead of {}", i, describe(expected), got[i], wanted[i]);
  }
  CHECK_MESSAGE(wrong == 0, first);
}

Tensor tensor(DType type, const Shape& shape, const Doubles& values) { return Tensor::of(type, shape, values); }

Tensor strings(const Shape& shape, const Strings& values) {
  Tensor result(DType::string, shape);
  REQUIRE(result.size() == std::ssize(values));
  std::ranges::copy(values, result.strings().begin());
  return result;
}

Tensor full(DType type, const Shape& shape, double value) {
  return tensor(type, shape, Doubles(element_count(shape), value));
}

Tensor random(DType type, const Shape& shape, double low, double high) {
  if (type == DType::boolean || is_unsigned_integer(type)) low = std::max(low, 0.0);
  Doubles values(element_count(shape));
  uint64_t& state = case_state().random;
  for (double& value : values) {
    state = state * 6364136223846793005U + 1442695040888963407U;  // Knuth's MMIX generator.
    const double unit = std::ldexp(static_cast<double>(state >> 11), -53);
    value = is_float(type) ? low + unit * (high - low) : std::floor(low + unit * (high - low + 1));
  }
  return tensor(type, shape, values);
}

}  // namespace ortx::test
