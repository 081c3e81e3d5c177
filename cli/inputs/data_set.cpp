#include "cli/inputs/data_set.h"

#include <algorithm>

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

DataSet read_folder(const fs::path& folder, const Model& model) {
  DataSet data{read_numbered(folder, "input", model.inputs), read_numbered(folder, "output", model.outputs)};
  const auto given = [](const std::optional<Value>& value) { return value.has_value(); };
  if (std::ranges::none_of(data.inputs, given) && std::ranges::none_of(data.outputs, given))
    throw ModelError("{}: expected a data set, but found no input_0.pb or output_0.pb", folder.string());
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

std::vector<fs::path> find_data_sets(const fs::path& folder) {
  std::vector<fs::path> found;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder))
    if (entry.path().filename().string().starts_with("test_data_set_") && entry.is_directory()) found.push_back(entry);
  std::ranges::sort(found, {}, [](const fs::path& path) { return std::pair(path.native().size(), path.native()); });
  return found;
}

void check_type(const Port& input, const Value& value) {
  const auto refuse = [&](const auto& found) {
    throw ModelError("input \"{}\" takes {}, but was given {}", input.name, input.type, found);
  };
  if (value.is_none()) {
    if (!input.type.optional) refuse("nothing");
    return;
  }
  if (value.is_sequence() != input.type.sequence) refuse(value.is_sequence() ? "a sequence" : "a tensor");
  for (const Tensor& tensor : value.is_sequence() ? value.sequence() : std::span(&value.tensor(), 1))
    if (tensor.type() != input.type.element) refuse(tensor.type());
}

}  // namespace ortx::cli
