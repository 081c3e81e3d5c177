#include "registry/ops/onnx/reduce.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

namespace ortx {
namespace {

struct Spelling {
  std::string_view name;
  Reduction reduction;
  bool spatial = false;
};
constexpr std::array kSpellings{
    Spelling{"ReduceSum", Reduction::sum},
    Spelling{"ReduceMean", Reduction::mean},
    Spelling{"ReduceMax", Reduction::max},
    Spelling{"ReduceMin", Reduction::min},
    Spelling{"ReduceProd", Reduction::product},
    Spelling{"ReduceL1", Reduction::l1},
    Spelling{"ReduceL2", Reduction::l2},
    Spelling{"ReduceSumSquare", Reduction::sum_square},
    Spelling{"ReduceLogSum", Reduction::log_sum},
    Spelling{"ReduceLogSumExp", Reduction::log_sum_exp},
    Spelling{"GlobalAveragePool", Reduction::mean, true},
    Spelling{"GlobalMaxPool", Reduction::max, true},
    Spelling{"GlobalLpPool", Reduction::lp, true},
};

// Calls visit(value, result) for each element of x in order, with the index of the result that it is reduced into.
template <Wide T, class Visit>
void for_each_term(const Tensor& x, const Ints& axes, const Visit& visit) {
  if (x.size() == 0) return;
  Layout results = Layout::dense(reduced_shape(x.shape(), axes, true)).broadcast(x.shape());
  merge_axes({&results, 1});
  const int64_t run = results.rank() == 0 ? Size(1) : results.shape.back();
  const int64_t step = results.rank() == 0 ? Size(0) : results.strides.back();
  std::vector<T> block(std::min<int64_t>(run, 4096));
  for (int64_t first = 0; first < x.size();) {
    const int64_t count = std::min(std::ssize(block), run - first % run);
    const int64_t result = results.offset_of(first);
    x.read(first, std::span(block).first(count));
    for (int64_t i = 0; i < count; ++i) visit(block[i], result + i * step);
    first += count;
  }
}

// Calls visit(T{}) with the wide type that holds every value of `type`.
template <class Visit>
void with_wide_type(DType type, const Visit& visit) {
  if (is_float(type)) return visit(double{});
  return is_signed_integer(type) ? visit(int64_t{}) : visit(uint64_t{});
}

template <Wide T>
bool beats(T a, T b, bool largest) {
  return !std::isnan(b) && (std::isnan(a) || (largest ? a > b : a < b));
}

// What every value of `type` beats or equals.
template <Wide T>
T weakest(DType type, bool largest) {
  if constexpr (std::floating_point<T>) {
    return (largest ? -1 : 1) * std::numeric_limits<T>::infinity();
  } else {
    const T highest = type == DType::boolean ? 1 : std::numeric_limits<T>::max() >> (64 - bits_of(type));
    return largest ? (std::is_signed_v<T> ? ~highest : 0) : highest;
  }
}

template <Wide T>
std::vector<T> extremes(const Tensor& x, const Ints& axes, int64_t count, bool largest) {
  std::vector<T> best(count, weakest<T>(x.type(), largest));
  for_each_term<T>(x, axes, [&](T value, int64_t i) {
    if (beats(value, best[i], largest)) best[i] = value;
  });
  return best;
}

Doubles log_sum_exp(const Tensor& x, const Ints& axes, int64_t count) {
  Doubles peaks = extremes<double>(x, axes, count, true);  // Subtracted so that exp cannot overflow.
  Doubles sums(count);
  for_each_term<double>(x, axes, [&](double value, int64_t i) { sums[i] += std::exp(value - peaks[i]); });
  for (int64_t i = 0; i < count; ++i)
    if (std::isfinite(peaks[i])) peaks[i] += std::log(sums[i]);
  return peaks;
}

// T is double, or uint64_t for arithmetic modulo 2^64, which is also right for signed types.
template <Wide T>
std::vector<T> totals(const Reduce& op, const Tensor& x, const Ints& axes, int64_t count) {
  const bool is_signed = is_signed_integer(x.type());
  const auto magnitude = [&](T value) -> T {
    if constexpr (std::floating_point<T>)
      return std::abs(value);
    else
      return is_signed && static_cast<int64_t>(value) < 0 ? -value : value;
  };
  std::vector<T> results(count, op.reduction == Reduction::product ? 1 : 0);
  for_each_term<T>(x, axes, [&](T value, int64_t i) {
    switch (op.reduction) {
      case Reduction::product: results[i] *= value; break;
      case Reduction::l1: results[i] += magnitude(value); break;
      case Reduction::l2:
      case Reduction::sum_square: results[i] += value * value; break;
      case Reduction::lp: results[i] += static_cast<T>(std::pow(magnitude(value), op.p)); break;
      default: results[i] += value;
    }
  });
  return results;
}

Doubles reduce_reals(const Reduce& op, const Tensor& x, const Ints& axes, int64_t count) {
  if (op.reduction == Reduction::log_sum_exp) return log_sum_exp(x, axes, count);
  Doubles results = totals<double>(op, x, axes, count);
  const int64_t terms = x.size() / count;
  for (double& result : results) {
    if (op.reduction == Reduction::mean) result /= static_cast<double>(terms);
    if (op.reduction == Reduction::l2) result = std::sqrt(result);
    if (op.reduction == Reduction::log_sum) result = std::log(result);
    if (op.reduction == Reduction::lp) result = std::pow(result, 1 / op.p);
  }
  return results;
}

std::vector<uint64_t> reduce_integers(const Reduce& op, const Tensor& x, const Ints& axes, int64_t count) {
  std::vector<uint64_t> results = totals<uint64_t>(op, x, axes, count);
  const int64_t terms = x.size() / count;
  if (op.reduction == Reduction::mean && terms > 0)
    for (uint64_t& result : results)
      result = is_signed_integer(x.type()) ? static_cast<int64_t>(result) / terms : result / terms;
  return results;
}

}  // namespace

Shape reduced_shape(Shape shape, const Ints& axes, bool keepdims) {
  for (size_t i = axes.size(); i-- > 0;) {
    shape[axes[i]] = 1;
    if (!keepdims) shape.erase(shape.begin() + axes[i]);
  }
  return shape;
}

double bind_norm_order(Attributes& attributes, int version) {
  const double p = version == 1 ? attributes.get<double>("p", 2) : static_cast<double>(attributes.get<int64_t>("p", 2));
  if (!(p > 0)) throw ModelError("p is {}, but must be positive", p);
  return p;
}

Reduce Reduce::bind(std::string_view name, Attributes& attributes, int version) {
  const Spelling& spelling = *std::ranges::find(kSpellings, name, &Spelling::name);
  Reduce op{.reduction = spelling.reduction, .spatial = spelling.spatial};
  if (op.reduction == Reduction::lp) op.p = bind_norm_order(attributes, version);
  if (op.spatial) return op;
  op.keepdims = attributes.flag("keepdims", true);
  if (version < (op.reduction == Reduction::sum ? 13 : 18))
    op.axes = attributes.get<Ints>("axes", {});
  else
    op.noop_with_empty_axes = attributes.flag("noop_with_empty_axes");
  return op;
}

std::string_view Reduce::name() const {
  std::string_view found;
  for (const Spelling& spelling : kSpellings)
    if (spelling.reduction == reduction && (found.empty() || spatial)) found = spelling.name;
  return found;
}

Ints Reduce::reduced_axes(const Inputs& inputs) const {
  const int64_t rank = inputs[0].rank();
  Ints result = inputs.has(1) ? inputs[1].to<int64_t>() : axes;
  for (int64_t& axis : result) axis = normalize_axis(axis, rank);
  if (result.empty() && !noop_with_empty_axes) result = iota(rank);
  std::ranges::sort(result);
  result.erase(std::unique(result.begin(), result.end()), result.end());  // An axis may be named twice.
  if (spatial) {
    if (rank < 2) throw ModelError("expected batch and channel axes, but the input is {}", describe(inputs[0]));
    result.erase(result.begin(), result.begin() + 2);
  }
  return result;
}

Shapes Reduce::shapes(const Inputs& inputs) const {
  return {reduced_shape(inputs.shape(0), reduced_axes(inputs), keepdims)};
}

void Reduce::reference(const Inputs& inputs, Outputs& outputs) const {
  const Tensor& x = inputs[0];
  Tensor& y = outputs[0];
  if (y.size() == 0) return;
  const Ints over = reduced_axes(inputs);
  if (reduction == Reduction::max || reduction == Reduction::min)
    with_wide_type(x.type(),
                   [&]<class T>(T) { y.assign(extremes<T>(x, over, y.size(), reduction == Reduction::max)); });
  else if (is_float(x.type()) || needs_reals())
    y.assign(reduce_reals(*this, x, over, y.size()));
  else
    y.assign(reduce_integers(*this, x, over, y.size()));
}

ArgReduce ArgReduce::bind(std::string_view name, Attributes& attributes, int version) {
  return {name == "ArgMax", attributes.get<int64_t>("axis", 0), attributes.flag("keepdims", true),
          version >= 12 && attributes.flag("select_last_index")};
}

Shapes ArgReduce::shapes(const Inputs& inputs) const {
  const Shape& x = inputs.shape(0);
  const int64_t along = normalize_axis(axis, rank_of(x));
  if (x[along] == 0) throw ModelError("axis {} of {} is empty, so it has no index to give", along, describe(x));
  return {reduced_shape(x, {along}, keepdims)};
}

void ArgReduce::reference(const Inputs& inputs, Outputs& outputs) const {
  const Tensor& x = inputs[0];
  Ints winners(outputs[0].size());
  Ints seen(winners.size());
  with_wide_type(x.type(), [&]<class T>(T) {
    std::vector<T> best(winners.size(), weakest<T>(x.type(), largest));
    for_each_term<T>(x, {normalize_axis(axis, x.rank())}, [&](T value, int64_t i) {
      if (select_last ? !beats(best[i], value, largest) : beats(value, best[i], largest)) {
        best[i] = value;
        winners[i] = seen[i];
      }
      ++seen[i];
    });
  });
  outputs[0].assign(winners);
}

ORTX_OP(Reduce, "ReduceSum", {1, 11, 13});
ORTX_OP(Reduce, "ReduceMean", {1, 11, 13, 18});
ORTX_OP(Reduce, "ReduceMax", {1, 11, 12, 13, 18, 20});
ORTX_OP(Reduce, "ReduceMin", {1, 11, 12, 13, 18, 20});
ORTX_OP(Reduce, "ReduceProd", {1, 11, 13, 18});
ORTX_OP(Reduce, "ReduceL1", {1, 11, 13, 18});
ORTX_OP(Reduce, "ReduceL2", {1, 11, 13, 18});
ORTX_OP(Reduce, "ReduceSumSquare", {1, 11, 13, 18});
ORTX_OP(Reduce, "ReduceLogSum", {1, 11, 13, 18, 28});
ORTX_OP(Reduce, "ReduceLogSumExp", {1, 11, 13, 18, 28});
ORTX_OP(Reduce, "GlobalAveragePool", {1, 22});
ORTX_OP(Reduce, "GlobalMaxPool", {1, 22});
ORTX_OP(Reduce, "GlobalLpPool", {1, 2, 22});
ORTX_OP(ArgReduce, "ArgMax", {1, 11, 12, 13});
ORTX_OP(ArgReduce, "ArgMin", {1, 11, 12, 13});

}  // namespace ortx
