#include "registry/runtimes/runtime_table.h"

#include <algorithm>
#include <charconv>

#include "engine/support/error.h"

namespace ortx {
namespace {

using OperatorKey = std::pair<std::string_view, std::string_view>;

OperatorKey operator_of(const Schema& schema) { return {schema.domain, schema.name}; }

std::pair<Processor, OperatorKey> group_of(const KernelRow& kernel) {
  return {kernel.processor, {kernel.domain, kernel.op}};
}

}  // namespace

Types TypeSet::list() const {
  Types types;
  for (const bool optional : {false, true})
    for (const bool sequence : {false, true})
      for (const DTypeInfo& element : all_dtypes())
        if (const Type type(element.type, sequence, optional); contains(type)) types.push_back(type);
  return types;
}

std::string_view format_as(Processor processor) { return processor == Processor::cuda ? "cuda" : "cpu"; }

void RuntimeTable::sort() {
  std::ranges::stable_sort(kernels, {}, [](const KernelRow& k) { return std::pair(group_of(k), k.first_version); });
  std::ranges::stable_sort(own_schemas, {}, operator_of);
}

std::span<const KernelRow> RuntimeTable::find(Processor processor, std::string_view domain, std::string_view op) const {
  return std::ranges::equal_range(kernels, std::pair(processor, OperatorKey(domain, op)), {}, group_of);
}

SchemaHistory RuntimeTable::history(std::string_view domain, std::string_view op) const {
  SchemaHistory result;
  for (const std::span<const Schema> source : {std::span(own_schemas), onnx_schemas})
    for (const Schema& schema : schemas_of(source, domain, op))
      result.insert(std::ranges::upper_bound(result, schema.version, {}, &Schema::version), &schema);
  return result;
}

const Schema* RuntimeTable::schema(std::string_view domain, std::string_view op, int opset) const {
  const Schema* found = nullptr;
  for (const Schema* schema : history(domain, op))
    if (schema->version <= opset) found = schema;
  return found;
}

int RuntimeTable::reach(const KernelRow& kernel) const {
  if (kernel.last_version != KernelRow::kOpenEnded) return kernel.last_version;
  for (const Schema* schema : history(kernel.domain, kernel.op))
    if (schema->version > kernel.first_version) return schema->version - 1;
  return std::max(kernel.first_version, kernel.domain.empty() ? newest_opset : 0);
}

Types RuntimeTable::leading_types(const KernelRow& kernel) const {
  const Schema* defined = schema(kernel.domain, kernel.op, kernel.first_version);
  const FormalOperand* operand = defined ? leading_operand(*defined) : nullptr;
  if (!operand) return kernel.constraints.empty() ? Types{} : kernel.constraints.front().types.list();
  for (const TypeConstraint& constraint : kernel.constraints)
    if (constraint.name == operand->type_parameter || constraint.name == operand->name) return constraint.types.list();
  return operand->allowed;
}

std::span<const Schema> schemas_of(std::span<const Schema> schemas, std::string_view domain, std::string_view op) {
  return std::ranges::equal_range(schemas, OperatorKey(domain, op), {}, operator_of);
}

const FormalOperand* leading_operand(const Schema& schema) {
  const std::vector<FormalOperand>& operands = schema.inputs.empty() ? schema.outputs : schema.inputs;
  return operands.empty() ? nullptr : &operands.front();
}

std::string qualified_name(std::string_view domain, std::string_view op) {
  return domain.empty() ? std::string(op) : fmt::format("{}.{}", domain, op);
}

Ints release_numbers(std::string_view version) {
  constexpr size_t kParts = 3;
  Ints numbers;
  for (const char* next = version.begin();; ++next) {
    const auto [end, error] = std::from_chars(next, version.end(), numbers.emplace_back());
    if (error != std::errc{} || (end != version.end() && *end != '.')) return {};
    next = end;
    if (end == version.end()) break;
  }
  numbers.resize(std::max(numbers.size(), kParts));
  return numbers;
}

}  // namespace ortx
