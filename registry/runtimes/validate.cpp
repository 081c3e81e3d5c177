#include "registry/runtimes/validate.h"

#include <algorithm>

#include "engine/support/error.h"

namespace ortx {
namespace {

using Kind = TableFault::Kind;

bool share_types(const KernelRow& a, const KernelRow& b) {
  return std::ranges::all_of(a.constraints, [&](const TypeConstraint& ours) {
    const auto theirs = std::ranges::find(b.constraints, ours.name, &TypeConstraint::name);
    return theirs == b.constraints.end() ||
           std::ranges::any_of(ours.types.list(), [&](const Type& type) { return theirs->types.contains(type); });
  });
}

class OperatorCheck {
 public:
  OperatorCheck(const RuntimeTable& table, std::span<const KernelRow> kernels, std::vector<TableFault>& faults)
      : table_(table), kernels_(kernels), history_(table.history(domain(), kernels[0].op)), faults_(faults) {
    std::erase_if(history_, [&](const Schema* s) { return s->domain.empty() && s->version > table.newest_opset; });
  }

  void run() {
    if (history_.empty()) {
      if (domain().empty() || domain().starts_with("ai.onnx")) report(Kind::unknown_operator, "it has no schema");
      return;
    }
    int covered_to = kernels_[0].first_version;
    for (size_t i = 0; i < kernels_.size(); ++i) {
      const KernelRow& kernel = kernels_[i];
      if (std::ranges::find(history_, kernel.first_version, &Schema::version) == history_.end())
        report(Kind::start, fmt::format("a kernel starts at {}, which is not a since_version", kernel.first_version));
      if (kernel.first_version - 1 > covered_to && !is_deprecated_at(covered_to + 1))
        report(Kind::hole, fmt::format("versions {} to {} have no kernel", covered_to + 1, kernel.first_version - 1));
      for (const KernelRow& earlier : kernels_.first(i))
        if (table_.reach(earlier) >= kernel.first_version && share_types(earlier, kernel))
          report(Kind::overlap, fmt::format("two kernels take the same types at version {}", kernel.first_version));
      for (const TypeConstraint& constraint : kernel.constraints) check_types(kernel, constraint);
      covered_to = std::max(covered_to, table_.reach(kernel));
    }
    const Schema& newest = *history_.back();
    if (newest.version > covered_to && !newest.deprecated)
      report(Kind::stops_short,
             fmt::format("kernels stop at version {}, but the newest is {}", covered_to, newest.version));
  }

 private:
  const std::string& domain() const { return kernels_[0].domain; }

  bool is_deprecated_at(int opset) const {
    const Schema* schema = table_.schema(domain(), kernels_[0].op, opset);
    return schema && schema->deprecated;
  }

  void check_types(const KernelRow& kernel, const TypeConstraint& constraint) {
    TypeSet allowed;
    for (const Schema* schema : history_)
      for (const auto* operands : {&schema->inputs, &schema->outputs})
        for (const FormalOperand& operand : *operands)
          if (kernel.serves(schema->version) && operand.type_parameter == constraint.name)
            for (const Type& type : operand.allowed) allowed.add(type);
    if (allowed == TypeSet{}) return;  // Not a parameter of one of ONNX's own schemas.
    Types refused = constraint.types.list();
    const std::string subject = fmt::format("the kernel for version {} takes", kernel.first_version);
    if (refused.empty()) report(Kind::type, fmt::format("{} no type that the schema allows", subject));
    std::erase_if(refused, [&](const Type& type) { return allowed.contains(type); });
    if (!refused.empty())
      report(Kind::type, fmt::format("{} {} as {}, which the schema does not allow", subject, fmt::join(refused, ", "),
                                     constraint.name));
  }

  void report(Kind kind, std::string message) {
    if (std::ranges::find(said_, message) != said_.end()) return;
    said_.push_back(message);
    faults_.push_back({kind, domain(), kernels_[0].op, std::move(message)});
  }

  const RuntimeTable& table_;
  std::span<const KernelRow> kernels_;
  SchemaHistory history_;
  std::vector<TableFault>& faults_;
  Strings said_;
};

}  // namespace

std::string_view format_as(Kind kind) {
  constexpr std::array kNames{"unknown_operator", "start", "hole", "overlap", "stops_short", "type"};
  return kNames.at(static_cast<size_t>(kind));
}

std::vector<TableFault> validate(const RuntimeTable& table) {
  std::vector<TableFault> faults;
  for (size_t i = 0; i < table.kernels.size();) {
    const KernelRow& first = table.kernels[i];
    const std::span<const KernelRow> kernels = table.find(first.processor, first.domain, first.op);
    if (first.processor == Processor::cuda) OperatorCheck(table, kernels, faults).run();
    i += kernels.size();
  }
  std::ranges::stable_sort(faults, {}, &TableFault::kind);
  return faults;
}

std::vector<const Schema*> operators_without_kernels(const RuntimeTable& table) {
  std::vector<const Schema*> missing;
  for (const Schema& schema : table.onnx_schemas)
    if (schema.domain.empty() && !schema.deprecated && table.schema({}, schema.name, table.newest_opset) == &schema &&
        schema.name != "Constant" && table.find(Processor::cuda, {}, schema.name).empty())
      missing.push_back(&schema);
  return missing;
}

}  // namespace ortx
