#include "registry/ops/onnx/sorting.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <compare>

#include "engine/support/parallel.h"
#include "registry/ops/helpers/operands.h"

namespace ortx {
namespace {

using Comparison = std::function<std::weak_ordering(int64_t, int64_t)>;

std::weak_ordering compare_reals(double a, double b) {
  if (std::isnan(a) || std::isnan(b)) return std::isnan(a) <=> std::isnan(b);
  return std::compare_weak_order_fallback(a, b);
}

template <class Elements, class Compare>
Comparison item_comparison(Elements elements, int64_t width, Compare compare) {
  return [elements = std::move(elements), width, compare](int64_t a, int64_t b) -> std::weak_ordering {
    for (int64_t k = 0; k < width; ++k)
      if (const auto order = compare(elements[a * width + k], elements[b * width + k]); order != 0) return order;
    return std::weak_ordering::equivalent;
  };
}

// Compares two items of `row`, [length, width], given their indices.
Comparison compare_items(const Tensor& row) {
  const int64_t width = row.shape()[1];
  if (info(row.type()).category == Category::complex)
    return compare_items(
        {row.type() == DType::c64 ? DType::f32 : DType::f64, {row.shape()[0], 2 * width}, row.storage()});
  if (row.type() == DType::string) return item_comparison(row.strings(), width, std::compare_three_way{});
  if (row.type() == DType::u64) return item_comparison(row.to<uint64_t>(), width, std::compare_three_way{});
  if (row.type() == DType::i64) return item_comparison(row.to<int64_t>(), width, std::compare_three_way{});
  return item_comparison(row.to<double>(), width, compare_reals);
}

// The order that moves `axis` to `place`, and keeps the other axes as they are.
Ints moving_axis(int64_t rank, int64_t axis, int64_t place) {
  Ints order = iota(rank);
  order.erase(order.begin() + axis);
  order.insert(order.begin() + place, axis);
  return order;
}

struct TopK {
  static constexpr std::string_view kName = "TopK";
  int64_t axis;
  bool largest;
  std::optional<int64_t> fixed_k;  // Version 1.

  static TopK bind(Attributes& attributes, int version) {
    if (version >= 11) attributes.ignore("sorted");  // Sorted is one of the orders that 0 allows.
    return {attributes.get<int64_t>("axis", -1), version < 11 || attributes.flag("largest", true),
            version < 10 ? std::optional(attributes.require<int64_t>("k")) : std::nullopt};
  }
  Traits traits() const { return {.shape_inputs = {1}}; }
  Types types(const Types& inputs) const { return {type_of(inputs, 0), DType::i64}; }
  ValueIds decompose(Decomposer& graph) const {
    const ValueId x = graph.input(0);
    const int64_t rank = graph.inputs()[0].rank();
    const int64_t along = normalize_axis(axis, rank);
    const Rows rows = rows_along(graph.shape(x), along);
    const int64_t k = fixed_k ? *fixed_k : graph.inputs()[1].item<int64_t>();
    if (k < 0 || k > rows.length) throw ModelError("k is {}, but must be from 0 to {}", k, rows.length);

    const Ints order = moving_axis(rank, along, rank - 1);
    const ValueId items = graph.reshape(graph.transpose(x, order), {rows.count(), rows.length, 1});
    Shape shape = permute(graph.shape(x), order);
    shape.back() = k;
    const ValueId best = graph.add(make_op(ArgSort{largest, k}), {items});
    const ValueId indices = graph.transpose(graph.reshape(best, shape), inverse_permutation(order));
    return {graph.add("GatherElements", {x, indices}, {{"axis", along}}), indices};
  }
};

struct Unique {
  static constexpr std::string_view kName = "Unique";
  std::optional<int64_t> axis;
  bool sorted;

  static Unique bind(Attributes& attributes, int) {
    return {attributes.find<int64_t>("axis"), attributes.flag("sorted", true)};
  }
  static Traits traits() { return {.sized_by_data = true}; }
  Types types(const Types& inputs) const { return {type_of(inputs, 0), DType::i64, DType::i64, DType::i64}; }
  ValueIds decompose(Decomposer& graph) const {
    const auto flat = [&](ValueId values) { return graph.reshape(values, {-1}); };
    const auto gather = [&](ValueId values, ValueId indices) { return graph.add("Gather", {values, indices}); };
    const auto inverted = [&](ValueId order) {
      return flat(graph.add(make_op(ArgSort{}), {graph.add("Unsqueeze", {order, graph.ints({0, 2})})}));
    };
    const ValueId x = axis ? graph.input(0) : flat(graph.input(0));
    const int64_t rank = rank_of(graph.shape(x));
    const int64_t along = normalize_axis(axis.value_or(0), rank);
    const Rows rows = rows_along(graph.shape(x), along);
    const ValueId items =
        graph.reshape(graph.transpose(x, moving_axis(rank, along, 0)), {1, rows.length, rows.count()});

    // Equal items form runs once they are sorted.
    const ValueIds sort = graph.add(make_op(ArgSort{}), {items}, 2);
    const ValueId order = flat(sort[0]);
    const ValueId is_start = flat(sort[1]);
    const ValueId runs = graph.add("CumSum", {graph.cast(is_start, DType::i64), graph.scalar(DType::i64, 0)});
    ValueId inverse = graph.add("ScatterElements", {order, order, with_scalar(graph, "Sub", runs, 1)});
    const ValueId starts = flat(graph.add("NonZero", {is_start}));
    const ValueId bounds = graph.add("Concat", {starts, graph.ints({rows.length})}, {{"axis", 0}});
    ValueId counts = graph.add("Sub", {graph.slice(bounds, 0, 1, INT64_MAX), starts});
    ValueId firsts = gather(order, starts);
    if (!sorted) {
      const ValueId by_appearance = inverted(firsts);
      firsts = gather(firsts, by_appearance);
      counts = gather(counts, by_appearance);
      inverse = gather(inverted(by_appearance), inverse);
    }
    return {graph.add("Gather", {x, firsts}, {{"axis", along}}), firsts, inverse, counts};
  }
};

struct NonMaxSuppression {
  static constexpr std::string_view kName = "NonMaxSuppression";
  ChooseBoxes choose;

  static NonMaxSuppression bind(Attributes& attributes, int) { return {{attributes.flag("center_point_box")}}; }
  static Traits traits() { return {.sized_by_data = true}; }
  Types types(const Types&) const { return {DType::i64}; }
  ValueIds decompose(Decomposer& graph) const {
    const Inputs& inputs = graph.inputs();
    const Shape boxes = require_shape(inputs, 0, "boxes", {kAnySize, kAnySize, 4});
    const Shape scores = require_shape(inputs, 1, "scores", {boxes[0], kAnySize, boxes[1]});
    for (size_t i = 2; i < inputs.size(); ++i)
      if (inputs.has(i) && inputs[i].size() != 1)
        throw ModelError("input {} is {}, but must be one value", i, describe(inputs[i]));
    const auto or_zero = [&](size_t i, DType type) { return inputs.has(i) ? graph.input(i) : graph.scalar(type, 0); };

    const ValueId items = graph.reshape(graph.input(1), {element_count(scores, 0, 2), scores[2], 1});
    const ValueId order = graph.reshape(graph.add(make_op(ArgSort{.descending = true}), {items}), scores);
    const ValueId chosen = graph.add(make_op(choose), {graph.input(0), graph.input(1), order, or_zero(2, DType::i64),
                                                       or_zero(3, DType::f32), graph.input(4)});
    const ValueId places = graph.transpose(graph.add("NonZero", {chosen}), {1, 0});
    const ValueId indices = graph.add("Unsqueeze", {graph.add("GatherND", {order, places}), graph.ints({1})});
    return {graph.add("Concat", {graph.slice(places, 1, 0, 2), indices}, {{"axis", 1}})};
  }
};

struct Box {
  std::array<double, 2> low;
  std::array<double, 2> high;

  double area() const { return (high[0] - low[0]) * (high[1] - low[1]); }
};

Box read_box(const Tensor& boxes, int64_t index, bool centred) {
  std::array<double, 4> numbers{};
  boxes.read<double>(4 * index, numbers);
  Box box{};
  for (int axis = 0; axis < 2; ++axis) {
    const double first = numbers[axis];
    const double second = numbers[axis + 2];
    box.low[axis] = centred ? first - second / 2 : std::min(first, second);
    box.high[axis] = centred ? first + second / 2 : std::max(first, second);
  }
  return box;
}

// A float, as the threshold is, so that the two can be equal.
float intersection_over_union(const Box& a, const Box& b) {
  double shared = 1;
  for (int axis = 0; axis < 2; ++axis)
    shared *= std::max(0.0, std::min(a.high[axis], b.high[axis]) - std::max(a.low[axis], b.low[axis]));
  return shared > 0 ? static_cast<float>(shared / (a.area() + b.area() - shared)) : 0;
}

}  // namespace

Shapes ArgSort::shapes(const Inputs& inputs) const {
  const Shape shape{inputs.shape(0)[0], kept.value_or(inputs.shape(0)[1])};
  return {shape, shape};
}

void ArgSort::reference(const Inputs& inputs, Outputs& outputs) const {
  const Tensor& x = inputs[0];
  const int64_t length = x.shape()[1];
  const int64_t count = kept.value_or(length);
  if (count == 0) return;
  parallel_for(x.shape()[0], ceil_div(4096, length), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const Comparison compare = compare_items(x.row(row));
      Ints order = iota(length);
      std::partial_sort(order.begin(), order.begin() + count, order.end(), [&](int64_t a, int64_t b) {
        const std::weak_ordering result = descending ? compare(b, a) : compare(a, b);
        return result == 0 ? a < b : result < 0;
      });
      for (int64_t i = 0; i < count; ++i) {
        if (outputs.has(0)) outputs[0].set(row * count + i, order[i]);
        if (outputs.has(1)) outputs[1].set<int64_t>(row * count + i, i == 0 || compare(order[i - 1], order[i]) != 0);
      }
    }
  });
}

void ChooseBoxes::reference(const Inputs& inputs, Outputs& outputs) const {
  const int64_t classes = inputs.shape(kOrder)[1];
  const int64_t count = inputs.shape(kOrder)[2];
  const auto limit = inputs[kLimit].item<int64_t>();
  const auto threshold = inputs[kOverlapThreshold].item<double>();
  for (int64_t first = 0; first < outputs[0].size(); first += count) {
    std::vector<Box> chosen;
    for (int64_t place = first; place < first + count && std::ssize(chosen) < limit; ++place) {
      const auto index = inputs[kOrder].at<int64_t>(place);
      const auto score = inputs[kScores].at<double>(first + index);
      if (inputs.has(kScoreThreshold) && !(score > inputs[kScoreThreshold].item<double>())) continue;
      const Box box = read_box(inputs[kBoxes], first / count / classes * count + index, centred);
      if (std::ranges::any_of(chosen,
                              [&](const Box& other) { return intersection_over_union(box, other) > threshold; }))
        continue;
      chosen.push_back(box);
      outputs[0].set<int64_t>(place, 1);
    }
  }
}

ORTX_OP(TopK, "TopK", {1, 10, 11, 24});
ORTX_OP(Unique, "Unique", {11, 28});
ORTX_OP(NonMaxSuppression, "NonMaxSuppression", {10, 11});

}  // namespace ortx
