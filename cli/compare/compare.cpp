// ortx compare: two models, or one model in two runtimes, on the same samples.
#include "cli/compare/compare.h"

#include <algorithm>

#include "cli/common/load_model.h"
#include "cli/compare/onnxruntime.h"
#include "cli/compare/ports.h"
#include "cli/compare/report.h"
#include "cli/compare/samples.h"
#include "cli/coverage/report.h"
#include "cli/report/terminal.h"
#include "engine/support/parse.h"
#include "session/checks.h"

namespace ortx::cli {
namespace {

std::optional<OnnxRuntime> open_other_runtime(const CompareOptions& options) {
  if (options.models.size() != (options.against.empty() ? 2 : 1))
    throw ModelError("give two models, or one model and --against onnxruntime");
  if (options.against.empty()) return std::nullopt;
  const std::string& text = options.against;
  const size_t split = std::min(text.find('='), text.size());
  return with_context([] { return "--against"; },
                      [&] {
                        if (lowercase(text.substr(0, split)) != "onnxruntime")
                          throw ModelError("\"{}\" is not onnxruntime or onnxruntime=LIBRARY", text);
                        return OnnxRuntime(text.substr(std::min(split + 1, text.size())));
                      });
}

void note_other_files(const Strings& files) {
  constexpr size_t kNamed = 5;
  if (files.empty()) return;
  print_warning(fmt::format(
      "{} no image, .npy, .npz or data set: {}{}", counted(std::ssize(files), "file is", "files are"),
      fmt::join(std::span(files).first(std::min(kNamed, files.size())), ", "), files.size() > kNamed ? ", ..." : ""));
}

// The first side is taken to be right. It runs in ONNX Runtime if that was asked for, and the second always in ortx.
class Comparer {
 public:
  explicit Comparer(const CompareOptions& options)
      : options_(options),
        other_runtime_(open_other_runtime(options)),
        second_(load_model(options.models.back(), options.import)),
        first_(other_runtime_ ? second_ : with_sizes_of_both(load_model(options.models[0], options.import), second_)),
        input_positions_(pair_inputs(first_, second_)),
        output_pairs_(pair_outputs(first_, second_)),
        samples_(options.samples, options.inputs, first_, options.shard.value_or(Shard{})),
        device_(choose_device(options.device)),
        first_graph_(graph_to_run(first_, options.device.plan.precision)),
        second_graph_(graph_to_run(second_, options.device.plan.precision)) {
    check_kept_names(*second_.graph, options.device.plan.keep_fp32);
    // --precision lowers only the second, so that a model can be compared with itself in fp16.
    if (is_lowered(first_plan_.precision)) first_plan_.precision = Precision::model;
    const Precision precision = precision_on(device_.get(), options.device.plan);
    rounding_ =
        looser(default_tolerance(*first_graph_, Precision::model), default_tolerance(*second_graph_, precision));

    report_ = {
        .first = options.models.front() + (other_runtime_ ? " in " + other_runtime_->name() : ""),
        .second = options.models.back() + (is_lowered(precision) ? fmt::format(" in {}", name_of(precision)) : ""),
        .device = describe_device(device_.get()),
        .source = samples_.description(),
        .criteria = options.criteria};
    const std::vector<DType> first_types = output_arithmetic(*first_graph_, Precision::model);
    const std::vector<DType> second_types = output_arithmetic(*second_graph_, precision);
    for (const auto& [position, partner] : output_pairs_) {
      const Tolerance rounding = looser(tolerance_of(first_types[position]), tolerance_of(second_types[partner]));
      tolerances_.push_back(overridden(rounding, options.criteria.rtol, options.criteria.atol));
      const Port& port = first_.outputs[position];
      report_.outputs.push_back({.name = port.name, .holds_labels = is_label_type(port.type.element)});
    }
    if (options.shard) report_.shard = {.shard = *options.shard, .job = samples_.job()};
  }

  CompareReport run() && {
    note_other_files(samples_.other_files());
    compare_samples();
    if (options_.criteria.has_limits() && !report_.uses_limits() && report_.samples > 0)
      print_warning("no limit that was given applies to any output, so the tolerance decides");
    if (options_.finds_layer && report_.samples > 0 && (report_.uses_limits() || !report_.outputs_ok())) find_layer();
    return std::move(report_);
  }

 private:
  using Run = std::function<Values(const Values&)>;

  Run open_first(const ValueIds& wanted) const {
    if (other_runtime_) {
      Strings names = names_of(first_.outputs);
      if (wanted != first_graph_->outputs) {
        names.clear();
        for (const ValueId id : wanted) names.push_back(first_graph_->values[id].name);
      }
      const OnnxRuntime::Session session(*other_runtime_, options_.models.front(), first_, names);
      return [session](const Values& inputs) { return session.run(inputs); };
    }
    const auto graph = std::make_shared<Graph>(*first_graph_);
    graph->outputs = wanted;
    const auto session = std::make_shared<Session>(graph, device_, first_plan_);
    return [session](const Values& inputs) { return session->run(inputs); };
  }

  Values second_inputs(const Values& inputs) const {
    Values values;
    for (size_t i = 0; i < input_positions_.size(); ++i) {
      const Port& port = second_.inputs[i];
      check_type(port, values.emplace_back(converted(inputs[input_positions_[i]], port.type.element)));
    }
    return values;
  }

  void compare_samples() {
    const Run run_first = open_first(first_graph_->outputs);
    Session second(second_graph_, device_, options_.device.plan);
    for (int64_t index = 0; index < samples_.size(); ++index) {
      Progress::show(fmt::format("sample {} of {}: {}", index + 1, samples_.size(), samples_.name(index)));
      try {
        compare_sample(index, run_first, second);
      } catch (const ModelError& error) {
        // If not even the first generated sample can be used, the flags or the models are at fault.
        if (samples_.are_generated() && report_.samples == 0) throw;
        report_.bad_samples.push_back({samples_.name(index), error.what()});
        print_error(fmt::format("sample {}: {}", samples_.name(index), error.what()));
      }
    }
    if (report_.samples > 0) warn_of_placement(second.stats(), options_.device);
  }

  void compare_sample(int64_t index, const Run& run_first, Session& second) {
    Values expected;
    Values actual;
    const Feed feed = feed_model(first_, samples_.flags(index), [&](const Values& inputs) {
      expected = with_context([&] { return report_.first; }, [&] { return run_first(inputs); });
      actual = with_context([&] { return report_.second; }, [&] { return second.run(second_inputs(inputs)); });
    });
    for (size_t i = 0; i < feed.sources.size() && !samples_.are_generated(); ++i)
      if (feed.sources[i].starts_with("generated") && generated_inputs_.insert(i).second)
        print_warning(fmt::format("{} does not hold input \"{}\", which is {}", samples_.name(index),
                                  first_.inputs[i].name, feed.sources[i]));

    const std::string name = samples_.name(index);
    for (size_t i = 0; i < output_pairs_.size(); ++i) {
      const Tolerance& tolerance = tolerances_[i];
      const auto [position, partner] = output_pairs_[i];
      report_.outputs[i].add_sample(name, expected[position],
                                    converted(actual[partner], first_.outputs[position].type.element), tolerance);
    }
    ++report_.samples;
    if (report_.worst_sample()->name == name) worst_inputs_ = feed.inputs;
  }

  // It holds every shared tensor at once. If that fails, the verdict still stands.
  void find_layer() try {
    Progress::show("looking for the layer at which the models part");
    const auto run_second = [&](Graph graph, const Values& more_inputs) {
      Values inputs = second_inputs(worst_inputs_);
      inputs.insert(inputs.end(), more_inputs.begin(), more_inputs.end());
      return Session(std::make_shared<Graph>(std::move(graph)), device_, options_.device.plan).run(inputs);
    };
    report_.layers = {
        .sample = report_.worst_sample()->name,
        .layers = measure_layers({.first = *first_graph_,
                                  .second = *second_graph_,
                                  .run_first = [&](const ValueIds& ids) { return open_first(ids)(worst_inputs_); },
                                  .run_second = run_second,
                                  .rounding = rounding_.relative_l2 / kLayersPerTolerance})};
  } catch (const Error& error) {
    print_warning(fmt::format("the layers could not be compared: {}", error.what()));
  }

  static constexpr double kLayersPerTolerance = 4;  // A whole model may gather the rounding of several layers.

  const CompareOptions& options_;
  std::optional<OnnxRuntime> other_runtime_;
  Model second_;
  Model first_;
  std::vector<size_t> input_positions_;
  std::vector<std::pair<size_t, size_t>> output_pairs_;
  Samples samples_;
  std::shared_ptr<Device> device_;
  std::shared_ptr<const Graph> first_graph_;
  std::shared_ptr<const Graph> second_graph_;
  PlanOptions first_plan_ = options_.device.plan;
  Tolerance rounding_;                 // Of the coarsest output.
  std::vector<Tolerance> tolerances_;  // For each pair of outputs.
  std::set<size_t> generated_inputs_;  // Those that some sample lacked.
  Values worst_inputs_;
  CompareReport report_;
};

CompareReport compare(const CompareOptions& options) {
  const Progress progress("reading the models");
  return Comparer(options).run();
}

}  // namespace

ExitCode compare_command(const CompareOptions& options) {
  const CompareReport report = compare(options);
  print_report(report, options.format);
  return report.exit_code();
}

}  // namespace ortx::cli
