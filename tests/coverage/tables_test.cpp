// Kernel tables with planted faults: coverage and the validator must each find theirs.
#include <doctest/doctest.h>

#include <algorithm>

#include "cuda_ops/kernel.h"
#include "registry/coverage/analysis.h"
#include "registry/runtimes/own_table.h"
#include "registry/runtimes/validate.h"

namespace ortx::test {
namespace {

using coverage::Cause;
using coverage::Status;

KernelTable with_entries(std::string_view op, const std::vector<KernelEntry>& replacements) {
  std::vector<KernelEntry> entries = cuda::kernel_table().entries();
  std::erase_if(entries, [&](const KernelEntry& entry) { return entry.op == op; });
  entries.insert(entries.end(), replacements.begin(), replacements.end());
  return KernelTable(std::move(entries));
}

coverage::Assessment assess_classifier(const KernelTable& kernels) {
  const auto importer = [](const ImportOptions& options) {
    return import_model(ORTX_EXAMPLE_MODELS "/classifier.onnx", operator_table(), options);
  };
  return coverage::Analysis(importer, std::nullopt, {{"batch", 2}}).on(*coverage::make_ortx(kernels, all_schemas()));
}

const coverage::Placement& only_gap(const coverage::Assessment& assessment) {
  REQUIRE(assessment.gaps() == 1);
  return *std::ranges::find_if(assessment.nodes, &coverage::Placement::is_gap);
}

TEST_CASE("coverage: a range cut short is a version gap, with its cost and its fix") {
  CHECK(assess_classifier(cuda::kernel_table()).gaps() == 0);

  const KernelTable kernels = with_entries("GlobalAveragePool", {{"", "GlobalAveragePool", 1, 21, kFloatTypes}});
  const coverage::Assessment result = assess_classifier(kernels);
  const coverage::Placement& gap = only_gap(result);
  CHECK(gap.status == Status::cpu);
  CHECK(gap.cause == Cause::version);
  CHECK(gap.why == "kernels cover versions 1 to 21");
  CHECK(result.islands == 1);
  CHECK(result.copies.count == 2);
  CHECK(result.copies.bytes == (2 * 32 * 16 * 16 + 2 * 32) * sizeof(float));
  REQUIRE(result.fixes.size() == 1);
  CHECK(result.fixes[0].to == "21");
  CHECK(result.fixes[0].nodes == Strings{"average"});

  const Model model = import_model(ORTX_EXAMPLE_MODELS "/classifier.onnx", operator_table());
  Strings refusals;
  for (const Node& node : model.graph->nodes)
    if (const Verdict verdict = kernels.covers(*model.graph, node); !verdict) refusals.push_back(verdict.reason);
  CHECK(refusals == Strings{"GlobalAveragePool-22: kernels cover versions 1 to 21"});
}

TEST_CASE("coverage: each other way for a table to miss a node") {
  const auto refuse = [](const Operator&, const Types&) { return no("the window is too wide"); };
  const std::tuple<std::vector<KernelEntry>, Cause, std::string> cases[] = {
      {{}, Cause::no_kernel, "no CUDA kernel"},
      {{{"", "MaxPool", 1, 22, {DType::f16}}}, Cause::type, "no CUDA kernel takes float32"},
      {{{"", "MaxPool", 1, 22, kFloatTypes, refuse}}, Cause::attribute, "the window is too wide"},
      {{{"", "MaxPool", 1, 7, kFloatTypes}, {"", "MaxPool", 8, 9, kFloatTypes}, {"", "MaxPool", 11, 11, kFloatTypes}},
       Cause::version,
       "kernels cover versions 1 to 9 and 11"},
  };
  for (const auto& [entries, cause, why] : cases) {
    const coverage::Assessment result = assess_classifier(with_entries("MaxPool", entries));
    CHECK(only_gap(result).cause == cause);
    CHECK(only_gap(result).why == why);
  }
}

Strings faults_of(const RuntimeTable& table) {
  Strings faults;
  for (const TableFault& fault : validate(table)) faults.push_back(fmt::format("{} {}", fault.op, fault.kind));
  return faults;
}

KernelRow row(std::string op, int first, int last, const Types& types = {DType::f32}) {
  KernelRow kernel{Processor::cuda, "", std::move(op), first, last, {{"T"}}};
  for (const Type& type : types) kernel.constraints[0].types.add(type);
  return kernel;
}

TEST_CASE("validate: each kind of planted fault") {
  // Relu has the versions 1, 6, 13 and 14, and Upsample was deprecated at 10.
  const std::pair<std::vector<KernelRow>, Strings> cases[] = {
      {{row("Relu", 6, 12), row("Relu", 13, 13), row("Relu", 14, KernelRow::kOpenEnded)}, {}},
      {{row("Relu", 6, 14), row("Relu", 6, 14, {DType::f16})}, {}},
      {{row("Upsample", 7, 9)}, {}},
      {{row("Relu", 6, 12), row("Relu", 14, 14)}, {"Relu hole"}},
      {{row("Relu", 6, 10), row("Relu", 13, 14)}, {"Relu hole"}},
      {{row("Relu", 6, 13), row("Relu", 13, 14)}, {"Relu overlap"}},
      {{row("Relu", 7, 14)}, {"Relu start"}},
      {{row("Relu", 6, 13)}, {"Relu stops_short"}},
      {{row("Relu", 13, KernelRow::kOpenEnded)}, {"Relu stops_short"}},
      {{row("Relu", 6, 14, {DType::f32, DType::boolean})}, {"Relu type"}},
      {{row("Relu", 6, 13, {DType::i32}), row("Relu", 14, 14, {DType::i32})}, {"Relu type"}},
      {{row("Relu", 6, 14, {})}, {"Relu type"}},
      {{row("Rellu", 6, 14)}, {"Rellu unknown_operator"}},
  };
  for (const auto& [kernels, expected] : cases) {
    RuntimeTable table{.newest_opset = newest_opsets().at(""), .kernels = kernels, .onnx_schemas = all_schemas()};
    table.sort();
    CHECK(fmt::to_string(fmt::join(faults_of(table), "; ")) == fmt::to_string(fmt::join(expected, "; ")));
  }
}

TEST_CASE("validate: faults in ortx's own registrations") {
  const auto faults_with = [](const std::vector<int>& versions, const std::vector<KernelEntry>& entries) {
    OperatorTable operators;
    OpDefinition relu = *operator_table().find("", "Relu");
    relu.versions = versions;
    operators.add(relu);
    return faults_of(own_table(operators, KernelTable(entries), all_schemas()));
  };
  const KernelEntry whole{"", "Relu", 1, 14, kFloatTypes};
  CHECK(faults_with({1, 6, 13, 14}, {whole}).empty());
  CHECK(faults_with({1, 6, 14}, {whole}) == Strings{"Relu hole"});
  CHECK(faults_with({1, 6, 13}, {whole}) == Strings{"Relu stops_short"});
  CHECK(faults_with({7, 13, 14}, {whole}) == Strings{"Relu start"});
  CHECK(faults_with({1, 6, 13, 14}, {{"", "Relu", 1, 13, kFloatTypes}}) == Strings{"Relu stops_short"});
  CHECK(faults_with({14}, {{"", "Relu", 14, 14, {DType::boolean}}}) == Strings{"Relu type"});
}

}  // namespace
}  // namespace ortx::test
