#include "cli/inputs/data_set.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "cli/report/terminal.h"
#include "engine/files/npy.h"
#include "engine/onnx/import.h"

namespace ortx::cli {
namespace {

namespace fs = std::filesystem;

GivenValues read_numbered(const fs::path& folder, std::string_view role, const std::vector<Port>& ports) {
  const auto file = [&](size_t index) { return folder / fmt::format("{}_{}.pb", role, index); };
  if (fs::exists(file(ports.size())))
    throw ModelError("{}: the model has only {} {}(s)", file(ports.size()).string(), ports.size(), role);
  GivenValues values(ports.size());
  for (size_t i = 0; i < ports.size(); ++i)
    if (fs::exists(file(i))) values[i] = read_proto_value(file(i), ports[i].type);
  return values;
}

// A type that NumPy lacks is saved in a wider one, which holds it exactly.
Tensor read_saved_array(const fs::path& path, DType type) {
  Tensor array = read_npy(path, type);
  const DType saved = is_float(type) ? DType::f32 : is_signed_integer(type) ? DType::i8 : DType::u8;
  if (array.type() != saved || (type != DType::bf16 && !kNarrowTypes.contains(type))) return array;
  const Doubles values = array.to<double>();
  const Tensor narrow = Tensor::of(type, array.shape(), values);
  const auto same = [](double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); };
  return std::ranges::equal(narrow.to<double>(), values, same) ? narrow : array;
}

// Takes the files that it reads out of `unread`.
GivenValues read_named(const fs::path& folder, const std::vector<Port>& ports, std::set<fs::path>& unread) {
  GivenValues values(ports.size());
  for (size_t i = 0; i < ports.size(); ++i) {
    const auto read = [&](std::optional<size_t> item) -> std::optional<Tensor> {
      const fs::path path = folder / array_file_name(ports, i, item);
      if (!fs::exists(fs::symlink_status(path))) return std::nullopt;
      unread.erase(path);
      return read_saved_array(path, ports[i].type.element);
    };
    if (!ports[i].type.sequence) {
      if (const std::optional<Tensor> tensor = read(std::nullopt)) values[i] = *tensor;
      continue;
    }
    Tensors items;
    while (const std::optional<Tensor> item = read(items.size())) items.push_back(*item);
    if (!items.empty()) values[i] = Value::sequence_of(std::move(items));
  }
  return values;
}

bool is_empty(const DataSet& data) {
  const auto given = [](const std::optional<Value>& value) { return value.has_value(); };
  return std::ranges::none_of(data.inputs, given) && std::ranges::none_of(data.outputs, given);
}

DataSet read_folder(const fs::path& folder, const Model& model) {
  DataSet data{read_numbered(folder, "input", model.inputs), read_numbered(folder, "output", model.outputs)};
  if (!is_empty(data)) return data;

  std::set<fs::path> unread;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder))
    if (entry.path().extension() == ".npy") unread.insert(entry.path());
  data = {read_named(folder, model.inputs, unread), read_named(folder, model.outputs, unread)};
  if (is_empty(data))
    throw ModelError(
        "{}: expected a data set, but found no input_0.pb or output_0.pb, and no .npy file named after an input or "
        "output",
        folder.string());
  for (const fs::path& path : unread)
    print_warning(fmt::format("{} is left out: the model has no input or output of that name", path.string()));
  return data;
}

DataSet read_archive(const fs::path& path, const Model& model) {
  std::map<std::string, DType> types;
  for (const auto* ports : {&model.inputs, &model.outputs})
    for (const Port& port : *ports) types.emplace(port.name, port.type.element);
  const std::map<std::string, Tensor> arrays = read_npz(path, types);
  if (arrays.empty()) throw ModelError("{}: the archive holds no arrays", path.string());
  for (const auto& [name, array] : arrays)
    if (!types.contains(name))
      throw ModelError("{}: the model has no input or output \"{}\"; name each array after one", path.string(), name);
  const auto pick = [&](const std::vector<Port>& ports) {
    GivenValues values(ports.size());
    for (size_t i = 0; i < ports.size(); ++i)
      if (const auto found = arrays.find(ports[i].name); found != arrays.end()) values[i] = found->second;
    return values;
  };
  return {pick(model.inputs), pick(model.outputs)};
}

}  // namespace

DataSet read_data_set(const fs::path& path, const Model& model) {
  if (!fs::is_directory(path)) return read_archive(path, model);
  const std::vector<fs::path> inside = find_data_sets(path);
  return read_folder(inside.empty() ? path : inside.front(), model);
}

// Percent-encoding is one to one. A name that has to be cut gets its position after a '~', which no other name has.
std::string array_file_name(const std::vector<Port>& ports, size_t port, std::optional<size_t> item) {
  constexpr size_t kLongestStem = 200;
  std::string stem;
  for (const char c : ports[port].name) {
    const auto byte = static_cast<unsigned char>(c);
    const bool plain = std::isalnum(byte) != 0 || c == '_' || (!stem.empty() && (c == '-' || c == '.'));
    stem += plain ? std::string(1, c) : fmt::format("%{:02X}", byte);
  }
  if (stem.empty() || stem.size() > kLongestStem) stem = fmt::format("{:.{}}~{}", stem, kLongestStem, port);
  return item ? fmt::format("{}@{}.npy", stem, *item) : stem + ".npy";
}

std::vector<fs::path> find_data_sets(const fs::path& folder) {
  std::vector<fs::path> found;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder))
    if (entry.path().filename().string().starts_with("test_data_set_") && entry.is_directory()) found.push_back(entry);
  std::ranges::sort(found, {}, [](const fs::path& path) { return std::pair(path.native().size(), path.native()); });
  return found;
}

}  // namespace ortx::cli
