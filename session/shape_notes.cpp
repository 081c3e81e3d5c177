#include "session/shape_notes.h"

#include <sstream>

#include "cuda_ops/runtime/disk_cache.h"
#include "engine/support/parse.h"

namespace ortx {

ShapeNotes::ShapeNotes(const CompiledModel& model) : input_count_(model.graph()->inputs.size()) {
  const Graph& graph = *model.graph();
  key_.add("shapes").add(model.device().name()).add(static_cast<int64_t>(model.options().precision));
  for (const ValueId id : graph.inputs)
    key_.add(graph.values[id].name).add(static_cast<int64_t>(graph.type(id).element));
  for (const Node& node : graph.nodes) {
    key_.add(node.op ? node.op->name() : "");
    for (const ValueId id : node.inputs)
      if (graph.is_constant(id)) key_.add(graph.tensor(id).byte_size());
  }
}

// A line for each input of each request.
std::vector<Shapes> ShapeNotes::read() const {
  std::vector<Shapes> requests;
  std::istringstream lines(cuda::DiskCache().read(key_).value_or(""));
  for (std::string line; std::getline(lines, line);) {
    if (requests.empty() || requests.back().size() == input_count_) requests.emplace_back();
    requests.back().push_back(parse_shape(line));
  }
  return requests;
}

void ShapeNotes::write(const std::vector<Shapes>& requests) const {
  Strings lines;
  for (const Shapes& request : requests)
    for (const Shape& shape : request) lines.push_back(describe(shape));
  cuda::DiskCache().write(key_, fmt::to_string(fmt::join(lines, "\n")));
}

}  // namespace ortx
