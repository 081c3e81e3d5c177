#include "registry/runtimes/own_table.h"

#include <algorithm>

#include "registry/runtimes/table_files.h"

namespace ortx {
namespace {

// The row of one version, before it has types.
KernelRow row_for(const RuntimeTable& table, const OpDefinition& op, int version) {
  KernelRow row{Processor::cuda, std::string(op.domain), std::string(op.name), version, KernelRow::kOpenEnded};
  row.last_version = table.reach(row);
  const Schema* schema = table.schema(op.domain, op.name, version);
  const FormalOperand* operand = schema ? leading_operand(*schema) : nullptr;
  row.constraints.push_back({operand ? operand->type_parameter : "T"});
  return row;
}

// Outside ONNX's specification only the kernels tell which types there are.
Types possible_types(const RuntimeTable& table, const KernelRow& row, DTypeSet kernel_types) {
  const Schema* schema = table.schema(row.domain, row.op, row.first_version);
  const FormalOperand* operand = schema ? leading_operand(*schema) : nullptr;
  if (operand && !operand->allowed.empty()) return operand->allowed;
  Types types;
  for (const DTypeInfo& element : all_dtypes())
    if (kernel_types.contains(element.type)) types.emplace_back(element.type);
  return types;
}

void append(std::vector<KernelRow>& rows, KernelRow row) {
  const bool continues =
      !rows.empty() && rows.back().last_version + 1 == row.first_version && rows.back().constraints == row.constraints;
  if (continues)
    rows.back().last_version = row.last_version;
  else
    rows.push_back(std::move(row));
}

void add_operator(RuntimeTable& table, const OpDefinition& op, std::span<const KernelEntry> entries) {
  std::vector<KernelRow> cuda_rows;
  std::vector<KernelRow> cpu_rows;
  for (const int version : op.versions) {
    DTypeSet kernel_types;
    for (const KernelEntry& entry : entries)
      if (version >= entry.first_version && version <= entry.last_version) kernel_types = kernel_types | entry.types;
    KernelRow cuda = row_for(table, op, version);
    KernelRow cpu = cuda;
    cpu.processor = Processor::cpu;
    for (const Type& type : possible_types(table, cuda, kernel_types))
      (kernel_types.contains(type.element) ? cuda : cpu).constraints.front().types.add(type);
    if (kernel_types.empty() || cpu.constraints.front().types != TypeSet{}) append(cpu_rows, std::move(cpu));
    if (!kernel_types.empty()) append(cuda_rows, std::move(cuda));
  }
  for (const auto* rows : {&cuda_rows, &cpu_rows})
    table.kernels.insert(table.kernels.end(), rows->begin(), rows->end());
}

}  // namespace

RuntimeTable own_table(const OperatorTable& operators, const KernelTable& kernels, std::span<const Schema> schemas) {
  RuntimeTable table{.runtime = "ortx", .onnx_schemas = schemas};
  for (const Schema& schema : schemas)
    if (schema.domain.empty()) table.newest_opset = std::max(table.newest_opset, schema.version);
  // The contrib operators are ONNX Runtime's, and so are their schemas.
  table.own_schemas = built_in_table({}, schemas).own_schemas;
  std::erase_if(table.own_schemas, [&](const Schema& schema) {
    const std::span<const Schema> standard = schemas_of(schemas, schema.domain, schema.name);
    return schema.version > (standard.empty() ? table.newest_opset : standard.front().version);
  });
  for (const OpDefinition& op : operators.all()) add_operator(table, op, kernels.find(op.domain, op.name));
  table.sort();
  return table;
}

}  // namespace ortx
