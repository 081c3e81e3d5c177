#include "cuda_ops/plan/tuning.h"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "cuda_ops/plan/program.h"
#include "cuda_ops/runtime/disk_cache.h"
#include "engine/support/log.h"

namespace ortx::cuda {
namespace {

using Clock = std::chrono::steady_clock;

// When each kind of choice must be settled.
constexpr std::array kTimeLimits{std::chrono::seconds{40}, std::chrono::seconds{50}, std::chrono::seconds{55}};
// A library costs every later run the time to open it, so it must win clearly.
constexpr double kLibraryHandicap = 1.05;

Digest key_of(const DeviceResources& device, const Choice& choice) {
  return Digest{}.add("tuning").add(device.backend->name()).add(choice.problem);
}

std::optional<std::string> remembered_winner(const DeviceResources& device, const Choice& choice) {
  if (!device.precompiled) return DiskCache().read(key_of(device, choice));
  const auto found = device.precompiled->choices().find(choice.problem);
  return found == device.precompiled->choices().end() ? std::nullopt : std::optional(found->second);
}

std::optional<size_t> recall(const DeviceResources& device, const Choice& choice) {
  const std::optional<std::string> winner = remembered_winner(device, choice);
  const auto found = winner ? std::ranges::find(choice.variants, *winner) : choice.variants.end();
  if (found == choice.variants.end()) return std::nullopt;
  if (device.options.on_tuned_choice) device.options.on_tuned_choice(choice.problem, *winner);
  return found - choice.variants.begin();
}

struct Contest {
  Choice choice;
  std::set<const Origin*>
      nodes;             // For a library: the nodes in question, and all that ortx's own kernels fuse them with.
  Doubles microseconds;  // Of the variants timed so far.

  size_t winner() const { return std::ranges::min_element(microseconds) - microseconds.begin(); }
  bool is_over() const { return microseconds.size() == choice.variants.size(); }

  void add_time(const std::vector<const RecordedLaunch*>& launches, const std::vector<LaunchInfo>& timed) {
    const bool own = choice.kind == Choice::Kind::tiles || microseconds.empty();
    const auto is_ours = [&](const auto& origin) { return nodes.contains(origin.get()); };
    double total = 0;
    bool called = false;
    Origins fused;
    for (size_t i = 0; i < timed.size(); ++i) {
      if (choice.kind == Choice::Kind::tiles ? launches[i]->choice != choice.problem
                                             : std::ranges::none_of(timed[i].origins, is_ours))
        continue;
      total += timed[i].microseconds;
      called |= !timed[i].library.empty();
      std::ranges::copy(timed[i].origins, std::back_inserter(fused));
    }
    for (const auto& origin : fused) nodes.insert(origin.get());
    microseconds.push_back(own ? total : called ? total * kLibraryHandicap : std::numeric_limits<double>::infinity());
  }
};

// Zeros are valid indices and lengths, and biases make the activations ordinary.
Tensors upload_zeros(const Tensors& placeholders, const StreamResources& stream) {
  Tensors inputs;
  for (const Tensor& input : placeholders) {
    const Tensor zeros(input.type(), input.shape());
    inputs.emplace_back(input.type(), input.shape(), stream.pool->allocate(input.byte_size()), Place::device);
    if (zeros.size() > 0)
      stream.queue->copy(inputs.back().bytes(), Place::device, zeros.bytes(), Place::host, zeros.byte_size());
  }
  return inputs;
}

class Tuner {
 public:
  Tuner(const Graph& graph, const PlanOptions& options, const std::shared_ptr<StreamResources>& stream)
      : graph_(graph), options_(options), stream_(stream), inputs_(graph.operands(graph.inputs).all()) {}

  std::shared_ptr<DeviceSegment> run() {
    const auto start = Clock::now();
    const Chooser exploring = std::bind_front(&Tuner::choose, this);
    stream_->synchronize();
    rebuild(exploring);
    if (!contests_.empty()) inputs_ = upload_zeros(inputs_, *stream_);
    for (size_t kind = 0; kind < kTimeLimits.size(); ++kind) {
      exploring_ = static_cast<Choice::Kind>(kind);
      while (has_open_contests() && Clock::now() < start + kTimeLimits[kind]) play_round(exploring);
    }

    std::map<std::string, size_t> winners;
    for (const auto& [problem, contest] : contests_) {
      winners[problem] = contest.winner();
      remember(contest);
    }
    DeviceResources& device = *stream_->device;
    DiskCache().write(tuning_marker(*device.backend), "");
    DiskCache().write(tuned_gpu_key(device.backend->target()), device.backend->name());
    device.has_tuning = true;
    rebuild([winners, &device](const Choice& choice) {
      const auto found = winners.find(choice.problem);
      return found != winners.end() ? found->second : recall(device, choice).value_or(0);
    });
    return segment_;
  }

 private:
  bool is_open(const Contest& contest) const { return contest.choice.kind == exploring_ && !contest.is_over(); }
  bool has_open_contests() const {
    return std::ranges::any_of(contests_, [&](const auto& entry) { return is_open(entry.second); });
  }

  size_t choose(const Choice& choice) {
    if (!contests_.contains(choice.problem)) {
      if (const auto known = recall(*stream_->device, choice)) return *known;
      if (exploring_ > choice.kind) return 0;  // Its turn has passed.
    }
    Contest& contest = contests_.try_emplace(choice.problem, choice).first->second;
    for (const auto& origin : choice.origins) contest.nodes.insert(origin.get());
    return is_open(contest) ? contest.microseconds.size() : contest.winner();
  }

  // The old program goes only once the new one holds the weights.
  void rebuild(const Chooser& chooser) {
    auto segment = DeviceSegment::compile(graph_, options_, stream_->device, chooser);
    auto program = std::make_unique<SizedProgram>(segment, stream_);
    program->prepare(inputs_);
    segment_ = std::move(segment);
    program_ = std::move(program);
  }

  void play_round(const Chooser& chooser) {
    rebuild(chooser);
    const std::vector<LaunchInfo> timed = program_->profile(inputs_);
    *stream_->queue->fault_flag() = 0;  // Made-up inputs prove nothing.
    for (auto& [problem, contest] : contests_)
      if (is_open(contest)) contest.add_time(program_->sized().launches, timed);
  }

  void remember(const Contest& contest) const {
    const Choice& choice = contest.choice;
    if (contest.microseconds.empty()) return;
    // A library that could not run may be there next time.
    if (std::isfinite(contest.microseconds.back()))
      DiskCache().write(key_of(*stream_->device, choice), choice.variants[contest.winner()]);
    Strings results;
    for (size_t i = 0; i < contest.microseconds.size(); ++i)
      results.push_back(fmt::format("{}={:.2f}", choice.variants[i], contest.microseconds[i]));
    log_info("tuned {}: {}", choice.problem, fmt::join(results, " "));
  }

  const Graph& graph_;
  const PlanOptions& options_;
  const std::shared_ptr<StreamResources>& stream_;
  Tensors inputs_;
  std::map<std::string, Contest> contests_;
  std::optional<Choice::Kind> exploring_;
  std::shared_ptr<DeviceSegment> segment_;
  std::unique_ptr<SizedProgram> program_;
};

}  // namespace

Chooser remembered_choices(const DeviceResources& device) {
  if (!device.has_tuning && !device.options.variant) return nullptr;
  return [&device](const Choice& choice) {
    if (device.options.variant && choice.kind == Choice::Kind::tiles)
      return *device.options.variant % choice.variants.size();
    return recall(device, choice).value_or(0);
  };
}

std::shared_ptr<DeviceSegment> tune(const Graph& segment, const PlanOptions& options,
                                    const std::shared_ptr<StreamResources>& stream) {
  return Tuner(segment, options, stream).run();
}

}  // namespace ortx::cuda
