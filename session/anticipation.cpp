#include "session/anticipation.h"

#include <cmath>
#include <numeric>
#include <random>

#include "engine/support/log.h"

namespace ortx {
namespace {

constexpr size_t kMostNotableRequests = 32;
constexpr int kProbes = 1000;
constexpr int kMostSpeculativePlans = 4;
constexpr double kMostSpeculativeWear = 0.375;
constexpr int64_t kReachUp = 4;  // Probes go this many times beyond the sizes seen.
constexpr int64_t kReachDown = 16;
constexpr int64_t kLargestBatchLike = 8;  // An axis that has been this small may well be 1.
constexpr int64_t kFinestGrid = 8;        // Sizes that were all multiples of this, or of more, are taken to stay so.

// Axes that have changed, and always together.
struct VaryingSize {
  std::vector<std::pair<size_t, size_t>> axes;  // Each is an input and one of its axes.
  int64_t least = 1;
  int64_t most = 1;
  int64_t step = 1;

  explicit VaryingSize(const Ints& seen) {
    const auto [smallest, largest] = std::ranges::minmax(seen);
    const int64_t divisor = std::accumulate(seen.begin(), seen.end(), int64_t{0}, std::gcd<int64_t, int64_t>);
    if (divisor % kFinestGrid == 0) step = divisor & -divisor;
    least = smallest <= kLargestBatchLike ? step : std::max(smallest / kReachDown, step);
    most = std::max(std::min<int64_t>(largest, INT32_MAX) * kReachUp, least);
  }

  // Each doubling is as likely as any other, as it is with tiles.
  int64_t draw(std::mt19937_64& random) const {
    std::uniform_real_distribution<double> exponent(std::log(least), std::log(most + 1));
    return std::max<int64_t>(static_cast<int64_t>(std::exp(exponent(random))) / step, 1) * step;
  }
};

bool have_same_ranks(const Shapes& a, const Shapes& b) {
  return std::ranges::equal(a, b, [](const Shape& x, const Shape& y) { return x.size() == y.size(); });
}

std::vector<VaryingSize> find_varying_sizes(const std::vector<Shapes>& requests, const Shapes& like) {
  std::map<Ints, size_t> by_history;
  std::vector<VaryingSize> sizes;
  for (size_t input = 0; input < like.size(); ++input)
    for (size_t axis = 0; axis < like[input].size(); ++axis) {
      Ints seen;
      for (const Shapes& request : requests)
        if (have_same_ranks(request, like)) seen.push_back(request[input][axis]);
      if (std::ranges::min(seen) == std::ranges::max(seen)) continue;
      const auto [entry, is_new] = by_history.try_emplace(seen, sizes.size());
      if (is_new) sizes.emplace_back(seen);
      sizes[entry->second].axes.emplace_back(input, axis);
    }
  return sizes;
}

FetchInput fetch_from(const Values& inputs) {
  return [&inputs](size_t i) -> const Tensor& {
    if (!inputs[i].tensor().on_host()) throw ModelError("a made-up request has no values");
    return inputs[i].tensor();
  };
}

}  // namespace

Values with_shapes(const Values& inputs, const Shapes& shapes) {
  Values result = inputs;
  for (size_t i = 0; i < inputs.size(); ++i)
    if (inputs[i].is_tensor() && inputs[i].tensor().shape() != shapes[i])
      result[i] = Tensor(inputs[i].tensor().type(), shapes[i], nullptr, Place::device);
  return result;
}

void Anticipation::on_new_shape(const Values& inputs, const SizedPlan& sized, Stream& stream) {
  if (!sized.program) return;
  const Program::Lack lack = sized.program->lack();
  if (started_ && lack == Program::Lack::nothing && plans_seen_ == model_->plans_compiled()) return;

  const std::scoped_lock lock(mutex_);
  if (!started_) {
    start_from_notes(inputs, sized, stream);
    started_ = true;
  } else if (remember(sized.input_shapes)) {
    notes_.write(notable_);
    if (sized.program->lack() == Program::Lack::kernels) explore(inputs);
  }
  plans_seen_ = model_->plans_compiled();
}

// The latest goes last.
bool Anticipation::remember(const Shapes& shapes) {
  const bool is_new = std::erase(notable_, shapes) == 0;
  if (notable_.size() == kMostNotableRequests) notable_.erase(notable_.begin());
  notable_.push_back(shapes);
  return is_new;
}

void Anticipation::start_from_notes(const Values& inputs, const SizedPlan& first, Stream& stream) {
  std::vector<std::pair<Values, std::shared_ptr<SizedPlan>>> noted;
  for (const Shapes& shapes : notes_.read()) {
    if (!have_same_ranks(shapes, first.input_shapes)) continue;
    try {
      const Values request = with_shapes(inputs, shapes);
      noted.emplace_back(request, model_->size(model_->graph(), request, fetch_from(request), stream));
      remember(shapes);
    } catch (const Error& error) {
      log_detail("a noted shape is of no use: {}", error.what());
    }
  }
  remember(first.input_shapes);
  if (noted.empty()) return;

  explore(inputs);
  first.program->prepare(first.segment_inputs(inputs));  // The real request has the first claim on memory.
  try {
    for (const auto& [request, sized] : noted)
      if (sized->program) sized->program->prepare(sized->segment_inputs(request));
  } catch (const Error& error) {
    log_info("not all the noted shapes could be prepared: {}", error.what());
  }
}

void Anticipation::explore(const Values& inputs) {
  const std::vector<VaryingSize> varying = find_varying_sizes(notable_, notable_.back());
  const auto anticipate = [](const std::shared_ptr<Plan>& plan) {
    if (plan->segment && plan->segment->wear() < kMostSpeculativeWear) plan->segment->anticipate();
  };
  std::mt19937_64 random;
  std::set<Ints> tried;
  int speculative_plans = 0;

  for (int probe = 0; probe < kProbes; ++probe) {
    Shapes shapes = notable_.back();
    Ints drawn;
    for (const VaryingSize& size : varying) {
      drawn.push_back(size.draw(random));
      for (const auto& [input, axis] : size.axes) shapes[input][axis] = drawn.back();
    }
    if (!tried.insert(drawn).second) continue;

    // A made-up request that fails a plan's conditions is likely invalid. Only a new kind, such as a batch of 1, is
    // worth a plan of its own.
    const auto plans = model_->plans_of(*model_->graph());
    const bool is_of_known_kind = std::ranges::any_of(plans, [&](const auto& plan) { return plan->complete(shapes); });
    try {
      const Values request = with_shapes(inputs, shapes);
      if (is_of_known_kind)
        model_->find(*model_->graph(), request, fetch_from(request), anticipate);
      else if (speculative_plans++ < kMostSpeculativePlans)
        model_->find_or_compile(model_->graph(), request, fetch_from(request), nullptr, anticipate);
    } catch (const Error& error) {
      log_detail("a made-up shape is of no use: {}", error.what());
    }
  }
}

}  // namespace ortx
