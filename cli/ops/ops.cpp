// ortx ops: a runtime's kernel table, and its faults.
#include "cli/ops/ops.h"

#include <fnmatch.h>

#include <algorithm>

#include "cli/coverage/against.h"
#include "cli/coverage/report.h"
#include "cli/report/json.h"
#include "cli/report/terminal.h"
#include "engine/support/parse.h"
#include "registry/runtimes/validate.h"

namespace ortx::cli {
namespace {

DType parse_type(const std::string& text) {
  Strings names;
  for (const DTypeInfo& element : all_dtypes()) {
    if (element.name == lowercase(text) || element.onnx_name == lowercase(text)) return element.type;
    names.emplace_back(element.name);
  }
  throw ModelError("--type: \"{}\" is not one of {}", text, fmt::join(names, ", "));
}

Strings names_of(const Types& types) {
  Strings names;
  for (const Type& type : types) names.push_back(format_as(type));
  return names;
}

// The plain tensors by name, and containers only as kinds, which keeps a row readable.
std::string summarise(Types types) {
  const bool sequences = std::ranges::any_of(types, &Type::sequence);
  const bool optionals = std::ranges::any_of(types, &Type::optional);
  std::erase_if(types, [](const Type& type) { return !type.is_tensor(); });
  std::ranges::stable_sort(types, {},
                           [](const Type& t) { return std::pair(info(t.element).category, -bits_of(t.element)); });
  Strings names = names_of(types);
  if (sequences) names.emplace_back("sequences");
  if (optionals) names.emplace_back("optionals");
  return fmt::to_string(fmt::join(names, " "));
}

// One runtime's rows, faults and absences, as far as the filters let them through.
class Listing {
 public:
  Listing(std::string_view name, const OpsOptions& options)
      : options_(options), is_ortx_(names_ortx(name)), table_(table_named(name)) {
    const DType type = options.type.empty() ? DType::undefined : parse_type(options.type);
    const std::string device = options.device.empty() && !is_ortx_ ? "cuda" : options.device;
    for (const KernelRow& row : table_.kernels) {
      if (!is_wanted(row.domain, row.op) || (!device.empty() && device != format_as(row.processor))) continue;
      if (type != DType::undefined && std::ranges::count(table_.leading_types(row), type, &Type::element) == 0)
        continue;
      if (options.opset && row.domain.empty() && !serves_opset(row, *options.opset)) continue;
      rows_.push_back(&row);
    }
    std::ranges::stable_sort(rows_, {}, [](const KernelRow* row) { return std::tie(row->domain, row->op); });
    for (const Schema* schema : operators_without_kernels(table_)) {
      // ONNX Runtime prefers its CPU kernel to a function's body, and so does ortx.
      const bool on_cpu = !table_.find(Processor::cpu, {}, schema->name).empty();
      if (is_wanted({}, schema->name))
        (schema->has_function && !on_cpu ? functions_ : missing_).push_back(schema->name);
    }
    if (options.validate) faults_ = validate(table_);
    std::erase_if(faults_, [&](const TableFault& fault) { return !is_wanted(fault.domain, fault.op); });
  }

  bool has_faults() const { return !faults_.empty(); }

  Json as_json() const {
    Json kernels = Json::array();
    for (const KernelRow* row : rows_) {
      Json constraints = Json::object();
      for (const auto& [name, types] : row->constraints) constraints.set(name, names_of(types.list()));
      kernels.push(Json::object({{"domain", row->domain},
                                 {"op", row->op},
                                 {"first_version", row->first_version},
                                 {"last_version", table_.reach(*row)},
                                 {"types", names_of(table_.leading_types(*row))},
                                 {"device", format_as(row->processor)},
                                 {"constraints", constraints}}));
    }
    Json json = Json::object(
        {{"runtime", table_.name()}, {"kernels", kernels}, {"functions", functions_}, {"missing", missing_}});
    Json faults = Json::array();
    for (const TableFault& fault : faults_)
      faults.push(Json::object(
          {{"domain", fault.domain}, {"op", fault.op}, {"kind", format_as(fault.kind)}, {"message", fault.message}}));
    if (options_.validate) json.set("faults", faults);
    return json;
  }

  void print_text() const {
    if (options_.validate) {
      for (const TableFault& fault : faults_)
        print_line("{}: {}", qualified_name(fault.domain, fault.op), fault.message);
    } else if (!rows_.empty()) {
      for (const std::string& line : aligned_lines(kernel_table())) print_line(line);
    }
    if (!functions_.empty()) print_line("expanded from ONNX's function: {}", fmt::join(functions_, ", "));
    if (!missing_.empty()) print_line("no CUDA kernel: {}", fmt::join(missing_, ", "));
    print_line("{}: {}{}", table_.name(), counted(std::ssize(rows_), "kernel"),
               options_.validate ? ", " + counted(std::ssize(faults_), "fault") : "");
  }

  void print_markdown() const {
    fmt::print("# Operators of {}\n\n", markdown_text(table_.name()));
    fmt::print(
        "Generated by `ortx ops --format markdown`. Versions are opsets of the operator's domain. Types are those of "
        "the first input,\nor of the first output where there is no input. A `cpu` row runs on the CPU, and "
        "`ortx coverage` reports it as a gap.\n\n");
    for (const TableFault& fault : faults_)
      fmt::print("- {}\n", markdown_text(fmt::format("{}: {}", qualified_name(fault.domain, fault.op), fault.message)));
    if (has_faults()) fmt::print("\n");
    if (!functions_.empty())
      fmt::print("Expanded from ONNX's function into the operators below: {}.\n\n", fmt::join(functions_, ", "));
    if (!missing_.empty()) fmt::print("With no CUDA kernel: {}.\n\n", fmt::join(missing_, ", "));
    fmt::print("{}", markdown_table(kernel_table()));
  }

 private:
  // A pattern is a part of the name or a glob, in any case.
  bool is_wanted(const std::string& domain, const std::string& op) const {
    if (options_.domain && *options_.domain != domain && !(domain.empty() && *options_.domain == "ai.onnx"))
      return false;
    const std::string name = lowercase(qualified_name(domain, op));
    return options_.patterns.empty() || std::ranges::any_of(options_.patterns, [&](const std::string& pattern) {
             return name.find(lowercase(pattern)) != std::string::npos ||
                    fnmatch(pattern.c_str(), op.c_str(), FNM_CASEFOLD) == 0;
           });
  }

  bool serves_opset(const KernelRow& row, int opset) const {
    const Schema* schema = table_.schema(row.domain, row.op, opset);
    return schema && opset <= table_.newest_opset && row.serves(schema->version);
  }

  Table kernel_table() const {
    Table table{{"Operator", "Versions", "Device", "Types"}};
    for (const KernelRow* row : rows_) {
      const int last = table_.reach(*row);
      Strings types;
      for (const auto& [name, allowed] : row->constraints)
        types.push_back(fmt::format("{}: {}", name, summarise(allowed.list())));
      table.push_back(
          {qualified_name(row->domain, row->op),
           last == row->first_version ? std::to_string(last) : fmt::format("{}-{}", row->first_version, last),
           std::string(format_as(row->processor)),
           types.size() > 1 ? fmt::to_string(fmt::join(types, "; ")) : summarise(table_.leading_types(*row))});
    }
    return table;
  }

  const OpsOptions& options_;
  bool is_ortx_;
  RuntimeTable table_;
  std::vector<const KernelRow*> rows_;
  Strings functions_;
  Strings missing_;
  std::vector<TableFault> faults_;
};

}  // namespace

ExitCode ops_command(const OpsOptions& options) {
  std::vector<std::unique_ptr<Listing>> listings;
  for (const std::string& name : options.against.empty() ? Strings{"ortx"} : options.against)
    listings.push_back(std::make_unique<Listing>(name, options));
  if (options.format == Format::json) {
    Json report = listings[0]->as_json();
    Json others = Json::array();
    for (const auto& listing : std::span(listings).subspan(1)) others.push(listing->as_json());
    if (listings.size() > 1) report.set("others", others);
    print_json(report);
  } else {
    for (const auto& listing : listings) {
      if (listing != listings[0]) fmt::print("\n");
      options.format == Format::text ? listing->print_text() : listing->print_markdown();
    }
  }
  return std::ranges::any_of(listings, &Listing::has_faults) ? ExitCode::finding : ExitCode::fine;
}

}  // namespace ortx::cli
