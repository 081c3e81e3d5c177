#include "cli/compare/ports.h"

#include <algorithm>

#include "cli/common/load_model.h"
#include "cli/report/terminal.h"

namespace ortx::cli {
namespace {

bool has_port(const std::vector<Port>& ports, const std::string& name) {
  return std::ranges::count(ports, name, &Port::name) > 0;
}

// By name. Exporters rename ports, so two lists of one length may also be paired by position.
std::optional<size_t> partner_of(size_t index, const std::vector<Port>& own, const std::vector<Port>& others) {
  if (const auto found = std::ranges::find(others, own[index].name, &Port::name); found != others.end())
    return found - others.begin();
  if (own.size() == others.size() && !has_port(own, others[index].name)) return index;
  return std::nullopt;
}

}  // namespace

std::vector<size_t> pair_inputs(const Model& first, const Model& second) {
  std::vector<size_t> positions;
  for (size_t i = 0; i < second.inputs.size(); ++i) {
    const std::optional<size_t> partner = partner_of(i, second.inputs, first.inputs);
    if (!partner)
      throw ModelError("the second model takes an input \"{}\", but the first takes only {}", second.inputs[i].name,
                       fmt::join(names_of(first.inputs), ", "));
    positions.push_back(*partner);
  }
  return positions;
}

std::vector<std::pair<size_t, size_t>> pair_outputs(const Model& first, const Model& second) {
  std::vector<std::pair<size_t, size_t>> pairs;
  Strings alone;
  for (size_t i = 0; i < first.outputs.size(); ++i) {
    if (const std::optional<size_t> partner = partner_of(i, first.outputs, second.outputs))
      pairs.emplace_back(i, *partner);
    else
      alone.push_back(first.outputs[i].name);
  }
  if (pairs.empty())
    throw ModelError("the models share no output: the first gives {}, and the second {}", fmt::join(alone, ", "),
                     fmt::join(names_of(second.outputs), ", "));

  for (size_t i = 0; i < second.outputs.size(); ++i)
    if (!partner_of(i, second.outputs, first.outputs)) alone.push_back(second.outputs[i].name);
  if (!alone.empty())
    print_warning(fmt::format("only one model has these outputs, which are not compared: {}", fmt::join(alone, ", ")));
  return pairs;
}

Model with_sizes_of_both(Model first, const Model& second) {
  const std::vector<size_t> positions = pair_inputs(first, second);
  for (size_t i = 0; i < positions.size(); ++i) {
    const auto& theirs = second.inputs[i].shape;
    auto& ours = first.inputs[positions[i]].shape;
    if (!ours) ours = theirs;
    if (!theirs || theirs->size() != ours->size()) continue;
    for (size_t axis = 0; axis < ours->size(); ++axis)
      if (!(*ours)[axis].size && (*theirs)[axis].size) (*ours)[axis] = (*theirs)[axis];
  }
  return first;
}

}  // namespace ortx::cli
