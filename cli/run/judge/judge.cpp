// An output that misses the reference gets further hearings, each of which costs a run or two. They are tried in turn,
// and each is held once for all outputs.
#include "cli/run/judge/judge.h"

#include <algorithm>
#include <utility>

#include "cli/common/stopwatch.h"
#include "cli/report/terminal.h"
#include "cli/run/judge/decisions.h"
#include "cli/run/judge/float32_form.h"
#include "engine/check/rounding_noise.h"
#include "engine/check/shared_draws.h"
#include "registry/rewrites/widen_halves.h"

namespace ortx::cli {
namespace {

// In L2 limits. However many digits a graph loses to its own rounding, it excuses no more than this.
constexpr double kMostDrift = 3;

template <class T, class Make>
T& cached(std::optional<T>& cache, const Make& make) {
  if (!cache) cache.emplace(make());
  return *cache;
}

// What the reference made of a run.
struct Truth {
  SharedDraws run;
  std::set<const Graph*> subgraphs;  // Those that it entered.
  std::map<ValueId, Value> scores;   // Those whose indices are outputs.
};

Truth ask_reference(const Graph& graph, const Values& inputs, const Values& results) {
  Truth truth;
  for (const std::optional<Ranking>& ranking : find_rankings(graph))
    if (ranking) truth.scores[ranking->scores];
  const auto observe = [&](const Graph& owner, const Node& node, const Values& operands, const Values&) {
    if (&owner != &graph)
      truth.subgraphs.insert(&owner);
    else if (!node.inputs.empty() && truth.scores.contains(node.inputs[0]))
      truth.scores[node.inputs[0]] = operands[0];
  };
  truth.run =
      with_context([] { return "the reference"; }, [&] { return share_draws(graph, inputs, results, observe); });
  return truth;
}

class Judge {
 public:
  Judge(const RunHeader& header, const Truth& truth, const RunOptions& options, Series& series)
      : header_(header),
        options_(options),
        series_(series),
        truth_(truth),
        run_(truth.run),
        rankings_(find_rankings(run_.graph)),
        comparer_(run_.graph, run_.inputs, header.precision, run_.expected) {
    const SubgraphFilter ran = [&](const Graph& subgraph) { return truth.subgraphs.contains(&subgraph); };
    arithmetic_ = output_arithmetic(run_.graph, header.precision, header.device ? ran : nullptr);
  }

  Check against_reference(size_t output) {
    Check check = compare(output, "reference", run_.expected[output]);
    if (check.ok() || matches_in_float32(output, check)) return check;
    const Dependence dependence = decisions().dependence(output);
    if (!dependence.any()) {
      if (drifts_like_the_reference(output) && kernels_are_right(check)) check.excuse(Allowance::drift);
      return check;
    }

    // Showing its decisions can change the device's plan, and with it the decisions. If that run is right and yet
    // differs, the first is judged as one whose decisions cannot be seen.
    if (dependence.visible) {
      const SecondRun& second = second_run();
      if (second.results.empty()) return check;
      const Value& followed = second.followed.outputs[output];
      const std::string& fault = second.followed.faults[output];
      if (fault.empty() && accept(check, Allowance::decisions, output, followed)) return check;
      const bool is_right =
          fault.empty() && comparer_.compare(output, second.results[output], followed, tolerance(output)).ok();
      if (!is_right && !dependence.hidden) {
        check.cause = fault;
        return check;
      }
    }
    if (is_within_nudges(output, run_.expected[output]) && kernels_are_right(check)) check.excuse(Allowance::sensitive);
    return check;
  }

  // Another runtime made the data, and its decisions are not known. Swapped rows can hide too much to be allowed for.
  Check against_data(size_t output, const Value& data) {
    Check check = compare(output, "data", data);
    if (check.ok()) return check;
    const Dependence dependence = decisions().dependence(output);
    if (dependence.any() && !dependence.ranks && is_within_nudges(output, data)) check.excuse(Allowance::sensitive);
    return check;
  }

 private:
  struct SecondRun {
    Values results;  // The device's. Empty if the reference could not follow it.
    Followed followed;
  };

  Tolerance tolerance(size_t output) const {
    return overridden(tolerance_of(arithmetic_[output]), options_.rtol, options_.atol);
  }

  Check compare(size_t output, std::string_view source, const Value& expected) {
    const Value& actual = run_.actual[output];
    Check check{.against = source, .comparison = comparer_.compare(output, actual, expected, tolerance(output))};
    const std::optional<Ranking>& ranking = rankings_[output];
    if (!ranking || !truth_.scores.contains(ranking->scores) || check.comparison.out_of_tolerance == 0) return check;
    if (run_.expected[output].tensor().size() != expected.tensor().size()) return check;

    const Tensor& scores = truth_.scores.at(ranking->scores).tensor();
    const DType rounding =
        cached(value_arithmetic_, [&] { return coarsest_arithmetic(run_.graph, header_.precision); })[ranking->scores];
    const Tolerance slack = tolerance_of(coarser(rounding, arithmetic_of(scores.type(), header_.precision)));
    check.ties = count_ties(actual.tensor(), expected.tensor(), scores, ranking->axis,
                            overridden(slack, options_.rtol, options_.atol));
    if (is_lowered(header_.precision) && check.ties->near == check.ties->differing) check.excuse(Allowance::near_ties);
    return check;
  }

  // Holds the output to another form of the reference, and puts that in the check if it matches.
  bool accept(Check& check, Allowance allowance, size_t output, const Value& expected) {
    const Comparison comparison = comparer_.compare(output, run_.actual[output], expected, tolerance(output));
    if (!comparison.ok()) return false;
    check.comparison = comparison;
    check.allowance = allowance;
    return true;
  }

  // Empty if the graph has nothing in 16 bits.
  const Values& outputs_in_float32() {
    return cached(in_float32_, [&] {
      const auto is_half_value = [](const ValueInfo& value) { return is_half(value.type.element); };
      if (header_.precision == Precision::fp32 || std::ranges::none_of(run_.graph.values, is_half_value))
        return Values{};
      Progress::show("running the reference in float32");
      return unless_invalid([&] {
        return series_.in_float32 ? series_.in_float32() : run_reference(widen_halves(run_.graph), run_.inputs);
      });
    });
  }

  bool matches_in_float32(size_t output, Check& check) {
    const Values& wide = outputs_in_float32();
    return !wide.empty() && accept(check, Allowance::float32, output, wide[output]);
  }

  // Over dozens of 16-bit layers, two right runs round their way apart. The reference shows how far that goes.
  bool drifts_like_the_reference(size_t output) {
    const Values& wide = outputs_in_float32();
    if (wide.empty() || options_.rtol || options_.atol) return false;
    const Tolerance limits = tolerance(output);
    const Comparison error = compare_values(run_.actual[output], run_.expected[output], limits);
    return error.not_finite_on_one_side == 0 && error.relative_l2 <= kMostDrift * limits.relative_l2 &&
           is_explained_by(compare_values(wide[output], run_.expected[output], limits), error);
  }

  Decisions& decisions() {
    return cached(decisions_, [&] { return Decisions(run_.graph, header_.precision); });
  }

  const SecondRun& second_run() {
    return cached(second_run_, [&]() -> SecondRun {
      Progress::show("following the device's roundings and choices");
      try {
        PlanOptions plan = options_.device.plan;
        plan.cpu_fallback = true;
        Values results = Session(std::make_shared<Graph>(decisions().exposed()), header_.device, plan).run(run_.inputs);
        Followed followed = decisions().follow(run_.inputs, results);
        return {.results = std::move(results), .followed = std::move(followed)};
      } catch (const ModelError&) {
        return {};  // The device's sizes or indices do not fit the reference's values.
      }
    });
  }

  // Whether the output is no further off than the reference itself goes, when each decision is nudged.
  bool is_within_nudges(size_t output, const Value& expected) {
    if (options_.rtol || options_.atol) return false;
    const Tolerance limits = with_kinds(tolerance(output), Kinds::by_size);
    const Comparison error = compare_values(run_.actual[output], expected, limits);
    return std::ranges::any_of(std::array{1, -1}, [&](int sign) {
      const Values& nudged = cached(nudged_[sign], [&] {
        return unless_invalid([&] { return run_reference(decisions().nudged(sign), run_.inputs); });
      });
      return !nudged.empty() && is_explained_by(compare_values(nudged[output], run_.expected[output], limits), error);
    });
  }

  bool kernels_are_right(Check& check) {
    const std::vector<InspectedStep>& steps = cached(series_.kernels, [&] {
      return inspect_kernels(header_, std::make_shared<Graph>(run_.graph), run_.inputs, options_);
    });
    const InspectedStep* bad = first_with(Finding::wrong, steps);
    if (!bad) bad = first_with(Finding::overflow, steps);
    if (bad) check.cause = fmt::format("at {}, {}", describe_nodes(bad->origins), describe(bad->verdict.comparison));
    return bad == nullptr;
  }

  // Empty if this form of the graph leads to a bad size or index.
  static Values unless_invalid(const std::function<Values()>& run) {
    try {
      return run();
    } catch (const ModelError&) {
      return {};
    }
  }

  const RunHeader& header_;
  const RunOptions& options_;
  Series& series_;
  const Truth& truth_;
  const SharedDraws& run_;
  std::vector<std::optional<Ranking>> rankings_;
  std::vector<DType> arithmetic_;  // Of each output.
  NoiseAwareComparer comparer_;

  std::optional<std::vector<DType>> value_arithmetic_;
  std::optional<Values> in_float32_;
  std::optional<Decisions> decisions_;
  std::optional<SecondRun> second_run_;
  std::map<int, std::optional<Values>> nudged_;
};

void warn_if_more_exact(const RunReport& report, const SharedDraws& run, Series& series) {
  const auto is_more_exact = [](const Check& check) { return check.allowance == Allowance::float32; };
  if (std::ranges::none_of(report.outputs, [&](const auto& output) { return is_more_exact(output.checks.front()); }) ||
      std::exchange(series.has_warned, true))
    return;
  print_warning(fmt::format("the device is more exact than the graph as written, and other runtimes may not be: {}",
                            explain_parting(run.graph, run.inputs)));
}

}  // namespace

void judge_outputs(RunReport& report, const Graph& graph, const Values& results, const RunOptions& options,
                   Series* series) {
  Series alone;
  if (!series) series = &alone;
  const RunHeader& header = report.header;
  const Progress progress("running the reference");
  Truth truth;
  if (header.device && !series->expected) {
    const Stopwatch stopwatch;
    truth = ask_reference(graph, header.feed.inputs, results);
    report.reference_ms = stopwatch.milliseconds();
  } else {
    truth.run = {.graph = graph,
                 .inputs = header.feed.inputs,
                 .actual = results,
                 .expected = series->expected.value_or(results)};
  }
  series->subgraphs.merge(truth.subgraphs);
  truth.subgraphs = series->subgraphs;

  Judge judge(header, truth, options, *series);
  for (size_t i = 0; i < report.outputs.size(); ++i) {
    std::vector<Check>& checks = report.outputs[i].checks;
    if (header.device) checks.push_back(judge.against_reference(i));
    if (const std::optional<Value>& data = header.feed.expected[i]) checks.push_back(judge.against_data(i, *data));
  }
  if (!header.device) return;

  for (const auto& [reader, id] : truth.run.operands)
    report.operands.push_back({.name = graph.values[id].name,
                               .reader = reader,
                               .check = judge.against_reference(report.outputs.size() + report.operands.size())});
  report.unchecked = find_unchecked(graph, truth.subgraphs, truth.run.nodes);
  if (!std::exchange(series->has_noted_draws, true))
    for (const auto& node : truth.run.nodes)
      print_note(fmt::format("{} is random: the reference takes its result from the device", describe(*node)));
  warn_if_more_exact(report, truth.run, *series);
}

std::vector<InspectedStep> inspect_kernels(const RunHeader& header, const std::shared_ptr<const Graph>& graph,
                                           const Values& inputs, const RunOptions& options) {
  return inspect(
      graph, header.device, options.device.plan, inputs,
      {.drift_tolerance = overridden(default_tolerance(*graph, header.precision), options.rtol, options.atol),
       .rtol = options.rtol,
       .atol = options.atol,
       .on_progress = [](int64_t step) { Progress::show(fmt::format("checking step {}", step)); },
       .run_in_float32 = run_step_in_float32});
}

}  // namespace ortx::cli
