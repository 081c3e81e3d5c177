#include "cuda_ops/plan/tuning.h"

#include <algorithm>
#include <chrono>

#include "cuda_ops/plan/program.h"
#include "cuda_ops/runtime/disk_cache.h"
#include "engine/support/log.h"

namespace ortx::cuda {
namespace {

constexpr std::chrono::seconds kTimeLimit{50};

Digest key_of(const DeviceResources& device, const std::string& problem) {
  return Digest{}.add("tuning").add(device.backend->name()).add(problem);
}

std::optional<size_t> recall(const DeviceResources& device, const std::string& problem, const Strings& variants) {
  const std::optional<std::string> winner = DiskCache().read(key_of(device, problem));
  const auto found = winner ? std::ranges::find(variants, *winner) : variants.end();
  if (found == variants.end()) return std::nullopt;
  return found - variants.begin();
}

struct Contest {
  Strings variants;
  Doubles microseconds;  // Of the variants timed so far.

  size_t winner() const { return std::ranges::min_element(microseconds) - microseconds.begin(); }
  bool is_over() const { return microseconds.size() == variants.size(); }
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

}  // namespace

Chooser remembered_choices(const DeviceResources& device) {
  return [&device](const std::string& problem, const Strings& variants) {
    if (device.options.variant) return *device.options.variant % variants.size();
    return recall(device, problem, variants).value_or(0);
  };
}

std::unique_ptr<Program> tune(const Lowerer& lower, const Tensors& input_placeholders,
                              const std::shared_ptr<StreamResources>& stream) {
  const DeviceResources& device = *stream->device;
  const auto deadline = std::chrono::steady_clock::now() + kTimeLimit;
  std::map<std::string, Contest> contests;
  bool exploring = true;
  const Chooser chooser = [&](const std::string& problem, const Strings& variants) {
    if (const auto known = recall(device, problem, variants); known && !contests.contains(problem)) return *known;
    const Contest& contest = contests.try_emplace(problem, variants).first->second;
    return exploring && !contest.is_over() ? contest.microseconds.size() : contest.winner();
  };

  stream->synchronize();
  const Tensors inputs = upload_zeros(input_placeholders, *stream);
  auto program = std::make_unique<RecordedProgram>(lower(chooser), stream);
  while (exploring && !contests.empty()) {
    const std::vector<LaunchInfo> timed = program->profile(inputs);
    *stream->queue->fault_flag() = 0;  // Made-up inputs prove nothing.
    std::map<std::string, double> totals;
    for (size_t i = 0; i < timed.size(); ++i) totals[program->recording().launches[i].choice] += timed[i].microseconds;
    exploring = false;
    for (auto& [problem, contest] : contests) {
      if (!contest.is_over()) contest.microseconds.push_back(totals[problem]);
      exploring |= !contest.is_over() && std::chrono::steady_clock::now() < deadline;
    }
    // The old program goes only once the new one holds the weights.
    program = std::make_unique<RecordedProgram>(lower(chooser), stream);
  }
  for (const auto& [problem, contest] : contests) {
    DiskCache().write(key_of(device, problem), contest.variants[contest.winner()]);
    Strings results;
    for (size_t i = 0; i < contest.microseconds.size(); ++i)
      results.push_back(fmt::format("{}={:.2f}", contest.variants[i], contest.microseconds[i]));
    log_step("tuned {}: {}", problem, fmt::join(results, " "));
  }
  return program;
}

}  // namespace ortx::cuda
