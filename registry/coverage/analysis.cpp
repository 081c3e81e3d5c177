#include "registry/coverage/analysis.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

namespace ortx::coverage {
namespace {

constexpr int kHighestOpsetTried = 100;  // A table from a file may claim any.
constexpr size_t kOpsetFailures = 3;     // Each try imports the model again.

Type retyped(Type type, DTypeSet from, DType to) {
  if (from.contains(type.element)) type.element = to;
  return type;
}

std::shared_ptr<const Graph> retyped(const Graph& original, DTypeSet from, DType to) {
  auto graph = std::make_shared<Graph>(original);
  for (ValueInfo& value : graph->values) value.type = retyped(value.type, from, to);
  for (Node& node : graph->nodes)
    for (auto& subgraph : node.subgraphs) subgraph = retyped(*subgraph, from, to);
  return graph;
}

// Whether ONNX allows each operand's type. DynamicQuantizeLinear, for one, gives nothing but uint8.
bool has_allowed_types(const Graph& graph) {
  const auto allows = [&](const std::vector<FormalOperand>& formals, std::span<const ValueId> ids) {
    for (size_t i = 0; i < ids.size(); ++i)
      if (const FormalOperand* formal = formal_operand(formals, i); formal && graph.type(ids[i]) != Type{})
        if (std::ranges::count(formal->allowed, graph.type(ids[i]).element, &Type::element) == 0) return false;
    return true;
  };
  return std::ranges::all_of(graph.nodes, [&](const Node& node) {
    const Origin& origin = *node.origins.front();
    const Schema* schema = find_schema(origin.domain, origin.op, origin.version);
    return std::ranges::all_of(node.subgraphs, [](const auto& subgraph) { return has_allowed_types(*subgraph); }) &&
           (!schema || (allows(schema->inputs, std::span(node.inputs).first(node.own_inputs())) &&
                        allows(schema->outputs, node.outputs)));
  });
}

void add_fold_fix(Assessment& now) {
  Fix fix{Fix::Kind::fold, "constants"};
  for (const Placement& node : now.nodes) {
    if (node.constant_result.empty()) continue;
    fix.nodes.push_back(node.node->name);
    fix.operators.insert(node.node->op);
  }
  fix.gaps_left = now.gaps() - std::ssize(fix.nodes);
  if (!fix.nodes.empty() && now.refusal.empty()) now.fixes.push_back(std::move(fix));
}

// Nodes that any kernel table treats alike.
struct NodeKind {
  const Placement* example;
  int64_t count = 0;
};

std::vector<NodeKind> kinds_of(const Assessment& assessment) {
  std::unordered_map<std::string_view, std::vector<NodeKind>> by_operator;
  for (const Placement& node : assessment.nodes) {
    if (!node.node->domain.empty() || node.is_call() || node.status == Status::host) continue;
    std::vector<NodeKind>& kinds = by_operator[node.node->op];
    const auto same = std::ranges::find_if(kinds, [&](const NodeKind& kind) {
      return kind.example->cause == node.cause && kind.example->signature == node.signature;
    });
    ++(same == kinds.end() ? kinds.emplace_back(&node) : *same).count;
  }
  std::vector<NodeKind> all;
  for (const auto& [op, kinds] : by_operator) all.insert(all.end(), kinds.begin(), kinds.end());
  return all;
}

struct Prospect {
  bool loses;
  int distance;
  int opset;
  int64_t gains;
  auto operator<=>(const Prospect&) const = default;
};

// The opsets that the kernel table alone speaks for, the nearest first.
std::vector<Prospect> promising_opsets(const Assessment& now, int current, const Runtime& runtime) {
  const std::vector<NodeKind> kinds = kinds_of(now);
  std::vector<Prospect> prospects;
  for (int opset = std::min(runtime.newest_opset(), kHighestOpsetTried); opset >= opsets::kLowestTarget; --opset) {
    Prospect prospect{false, std::abs(opset - current), opset, 0};
    for (const auto& [node, count] : kinds) {
      const bool has_kernel = runtime.has_kernel(*node->node, opset, node->signature);
      if (has_kernel && (node->cause == Cause::version || node->cause == Cause::type)) prospect.gains += count;
      prospect.loses |= !has_kernel && !node->is_gap();
    }
    if (opset != current) prospects.push_back(prospect);
  }
  std::ranges::sort(prospects);
  return prospects;
}

// Inlining changes the nodes from one variant to another, so they are compared as the file has them.
std::unordered_multiset<std::string_view> names_with_gaps(const Assessment& assessment) {
  std::unordered_multiset<std::string_view> names;
  for (const Placement& node : assessment.nodes)
    if (is_gap(node.status) && !node.node->caller) names.insert(node.node->name);
  return names;
}

}  // namespace

Assessment Analysis::on(const Runtime& runtime) {
  Assessment result = as_written(runtime);
  if (!result.has_findings()) return result;
  add_opset_fixes(result, runtime);
  add_fold_fix(result);
  add_release_fixes(result, runtime);
  add_type_fixes(result, runtime);
  return result;
}

Assessment Analysis::as_written(const Runtime& runtime) { return assess(model_on(runtime), runtime, &sizes_); }

const Model& Analysis::unexpanded() {
  if (!unexpanded_) unexpanded_ = importer_({.inlines = [](const Schema&, const Types&) { return false; }});
  return *unexpanded_;
}

// Imports the file again only if the variant would make another graph of it.
const Model& Analysis::model_for(const Variant& variant) {
  const auto ask = [&](const Schema& schema, Types inputs) -> std::optional<bool> {
    if (schema.domain.empty() && variant.openings.contains(schema.name)) return false;
    for (Type& type : inputs) type = retyped(type, variant.retyped, variant.retyped_to);
    return variant.runtime->inlines(
        schema, schema.domain.empty() ? variant.opset.value_or(schema.version) : schema.version, inputs);
  };
  const auto still_holds = [&](const Question& question) {
    return ask(*question.schema, question.inputs) == question.answer;
  };
  for (const Imported& earlier : imported_)
    if (earlier.opset == variant.opset && std::ranges::all_of(earlier.questions, still_holds)) return earlier.model;

  Imported fresh{variant.opset};
  ImportOptions options{.opset = variant.opset};
  options.inlines = [&](const Schema& schema, const Types& inputs) {
    const auto asked = std::ranges::find_if(fresh.questions, [&](const Question& question) {
      return question.schema == &schema && question.inputs == inputs;
    });
    return (asked != fresh.questions.end() ? *asked
                                           : fresh.questions.emplace_back(&schema, inputs, ask(schema, inputs)))
        .answer;
  };
  fresh.model = importer_(options);
  return imported_.emplace_back(std::move(fresh)).model;
}

std::optional<Fix> Analysis::try_variant(const Assessment& now, const Variant& variant, Fix::Kind kind,
                                         std::string to) {
  Model model;
  try {
    model = model_for(variant);
  } catch (const Error& error) {
    spdlog::info("no fix with {}: {}", to, error.what());
    return std::nullopt;
  }
  if (!variant.retyped.empty()) model.graph = retyped(*model.graph, variant.retyped, variant.retyped_to);
  Assessment then = assess(model, *variant.runtime);
  for (Placement& node : then.nodes) {
    const auto opening = variant.openings.find(node.node->op);
    const auto has_kernel = [&](const std::string& op) {
      return variant.runtime->has_kernel({.op = op}, *variant.opset, {});
    };
    if (opening != variant.openings.end() && node.node->domain.empty() &&
        std::ranges::all_of(opening->second, has_kernel))
      node.status = Status::cuda;
  }
  if (!then.refusal.empty()) return std::nullopt;
  auto closed = names_with_gaps(now);
  for (const std::string_view name : names_with_gaps(then)) {
    const auto before = closed.find(name);
    if (before == closed.end()) return std::nullopt;
    closed.erase(before);
  }
  Fix fix{kind, std::move(to), {}, {}, then.gaps()};
  for (const Placement& node : now.nodes)
    if (const auto found = closed.find(node.node->name); found != closed.end() && is_gap(node.status)) {
      fix.nodes.push_back(node.node->name);
      fix.operators.insert(qualified_name(node.node->domain, node.node->op));
      closed.erase(found);
    }
  if (fix.nodes.empty() && now.refusal.empty()) return std::nullopt;
  return fix;
}

// The nearest opset that helps, and each further one that helps more.
void Analysis::add_opset_fixes(Assessment& now, const Runtime& runtime) {
  if (!now.opset) return;
  int64_t best_gain = now.refusal.empty() ? 0 : -1;
  int64_t gaps_left = std::numeric_limits<int64_t>::max();
  size_t failures = 0;
  for (const Prospect& prospect : promising_opsets(now, *now.opset, runtime)) {
    if (prospect.gains <= best_gain || failures == kOpsetFailures) continue;
    Variant variant{&runtime, prospect.opset};
    try {
      variant.openings = opsets::try_conversion(*unexpanded().graph, prospect.opset);
    } catch (const Error& error) {
      spdlog::info("no fix with {}: {}", prospect.opset, error.what());
      continue;
    }
    auto fix = try_variant(now, variant, Fix::Kind::opset, std::to_string(prospect.opset));
    if (!fix || fix->gaps_left >= gaps_left) {
      ++failures;
      continue;
    }
    best_gain = prospect.gains;
    gaps_left = fix->gaps_left;
    now.fixes.push_back(*std::move(fix));
  }
}

// Each later release that does better than the ones before it.
void Analysis::add_release_fixes(Assessment& now, const Runtime& runtime) {
  int64_t gaps_left = std::numeric_limits<int64_t>::max();
  int64_t best_gain = 0;
  for (const Runtime* later = runtime.successor(); later; later = gaps_left > 0 ? later->successor() : nullptr) {
    // Judging the model again is dear, so the table is asked first.
    const int64_t gain = std::ranges::count_if(now.nodes, [&](const Placement& node) {
      return is_gap(node.status) && later->has_kernel(*node.node, node.node->version, node.signature);
    });
    if (gain <= best_gain && now.refusal.empty()) continue;
    auto fix = try_variant(now, {later, opset_}, Fix::Kind::release, later->name());
    if (!fix || fix->gaps_left >= gaps_left) continue;
    best_gain = gain;
    gaps_left = fix->gaps_left;
    now.fixes.push_back(*std::move(fix));
  }
}

// Each of the usual types, in place of the unusual ones that the gaps have.
void Analysis::add_type_fixes(Assessment& now, const Runtime& runtime) {
  DTypeSet refused;
  for (const Placement& node : now.nodes)
    for (const auto* types : {&node.signature.inputs, &node.signature.outputs})
      for (const std::optional<Type>& type : *types)
        if (type && node.cause == Cause::type) refused = refused | DTypeSet{type->element};
  for (const auto& [family, usual] :
       {std::pair(kFloatTypes, DType::f32), {kIntegerTypes - DTypeSet{DType::i64}, DType::i32}}) {
    const DTypeSet unusual = (refused & family) - DTypeSet{usual};
    if (unusual.empty() || !has_allowed_types(*retyped(*unexpanded().graph, unusual, usual))) continue;
    if (auto fix = try_variant(now, {&runtime, opset_, unusual, usual}, Fix::Kind::type, std::string(format_as(usual))))
      now.fixes.push_back(*std::move(fix));
  }
}

}  // namespace ortx::coverage
