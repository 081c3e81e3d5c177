#include "cli/compile/survey.h"

#include <cstring>
#include <random>

#include "cuda_ops/plan/resources.h"
#include "cuda_ops/runtime/disk_cache.h"
#include "cuda_ops/runtime/planning_backend.h"
#include "session/anticipation.h"
#include "session/session.h"

namespace ortx::cli {
namespace {

constexpr int64_t kMostShapes = 50'000;
constexpr int kMadeUpRuns = 200;
constexpr int kMadeUpReadsInARun = 32;  // Zeros follow, so that every Loop ends.
constexpr int kMostCountBits = 14;

// What a model reads back from the GPU steers its control flow and sets sizes: it is a condition, or a count.
struct MadeUpResults {
  void fill(std::byte* to, int64_t bytes) {
    std::memset(to, 0, bytes);
    if (reads_left == 0) return;
    --reads_left;
    const uint64_t value = bytes == 1 ? random() % 2 : random() % (uint64_t{2} << random() % kMostCountBits);
    if (bytes <= int64_t{sizeof value}) std::memcpy(to, &value, bytes);
  }

  int reads_left = 0;
  std::mt19937_64 random;
};

class SurveyQueue final : public cuda::IdleQueue {
 public:
  explicit SurveyQueue(MadeUpResults& results) : results_(results) {}
  void copy(std::byte* to, Place to_place, const std::byte*, Place, int64_t bytes) override {
    if (to_place == Place::host) results_.fill(to, bytes);
  }

 private:
  MadeUpResults& results_;
};

class SurveyBackend final : public cuda::PlanningBackend {
 public:
  SurveyBackend(const cuda::Target& target, Survey& survey)
      : PlanningBackend(target), survey_(survey), tuned_gpu_(cuda::DiskCache().read(cuda::tuned_gpu_key(target))) {}

  std::string name() const override { return tuned_gpu_.value_or(PlanningBackend::name()); }
  cuda::KernelHandle load(const cuda::KernelSource& source) override {
    const std::scoped_lock lock(mutex_);
    survey_.kernels.try_emplace(source.digest, source);
    return nullptr;
  }
  std::unique_ptr<cuda::Queue> open_queue() override { return std::make_unique<SurveyQueue>(results); }

  MadeUpResults results;

 private:
  Survey& survey_;
  std::optional<std::string> tuned_gpu_;
  std::mutex mutex_;
};

double count_combinations(const std::vector<SizeRange>& ranges) {
  double count = 1;
  for (const SizeRange& range : ranges) count *= static_cast<double>(range.last_index()) + 1;
  return count;
}

// Every combination, or if those are too many, a sample in which the ends of a range come often, and small sizes more
// often than large ones, as changes of tile do.
std::vector<NamedSizes> choose_sizes(const std::vector<SizeRange>& ranges) {
  const double combinations = count_combinations(ranges);
  std::vector<NamedSizes> chosen(static_cast<size_t>(std::min<double>(combinations, kMostShapes)));
  std::mt19937_64 random;
  const auto draw = [&](int64_t last) {
    constexpr double kBeyondTheEnd = 1.25;
    const double reach = std::log(static_cast<double>(last) + 2) + std::log(kBeyondTheEnd);
    const double drawn = std::exp(std::uniform_real_distribution<double>(0, reach)(random)) - 1;
    return drawn >= static_cast<double>(last) ? last : static_cast<int64_t>(drawn);
  };
  for (int64_t i = 0; i < std::ssize(chosen); ++i) {
    int64_t rest = i;
    for (const SizeRange& range : ranges) {
      const int64_t last = range.last_index();
      const int64_t index =
          combinations > kMostShapes ? draw(last) : std::exchange(rest, rest / (last + 1)) % (last + 1);
      chosen[i].emplace_back(range.name, range.at(index));
    }
  }
  return chosen;
}

class Surveyor {
 public:
  Surveyor(const Model& model, const cuda::Target& target, const CompileOptions& options)
      : model_(model),
        flags_(options.inputs),
        guess_shapes_(shape_guesser(model, options.inputs)),
        backend_(std::make_shared<SurveyBackend>(target, survey_)),
        session_(graph_to_run(model, options.plan.precision), cuda::make_device(backend_, device_options()),
                 options.plan),
        execution_(session_.borrow()) {
    execution_->observe_plans([this](const SizedPlan& sized) {
      const Specialization& stages = sized.plan->stages;
      depends_on_data_ |= stages.eager.graph || !stages.rest.empty();
      reads_inputs_ |= !stages.read_inputs.empty();
    });
  }

  Survey run(const std::vector<SizeRange>& ranges) {
    const std::vector<NamedSizes> all_sizes = choose_sizes(ranges);
    std::string first_refusal;
    for (const NamedSizes& sizes : all_sizes) {
      try {
        plan_at(sizes);
        ++survey_.shapes;
      } catch (const ModelError& error) {
        if (first_refusal.empty()) first_refusal = error.what();
      }
    }
    if (survey_.shapes == 0) throw ModelError("{}", first_refusal);

    execution_->profile(*inputs_);  // It has a kernel of its own.
    if (depends_on_data_) try_made_up_results(all_sizes);

    if (!first_refusal.empty())
      survey_.caveats.push_back(fmt::format("the model refuses {} of the {} shapes, the first because: {}",
                                            std::ssize(all_sizes) - survey_.shapes, all_sizes.size(), first_refusal));
    if (count_combinations(ranges) > kMostShapes)
      survey_.caveats.push_back(
          fmt::format("the ranges hold more than {} shapes, so a sample was planned; a STEP in --vary makes them fewer",
                      kMostShapes));
    if (depends_on_data_ && reads_back_)
      survey_.caveats.emplace_back(
          "what this model launches may depend on its data, for which values were made up; try the file on real data");
    return std::move(survey_);
  }

 private:
  cuda::DeviceOptions device_options() {
    return {
        .allows_cudnn = false,
        .allows_cublas = false,
        .on_tuned_choice = [this](const auto& problem, const auto& variant) { survey_.choices[problem] = variant; }};
  }

  // Generating inputs takes far longer than sizing a plan, so it is done only where shapes alone will not do.
  void plan_at(const NamedSizes& sizes) {
    if (inputs_ && !reads_inputs_) {
      try {
        execution_->enqueue(with_shapes(*inputs_, guess_shapes_(sizes)));
        return;
      } catch (const ModelError&) {  // NOLINT(bugprone-empty-catch): another guess may work, or else says why not.
      }
    }
    InputFlags flags = flags_;
    for (const auto& [name, size] : sizes) flags.dims.push_back(fmt::format("{}={}", name, size));
    inputs_ = feed_model(model_, flags, [&](const Values& inputs) { execution_->enqueue(inputs); }).inputs;
    for (size_t i = survey_.input_shapes.size(); i < inputs_->size(); ++i)
      survey_.input_shapes.push_back(model_.inputs[i].name +
                                     ((*inputs_)[i].is_tensor() ? describe((*inputs_)[i].tensor().shape()) : ""));
  }

  void try_made_up_results(const std::vector<NamedSizes>& all_sizes) {
    MadeUpResults& results = backend_->results;
    for (int64_t run = 0; run < std::max<int64_t>(kMadeUpRuns, std::ssize(all_sizes)); ++run) {
      results.reads_left = kMadeUpReadsInARun;
      try {
        plan_at(all_sizes[run % all_sizes.size()]);
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): no real data could have given that result.
      }
      reads_back_ |= results.reads_left < kMadeUpReadsInARun;
    }
  }

  const Model& model_;
  const InputFlags& flags_;
  ShapeGuesser guess_shapes_;
  Survey survey_;
  std::shared_ptr<SurveyBackend> backend_;
  Session session_;
  Session::Lease execution_;
  std::optional<Values> inputs_;
  bool depends_on_data_ = false;
  bool reads_inputs_ = false;
  bool reads_back_ = false;
};

}  // namespace

Survey survey_kernels(const Model& model, const cuda::Target& target, const std::vector<SizeRange>& ranges,
                      const CompileOptions& options) {
  return Surveyor(model, target, options).run(ranges);
}

}  // namespace ortx::cli
