// The three spellings of a tree ensemble, each read into the tables of a Forest.
#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "registry/ops/helpers/operands.h"
#include "registry/ops/ml/forest.h"
#include "registry/ops/ml/scores.h"

namespace ortx {
namespace {

constexpr std::array<std::string_view, 6> kModeNames{"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                                                     "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ"};
constexpr std::array<int64_t, 6> kModeOutcomes{Forest::kLess | Forest::kEqual,
                                               Forest::kLess,
                                               Forest::kGreater | Forest::kEqual,
                                               Forest::kGreater,
                                               Forest::kEqual,
                                               Forest::kLess | Forest::kGreater | Forest::kMissing};
constexpr int64_t kMemberMode = 6;

struct Branch {
  int64_t feature;
  int64_t outcomes;
  double threshold;
  std::array<int64_t, 2> links;  // For true and for false.
};

struct Weight {
  int64_t target;
  double value;
};

// Trees as they are read. Links are as in Forest.
struct Trees {
  Ints roots;
  std::vector<Branch> branches;
  std::vector<std::vector<Weight>> leaves;

  // Every walk ends in a leaf, if branches that nothing leads to can be taken away until none is left.
  void check_links() const {
    Ints parents(branches.size());
    const auto check = [&](int64_t link) {
      if (link >= std::ssize(branches) || ~link >= std::ssize(leaves))
        throw ModelError("a tree leads to a node that is not there");
    };
    std::ranges::for_each(roots, check);
    for (const Branch& branch : branches)
      for (const int64_t link : branch.links) {
        check(link);
        if (link >= 0) ++parents[link];
      }
    Ints taken;
    for (int64_t i = 0; i < std::ssize(branches); ++i)
      if (parents[i] == 0) taken.push_back(i);
    for (size_t i = 0; i < taken.size(); ++i)
      for (const int64_t link : branches[taken[i]].links)
        if (link >= 0 && --parents[link] == 0) taken.push_back(link);
    if (taken.size() < branches.size()) throw ModelError("a tree has a cycle");
  }
};

// A Forest with its constants.
class Ensemble {
 public:
  Ensemble(const Trees& trees, Forest forest, bool averages) : forest_(forest), averages_(averages) {
    trees.check_links();
    Ints branches;
    Doubles thresholds;
    for (const Branch& branch : trees.branches) {
      if (branch.feature < 0 || branch.feature >= INT32_MAX)
        throw ModelError("a tree reads feature {}", branch.feature);
      features_ = std::max(features_, branch.feature + 1);
      branches.insert(branches.end(), {branch.feature, branch.outcomes, branch.links[0], branch.links[1]});
      thresholds.push_back(branch.threshold);
    }
    Ints starts{0};
    Ints targets;
    Doubles weights;
    for (const auto& leaf : trees.leaves) {
      for (const auto& [target, value] : leaf) {
        if (target < 0 || target >= forest.targets)
          throw ModelError("a leaf scores target {} of {}", target, forest.targets);
        targets.push_back(target);
        weights.push_back(value);
      }
      starts.push_back(std::ssize(targets));
    }

    const auto indices = [](const Ints& values) { return Tensor::of(DType::i32, {std::ssize(values)}, values); };
    roots_ = indices(trees.roots);
    branches_ = Tensor::of(DType::i32, {std::ssize(thresholds), 4}, branches);
    thresholds_ = Tensor::of(DType::f32, {std::ssize(thresholds)}, thresholds);
    if (thresholds_.to<double>() != thresholds) thresholds_ = Tensor::of(DType::f64, thresholds_.shape(), thresholds);
    starts_ = indices(starts);
    targets_ = indices(targets);
    weights_ = Tensor::of(DType::f64, {std::ssize(weights)}, weights);
  }

  // [samples, targets] of float64. `base` has a value for each target, or none.
  ValueId scores(Decomposer& graph, const Doubles& base = {}) const {
    const DType given = graph.type(graph.input(0));
    const DType type = given == DType::f32 || given == DType::f16 ? thresholds_.type() : DType::f64;
    const ValueId x = feature_rows(graph, type);
    if (const int64_t width = graph.shape(x)[1]; width < features_)
      throw ModelError("the trees read {} features, but the input has {}", features_, width);
    ValueId y = graph.add(make_op(forest_), {x, graph.constant(roots_), graph.constant(branches_),
                                             graph.cast(graph.constant(thresholds_), type), graph.constant(starts_),
                                             graph.constant(targets_), graph.constant(weights_)});
    if (averages_) y = with_scalar(graph, "Div", y, static_cast<double>(roots_.size()));
    return base.empty() ? y : graph.add("Add", {y, graph.constant(Tensor::of(DType::f64, {std::ssize(base)}, base))});
  }

 private:
  Forest forest_;
  bool averages_;
  int64_t features_ = 0;
  Tensor roots_;
  Tensor branches_;
  Tensor thresholds_;
  Tensor starts_;
  Tensor targets_;
  Tensor weights_;
};

// `aggregate` is 0 for the average, 1 for the sum, 2 for the least and 3 for the greatest.
Ensemble aggregated(const Trees& trees, int64_t targets, int64_t aggregate) {
  if (aggregate < 0 || aggregate > 3) throw ModelError("aggregate_function is {}, but must be from 0 to 3", aggregate);
  const Forest forest{.targets = require_at_least(1, targets, "n_targets"),
                      .aggregate = static_cast<Forest::Aggregate>(std::max<int64_t>(aggregate - 1, 0))};
  return {trees, forest, aggregate == 0};
}

template <class List>
List with_length(List list, size_t length, std::string_view name) {
  if (list.size() != length) throw ModelError("{} has {} entries, but must have {}", name, list.size(), length);
  return list;
}

Ints integer_column(Attributes& attributes, const std::string& name, size_t length) {
  return with_length(attributes.get<Ints>(name, {}), length, name);
}

// From version 3, a list of floats may be a tensor of doubles instead.
Doubles real_list(Attributes& attributes, const std::string& name) {
  const auto tensor = attributes.find<Tensor>(name + "_as_tensor");
  return attributes.get<Doubles>(name, tensor ? tensor->to<double>() : Doubles{});
}

// For each node, Forest::kMissing if a NaN goes the true way.
Ints missing_outcomes(Attributes& attributes, size_t count) {
  Ints outcomes = attributes.get<Ints>("nodes_missing_value_tracks_true", {});
  for (int64_t& outcome : outcomes) outcome = outcome != 0 ? Forest::kMissing : 0;
  return outcomes.empty() ? Ints(count) : with_length(outcomes, count, "nodes_missing_value_tracks_true");
}

// The older form lists branches and leaves together, by tree and node number. A tree's first node is its root.
Trees read_numbered_nodes(Attributes& attributes, const std::string& weight_prefix) {
  attributes.ignore("nodes_hitrates");
  attributes.ignore("nodes_hitrates_as_tensor");
  const auto modes = attributes.get<Strings>("nodes_modes", {});
  const auto column = [&](const char* name) { return integer_column(attributes, name, modes.size()); };
  const Ints tree_of = column("nodes_treeids");
  const Ints number_of = column("nodes_nodeids");

  Trees trees;
  std::map<int64_t, std::map<int64_t, int64_t>> links;
  int64_t branch_count = 0;
  for (size_t i = 0; i < modes.size(); ++i) {
    const int64_t link = modes[i] == "LEAF" ? ~std::ssize(trees.leaves) : branch_count++;
    if (link < 0) trees.leaves.emplace_back();
    if (!links.contains(tree_of[i])) trees.roots.push_back(link);
    if (!links[tree_of[i]].emplace(number_of[i], link).second)
      throw ModelError("tree {} has node {} twice", tree_of[i], number_of[i]);
  }
  const auto link_to = [&](int64_t tree, int64_t number) {
    const auto found = links[tree].find(number);
    if (found == links[tree].end()) throw ModelError("tree {} has no node {}", tree, number);
    return found->second;
  };

  const Ints features = column("nodes_featureids");
  const Ints if_true = column("nodes_truenodeids");
  const Ints if_false = column("nodes_falsenodeids");
  const Ints missing = missing_outcomes(attributes, modes.size());
  const Doubles thresholds = with_length(real_list(attributes, "nodes_values"), modes.size(), "nodes_values");
  for (size_t i = 0; i < modes.size(); ++i) {
    if (modes[i] == "LEAF") continue;
    const auto* mode = std::ranges::find(kModeNames, modes[i]);
    if (mode == kModeNames.end()) throw ModelError("{:?} is not a mode of a tree's node", modes[i]);
    trees.branches.push_back({.feature = features[i],
                              .outcomes = kModeOutcomes[mode - kModeNames.begin()] | missing[i],
                              .threshold = thresholds[i],
                              .links = {link_to(tree_of[i], if_true[i]), link_to(tree_of[i], if_false[i])}});
  }

  const Doubles weights = real_list(attributes, weight_prefix + "_weights");
  const Ints weight_trees = integer_column(attributes, weight_prefix + "_treeids", weights.size());
  const Ints weight_nodes = integer_column(attributes, weight_prefix + "_nodeids", weights.size());
  const Ints targets = integer_column(attributes, weight_prefix + "_ids", weights.size());
  for (size_t i = 0; i < weights.size(); ++i)  // Old converters give weights to branches too, which nothing reads.
    if (const int64_t link = link_to(weight_trees[i], weight_nodes[i]); link < 0)
      trees.leaves[~link].push_back({targets[i], weights[i]});
  return trees;
}

// Makes a branch true for each of `members`, as a chain of tests for equality.
void test_members(Trees& trees, size_t index, std::span<const double> members) {
  Branch test = trees.branches[index];
  test.threshold = std::numeric_limits<double>::quiet_NaN();  // Which nothing equals.
  for (size_t i = 0; i < members.size(); ++i) {
    if (i > 0) {
      trees.branches.push_back(test);
      test.links[1] = std::ssize(trees.branches) - 1;
    }
    test.threshold = members[i];
  }
  trees.branches[index] = test;
}

// The newer form lists branches and leaves apart, and links them by position.
Trees read_linked_nodes(Attributes& attributes) {
  attributes.ignore("nodes_hitrates");
  const Ints modes = attributes.require<Tensor>("nodes_modes").to<int64_t>();
  const auto column = [&](const std::string& name) { return integer_column(attributes, name, modes.size()); };
  const auto links_for = [&](const std::string& side) {
    Ints links = column("nodes_" + side + "nodeids");
    const Ints is_leaf = column("nodes_" + side + "leafs");
    for (size_t i = 0; i < links.size(); ++i) {
      require_at_least(0, links[i], "a node's number");
      if (is_leaf[i] != 0) links[i] = ~links[i];
    }
    return links;
  };
  const Ints if_true = links_for("true");
  const Ints if_false = links_for("false");
  const Ints features = column("nodes_featureids");
  const Ints missing = missing_outcomes(attributes, modes.size());
  const Doubles thresholds =
      with_length(attributes.require<Tensor>("nodes_splits").to<double>(), modes.size(), "nodes_splits");

  Trees trees{.roots = attributes.require<Ints>("tree_roots")};
  for (size_t i = 0; i < modes.size(); ++i) {
    if (modes[i] < 0 || modes[i] > kMemberMode) throw ModelError("{} is not a mode of a tree's node", modes[i]);
    const int64_t outcomes = modes[i] == kMemberMode ? int64_t{Forest::kEqual} : kModeOutcomes[modes[i]];
    trees.branches.push_back({features[i], outcomes | missing[i], thresholds[i], {if_true[i], if_false[i]}});
  }
  const Doubles weights = attributes.require<Tensor>("leaf_weights").to<double>();
  const Ints targets = integer_column(attributes, "leaf_targetids", weights.size());
  for (size_t i = 0; i < weights.size(); ++i) trees.leaves.push_back({{targets[i], weights[i]}});
  trees.check_links();  // Before there are more branches than the file has.

  const Doubles members = attributes.get<Tensor>("membership_values", Tensor(DType::f32, {0})).to<double>();
  auto next = members.begin();
  for (size_t i = 0; i < modes.size(); ++i) {
    if (modes[i] != kMemberMode) continue;
    if (next == members.end()) throw ModelError("membership_values has too few sets");
    const auto end = std::find_if(next, members.end(), [](double member) { return std::isnan(member); });
    test_members(trees, i, {next, end});
    next = end == members.end() ? end : end + 1;
  }
  return trees;
}

struct TreeEnsemble {
  static constexpr std::string_view kName = "TreeEnsemble";
  Ensemble ensemble;
  PostTransform transform;

  static TreeEnsemble bind(Attributes& attributes, int) {
    const auto transform = attributes.get<int64_t>("post_transform", 0);
    if (transform < 0 || transform > 4) throw ModelError("post_transform is {}, but must be from 0 to 4", transform);
    return {aggregated(read_linked_nodes(attributes), attributes.require<int64_t>("n_targets"),
                       attributes.get<int64_t>("aggregate_function", 1)),
            static_cast<PostTransform>(transform)};
  }
  static Types types(const Types& inputs) { return {type_of(inputs, 0)}; }
  ValueIds decompose(Decomposer& graph) const {
    return {graph.cast(post_transformed(graph, transform, ensemble.scores(graph)), graph.type(graph.input(0)))};
  }
};

struct TreeEnsembleRegressor {
  static constexpr std::string_view kName = "TreeEnsembleRegressor";
  Ensemble ensemble;
  Doubles base;
  PostTransform transform;

  static TreeEnsembleRegressor bind(Attributes& attributes, int) {
    const auto targets = attributes.require<int64_t>("n_targets");
    const auto named = attributes.choice<int64_t>("aggregate_function", {"SUM", "AVERAGE", "MIN", "MAX"});
    const Doubles base = real_list(attributes, "base_values");
    return {aggregated(read_numbered_nodes(attributes, "target"), targets, named < 2 ? 1 - named : named),
            base.empty() ? base : with_length(base, targets, "base_values"), bind_post_transform(attributes)};
  }
  static Types types(const Types&) { return {DType::f32}; }
  ValueIds decompose(Decomposer& graph) const {
    return {post_transformed(graph, transform, graph.cast(ensemble.scores(graph, base), DType::f32))};
  }
};

struct TreeEnsembleClassifier {
  static constexpr std::string_view kName = "TreeEnsembleClassifier";
  // Of two classes, converters score only the second, under either class's number.
  enum class Scoring : uint8_t { each_class, margin, probability };

  Ensemble ensemble;
  Doubles base;
  Tensor labels;
  PostTransform transform;
  Scoring scoring;

  static TreeEnsembleClassifier bind(Attributes& attributes, int) {
    Trees trees = read_numbered_nodes(attributes, "class");
    const Tensor labels = integers_or_strings(attributes, "classlabels_int64s", "classlabels_strings");
    const PostTransform transform = bind_post_transform(attributes);
    Doubles base = real_list(attributes, "base_values");
    const auto classes = attributes.get<Ints>("class_ids", {});
    const int64_t only = classes.empty() ? -1 : classes.front();
    if (labels.size() != 2 || (only != 0 && only != 1) || std::ranges::count(classes, only) != std::ssize(classes))
      return {aggregated(trees, labels.size(), 1),
              base.empty() ? base : with_length(base, labels.size(), "base_values"), labels, transform,
              Scoring::each_class};

    bool is_probability = transform != PostTransform::logistic;
    for (auto& leaf : trees.leaves)
      for (Weight& weight : leaf) {
        weight.target = 0;
        is_probability &= weight.value >= 0;
      }
    if (base.size() > 1) base = {with_length(base, 2, "base_values")[only]};
    return {aggregated(trees, 1, 1), base, labels, transform, is_probability ? Scoring::probability : Scoring::margin};
  }
  Types types(const Types&) const { return {labels.type(), DType::f32}; }
  ValueIds decompose(Decomposer& graph) const {
    const ValueId scores = graph.cast(ensemble.scores(graph, base), DType::f32);
    if (scoring == Scoring::each_class)
      return {best_label(graph, labels, scores), post_transformed(graph, transform, scores)};
    const bool is_probability = scoring == Scoring::probability;
    return {binary_label(graph, labels, scores, is_probability ? 0.5 : 0),
            both_classes(graph, transform, scores, is_probability)};
  }
};

}  // namespace

ORTX_OP(TreeEnsemble, "TreeEnsemble", {5}, kMlDomain);
ORTX_OP(TreeEnsembleRegressor, "TreeEnsembleRegressor", {1, 3}, kMlDomain);
ORTX_OP(TreeEnsembleClassifier, "TreeEnsembleClassifier", {1, 3}, kMlDomain);

}  // namespace ortx
