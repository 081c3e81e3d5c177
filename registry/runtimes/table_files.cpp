#include "registry/runtimes/table_files.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <charconv>

#include "engine/files/mapped_file.h"
#include "engine/support/embedded.h"
#include "engine/support/error.h"

namespace ortx {

std::span<const EmbeddedFile> runtime_tables();

namespace {

std::vector<std::string_view> split(std::string_view text, std::string_view separator) {
  std::vector<std::string_view> parts;
  for (size_t end = 0; (end = text.find(separator)) != std::string_view::npos;
       text.remove_prefix(end + separator.size()))
    parts.push_back(text.substr(0, end));
  parts.push_back(text);
  return parts;
}

std::string_view strip(std::string_view text, std::string_view characters = " \t\r") {
  text.remove_prefix(std::min(text.find_first_not_of(characters), text.size()));
  return text.substr(0, text.find_last_not_of(characters) + 1);
}

void for_each_line(std::string_view text, const std::function<void(std::string_view)>& read) {
  size_t number = 0;
  for (const std::string_view line : split(text, "\n")) {
    ++number;
    if (!strip(line).empty()) with_context([&] { return fmt::format("line {}", number); }, [&] { read(strip(line)); });
  }
}

// Maps and sparse tensors are passed over: no value of ours has them.
void add_type(TypeSet& types, std::string_view spelling, RuntimeTable& table) {
  const auto unwrap = [&](std::string_view prefix) {
    const bool wrapped = spelling.starts_with(prefix) && spelling.ends_with(')');
    if (wrapped) spelling = spelling.substr(prefix.size(), spelling.size() - prefix.size() - 1);
    return wrapped;
  };
  const bool optional = unwrap("optional(");
  const bool sequence = unwrap("seq(");
  unwrap("tensor(");
  if (const auto element = std::ranges::find(all_dtypes(), spelling, &DTypeInfo::onnx_name);
      element != all_dtypes().end())
    types.add({element->type, sequence, optional});
  else if (!spelling.empty() && !unwrap("map(") && !unwrap("sparse_tensor("))
    table.unknown_types.emplace(spelling);
}

void add_kernel(RuntimeTable& table, KernelRow kernel) {
  if (kernel.first_version < 1 || kernel.last_version < kernel.first_version)
    throw ModelError("{} to {} is not a range of versions", kernel.first_version, kernel.last_version);
  if (kernel.domain == "ai.onnx") kernel.domain.clear();
  table.kernels.push_back(std::move(kernel));
}

std::vector<FormalOperand> operands_of(const nlohmann::json& parameters) {
  std::vector<FormalOperand> operands;
  for (const auto& parameter : parameters) operands.push_back({.type_parameter = parameter.get<std::string>()});
  return operands;
}

void read_json_row(const nlohmann::json& row, RuntimeTable& table) {
  if (row.contains("runtime")) {
    table.runtime = row.at("runtime");
    table.version = row.at("version");
    table.newest_opset = row.at("newest_opset");
    table.released_opset = row.value("released_opset", 0);
  } else if (row.contains("since")) {
    table.own_schemas.push_back({.domain = row.at("domain"),
                                 .name = row.at("op"),
                                 .version = row.at("since"),
                                 .inputs = operands_of(row.at("inputs")),
                                 .outputs = operands_of(row.at("outputs"))});
  } else {
    const std::string device = row.value("device", "cuda");
    if (device != "cuda" && device != "cpu") throw ModelError("the device is \"{}\", but must be cuda or cpu", device);
    const nlohmann::json& last = row.at("versions").at(1);
    KernelRow kernel{device == "cuda" ? Processor::cuda : Processor::cpu, row.at("domain"), row.at("op"),
                     row.at("versions").at(0), last.is_null() ? KernelRow::kOpenEnded : last.get<int>()};
    for (const auto& [name, spellings] : row.at("types").items()) {
      TypeSet& types = kernel.constraints.emplace_back(name).types;
      for (const auto& spelling : spellings) add_type(types, spelling.get_ref<const std::string&>(), table);
    }
    add_kernel(table, std::move(kernel));
  }
}

std::string version_of(const EmbeddedFile& file) {
  return std::string(split(strip(file.path, "jsonl."), "-").back());  // tables/onnxruntime-1.22.0.jsonl
}

const EmbeddedFile& built_in_file(std::string_view version) {
  const Ints wanted = release_numbers(version);
  for (const EmbeddedFile& file : runtime_tables())
    if (release_numbers(version_of(file)) == wanted) return file;
  // "1.24" stands for the first release of that series that was published.
  for (const EmbeddedFile& file : runtime_tables())
    if (std::ranges::count(version, '.') == 1 && version_of(file).starts_with(std::string(version) + '.')) return file;
  throw ModelError("onnxruntime {} is not built in, but {} are; scripts/onnxruntime_gpu/add_version.py makes its table",
                   version, fmt::join(built_in_versions(), ", "));
}

// A table may hold only how it differs from a built-in one. Its first line then names that as its "base", and lists as
// "drops" the rows of it that are gone, counted from 0. The base's other rows come before its own.
std::vector<std::string_view> inherited_rows(const nlohmann::json& header) {
  if (!header.contains("base")) return {};
  const std::vector<std::string_view> lines =
      split(strip(built_in_file(header.at("base").get<std::string>()).text, "\n"), "\n");
  std::vector<std::string_view> rows = inherited_rows(nlohmann::json::parse(lines.front()));
  rows.insert(rows.end(), lines.begin() + 1, lines.end());
  for (const auto& dropped : header.at("drops")) {
    if (dropped.get<size_t>() >= rows.size()) throw ModelError("its base has no row {}", dropped.dump());
    rows[dropped.get<size_t>()] = {};
  }
  std::erase(rows, std::string_view{});
  return rows;
}

void read_json_lines(std::string_view text, RuntimeTable& table) {
  for_each_line(text, [&](std::string_view line) {
    try {
      const nlohmann::json row = nlohmann::json::parse(line);
      for (const std::string_view inherited : inherited_rows(row))
        read_json_row(nlohmann::json::parse(inherited), table);
      read_json_row(row, table);
    } catch (const nlohmann::json::exception& error) {
      throw ModelError("not a row of a kernel table: {}", error.what());
    }
  });
}

// 13, 13+ or [6, 12].
std::pair<int, int> read_versions(std::string_view cell) {
  std::vector<int> numbers;
  const std::vector<std::string_view> parts = split(cell, ",");
  for (const std::string_view part : parts) {
    const std::string_view digits = strip(part, " []+");
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), numbers.emplace_back());
    if (error != std::errc{} || end != digits.end() || parts.size() > 2)
      throw ModelError("the versions are \"{}\", but must be like 13, 13+ or [6, 12]", cell);
  }
  return {numbers.front(), cell.ends_with('+') ? KernelRow::kOpenEnded : numbers.back()};
}

// **T** = tensor(float), tensor(int32)<br/> **Tind** = tensor(int64)
std::vector<TypeConstraint> read_constraints(std::string_view cell, RuntimeTable& table) {
  std::vector<TypeConstraint> constraints;
  for (const std::string_view part : split(cell, "<br/>")) {
    if (strip(part).empty()) continue;
    const std::vector<std::string_view> sides = split(part, "=");
    if (sides.size() != 2) throw ModelError("the types are \"{}\", but must be like **T** = tensor(float)", part);
    TypeSet& types = constraints.emplace_back(std::string(strip(sides[0], " *"))).types;
    for (const std::string_view spelling : split(sides[1], ",")) add_type(types, strip(spelling), table);
  }
  return constraints;
}

// The page has a section for each provider, and in it rows of |operator|parameters|versions|types|. A row that names
// no operator continues the one before.
void read_markdown(std::string_view text, RuntimeTable& table) {
  constexpr std::string_view kDomainRow = "**Operator Domain:**";
  constexpr size_t kCells = 6;  // With what lies outside the first and the last bar.
  bool wanted = false;
  KernelRow kernel;
  for_each_line(text, [&](std::string_view line) {
    if (line.starts_with('#')) {
      kernel = {line.ends_with("CPUExecutionProvider") ? Processor::cpu : Processor::cuda};
      wanted = kernel.processor == Processor::cpu || line.ends_with("CUDAExecutionProvider");
    }
    if (!wanted || !line.starts_with('|')) return;
    const std::vector<std::string_view> cells = split(line, "|");
    const std::string_view first = strip(cells[1]);
    if (first.starts_with(kDomainRow)) {
      kernel.domain = strip(first.substr(kDomainRow.size()), " *");
      return;
    }
    if (first == "Op Name" || strip(line, "|-: ").empty()) return;
    if (cells.size() != kCells) throw ModelError("the row has {} cells, but must have 4", cells.size() - 2);
    if (!first.empty()) kernel.op = first;
    std::tie(kernel.first_version, kernel.last_version) = read_versions(strip(cells[3]));
    kernel.constraints = read_constraints(cells[4], table);
    add_kernel(table, kernel);
  });
  table.notes.emplace_back(
      "OperatorKernels.md lists each type parameter on its own, so a combination of listed types may have no kernel");
}

// Fills in from the newest built-in table what a file does not hold.
void complete(RuntimeTable& table) {
  const bool has_cpu = std::ranges::count(table.kernels, Processor::cpu, &KernelRow::processor) > 0;
  if (has_cpu && !table.own_schemas.empty() && table.newest_opset > 0) return;
  RuntimeTable newest = built_in_table({}, table.onnx_schemas);
  if (table.own_schemas.empty()) table.own_schemas = newest.own_schemas;
  if (table.newest_opset <= 0) {
    table.newest_opset = newest.newest_opset;
    table.notes.emplace_back("the file does not tell the newest opset that this release loads");
  }
  if (has_cpu) return;
  const auto is_cpu = [](const KernelRow& kernel) { return kernel.processor == Processor::cpu; };
  std::ranges::copy_if(newest.kernels, std::back_inserter(table.kernels), is_cpu);
  table.notes.push_back(fmt::format("the file lists no CPU kernels, so those of {} are assumed", newest.name()));
}

}  // namespace

Strings built_in_versions() {
  Strings versions;
  for (const EmbeddedFile& file : runtime_tables()) versions.push_back(version_of(file));
  std::ranges::stable_sort(versions, {}, release_numbers);
  return versions;
}

RuntimeTable built_in_table(std::string_view version, std::span<const Schema> schemas) {
  RuntimeTable table{.onnx_schemas = schemas};
  read_json_lines(built_in_file(version.empty() ? built_in_versions().back() : std::string(version)).text, table);
  table.sort();
  return table;
}

RuntimeTable read_table(const std::filesystem::path& path, std::span<const Schema> schemas) {
  const auto read = [&] {
    const MappedFile file(path);
    RuntimeTable table{.runtime = path.string(), .onnx_schemas = schemas};
    (strip(file.text(), " \t\r\n").starts_with('{') ? read_json_lines : read_markdown)(file.text(), table);
    if (std::ranges::count(table.kernels, Processor::cuda, &KernelRow::processor) == 0)
      throw ModelError("it lists no CUDA kernels; expected the output of add_version.py, or OperatorKernels.md");
    complete(table);
    table.sort();
    return table;
  };
  return with_context([&] { return path.string(); }, read);
}

}  // namespace ortx
