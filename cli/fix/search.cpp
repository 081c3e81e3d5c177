#include "cli/fix/search.h"

#include <algorithm>
#include <unordered_map>

#include "cli/report/terminal.h"
#include "engine/graph/reference.h"
#include "engine/support/log.h"
#include "registry/coverage/analysis.h"
#include "registry/coverage/opsets/convert.h"
#include "registry/coverage/shapes.h"
#include "registry/op.h"

namespace ortx::cli {
namespace {

using coverage::Assessment;
using coverage::Status;

// The types and ranks that import and the operators' shape rules give each value.
class ValueFacts {
 public:
  ValueFacts(const Document& document, const Search& search) {
    document.save_hollow(search.draft);
    ImportOptions options = search.import;
    options.inlines = [](const Schema&, const Types&) { return false; };
    const Model model = import_model(search.draft, operator_table(), options);
    Graph shaped{.values = model.graph->values};
    for (size_t i = 0; i < search.inputs.size(); ++i)
      if (search.inputs[i].is_tensor()) shaped.values[model.graph->inputs[i]].known = search.inputs[i].tensor();
    add_graph(*model.graph, std::move(shaped));
  }

  // A declared shape is kept if it has the right rank. Other sizes may hold for the sample alone, so they stay open.
  void complete(FileValue& value) const {
    const auto found = facts_.find(value.name);
    if (value.name.empty() || found == facts_.end()) return;
    const auto& [type, rank] = found->second;
    value.type = type;
    if (rank && (!value.shape || value.shape->size() != *rank)) value.shape.emplace(*rank);
  }

 private:
  struct Fact {
    Type type;
    std::optional<size_t> rank;
  };

  void add_graph(const Graph& graph, Graph shaped) {
    coverage::propagate_shapes(graph.nodes, shaped);
    for (const ValueInfo& value : shaped.values) {
      const Fact fact{value.type, value.known ? std::optional<size_t>(value.known->rank()) : std::nullopt};
      // Two subgraphs may use one name for different things.
      Fact& held = facts_.try_emplace(value.name, fact).first->second;
      if (held.type != fact.type) held.type = {};
      if (held.rank != fact.rank) held.rank.reset();
    }
    for (const Node& node : graph.nodes)
      for (const auto& subgraph : node.subgraphs) {
        Graph inner{.values = subgraph->values};
        for (size_t i = 1; i <= node.captures; ++i)
          inner.values[subgraph->inputs.end()[-i]].known = shaped.values[node.inputs.end()[-i]].known;
        add_graph(*subgraph, std::move(inner));
      }
  }

  std::unordered_map<std::string, Fact> facts_;
};

// A Constant node with the result of a node that reads only constants.
std::optional<FileNode> fold(const FileNode& node, DType type) {
  Tensors inputs;
  for (const FileValue& input : node.inputs) {
    if (input.is_given() && !input.constant) return std::nullopt;
    inputs.push_back(input.constant.value_or(Tensor{}));
  }
  const OpPtr op = bind_operator(*operator_table().find({}, node.op), {node.attributes, inputs.size(), 1},
                                 find_schema({}, node.op, node.opset)->version);
  return FileNode{.name = node.name,
                  .op = "Constant",
                  .outputs = node.outputs,
                  .attributes = {{"value", run_reference(*op, inputs, {type}).front()}}};
}

// A runtime that cannot load or run the model is worse than any number of gaps.
auto badness(const Assessment& assessment) {
  return std::tuple(!assessment.refusal.empty(), assessment.count(Status::unsupported) > 0, assessment.gaps());
}

class FormSearch {
 public:
  FormSearch(const Document& original, const Search& search) : search_(search), base_(original) {
    base_.inline_functions();
    facts_.emplace(base_, search);
  }

  // First as little as the opset needs, and then with what is still a gap opened or folded.
  Rewritten best_at(int opset) const {
    Progress::show(fmt::format("trying opset {}", opset));
    Rewritten best = write(opset, {}, {});
    std::set<std::string> opens;
    std::set<std::string> folds;
    for (const coverage::Placement& node : best.assessment.nodes) {
      if (!node.constant_result.empty()) folds.insert(node.constant_result);
      if (is_gap(node.status) && node.node->domain.empty() && opsets::can_open(node.node->op))
        opens.insert(node.node->op);
    }
    const auto try_form = [&](const std::set<std::string>& opened) {
      Rewritten form = write(opset, opened, folds);
      const bool is_better = badness(form.assessment) < badness(best.assessment);
      if (is_better) best = std::move(form);
      return is_better;
    };
    if (!folds.empty()) try_form({});
    std::set<std::string> worth_opening;
    for (const std::string& op : opens) {
      worth_opening.insert(op);
      try {
        if (try_form(worth_opening)) continue;
      } catch (const UnsupportedError& error) {
        log_info("{} stays whole: {}", op, error.what());
      }
      worth_opening.erase(op);
    }
    return best;
  }

 private:
  Rewritten write(int opset, const std::set<std::string>& opens, const std::set<std::string>& folds) const {
    const auto document = std::make_shared<Document>(base_);
    Rewritten result{document};
    opsets::Conversion conversion{.opset = opset, .opens = opens, .fresh_name = [&](const std::string& name) {
                                    return document->fresh_name(name);
                                  }};
    document->rewrite([&](FileNode node) -> std::optional<std::vector<FileNode>> {
      for (auto* values : {&node.inputs, &node.outputs})
        for (FileValue& value : *values) facts_->complete(value);
      const std::string op = node.op;
      if (op == "DequantizeLinear" && node.domain.empty() && folds.contains(node.outputs.front().name))
        if (const std::optional<FileNode> constant = fold(node, node.outputs.front().type.element)) {
          ++result.folded[op];
          return std::vector{*constant};
        }
      auto nodes = opsets::convert(std::move(node), conversion);
      if (nodes) ++(conversion.opened.contains(op) ? result.opened : result.rewritten)[op];
      return nodes;
    });
    document->set_opset(opset);
    document->save_hollow(search_.draft);
    result.assessment = assess_file(search_.draft, search_.runtime, search_.import);
    return result;
  }

  const Search& search_;
  Document base_;
  std::optional<ValueFacts> facts_;
};

// The nearest first, and of two the lower, which more runtimes load.
std::vector<int> opsets_to_try(int current, const coverage::Runtime& runtime) {
  const int highest = std::min(runtime.released_opset(), newest_opsets().at(""));
  std::vector<int> opsets{current};
  for (int opset = opsets::kLowestTarget; opset <= highest; ++opset)
    if (opset != current) opsets.push_back(opset);
  std::ranges::stable_sort(opsets, {}, [&](int opset) { return std::abs(opset - current); });
  return opsets;
}

}  // namespace

Assessment assess_file(const std::filesystem::path& path, const coverage::Runtime& runtime,
                       const ImportOptions& limits) {
  const auto importer = [&](ImportOptions options) {
    options.max_nesting = limits.max_nesting;
    options.max_nodes = limits.max_nodes;
    return import_model(path, operator_table(), options);
  };
  return coverage::Analysis(importer, std::nullopt, {}).as_written(runtime);
}

Rewritten find_best_form(Rewritten original, const Search& search, Strings& obstacles) {
  const int current = original.document->opset();
  if (!search.opset && (current == 0 || !original.assessment.has_findings())) return original;
  const FormSearch forms(*original.document, search);
  const auto at = [&](int opset) {
    try {
      return forms.best_at(opset);
    } catch (const ModelError& error) {
      // Import refused the draft, as for a type that is newer than the opset. The draft's name means nothing to the
      // user.
      std::string_view why = error.what();
      if (why.starts_with(search.draft.native())) why.remove_prefix(search.draft.native().size() + 2);
      throw UnsupportedError("{}", why);
    }
  };
  if (search.opset)
    return with_context([&] { return fmt::format("at opset {}", *search.opset); }, [&] { return at(*search.opset); });

  Rewritten best = std::move(original);
  for (const int opset : opsets_to_try(current, search.runtime)) {
    try {
      Rewritten form = at(opset);
      log_info("at opset {}: {} gaps", opset, form.assessment.gaps());
      if (badness(form.assessment) < badness(best.assessment)) best = std::move(form);
    } catch (const UnsupportedError& error) {
      obstacles.push_back(fmt::format("not at opset {}: {}", opset, error.what()));
    }
    if (!best.assessment.has_findings()) break;
  }
  return best;
}

}  // namespace ortx::cli
