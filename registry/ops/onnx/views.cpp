#include "registry/ops/onnx/views.h"

#include <algorithm>
#include <numeric>

namespace ortx {
namespace {

// How many of start, start + step, ... come before `end`.
Size count_steps(Size start, Size end, int64_t step) {
  if (step == 1) return larger(end - start, 0);
  if (step > 0) return end > start ? (end - start - 1) / step + 1 : Size(0);
  return end < start ? (end - start + 1) / step + 1 : Size(0);
}

// A negative place counts from the end.
Size place_within(Size place, Size size, Size least, Size most) {
  return smaller(larger(place < 0 ? place + size : place, least), most);
}

}  // namespace

Ints int_list(const Inputs& inputs, size_t i, const std::optional<Ints>& attribute) {
  if (attribute) return *attribute;
  if (inputs[i].rank() > 1) throw ModelError("input {} must be a vector, but is {}", i, describe(inputs[i]));
  return inputs[i].to<int64_t>();
}

Shape size_list(const Inputs& inputs, size_t i, const std::optional<Ints>& attribute) {
  const bool traced = !attribute && inputs[i].is_traced() && inputs[i].rank() <= 1 && !is_float(inputs[i].type());
  return traced ? inputs[i].sizes() : Shape(int_list(inputs, i, attribute));
}

Ints Transpose::order(int64_t rank) const {
  Ints result =
      perm.empty() ? iota(rank) : with_context([] { return "perm"; }, [&] { return normalize_axes(perm, rank); });
  if (perm.empty()) std::ranges::reverse(result);
  if (rank_of(result) != rank) throw ModelError("perm is {}, but the input has rank {}", describe(perm), rank);
  return result;
}

Reshape Reshape::bind(Attributes& attributes, int version) {
  if (version >= 5) return {attributes.flag("allowzero")};
  attributes.ignore("consumed_inputs");
  return {false, attributes.get<Ints>("shape", {})};
}

Shapes Reshape::shapes(const Inputs& inputs) const {
  const Shape wanted = size_list(inputs, 1, shape);
  const auto refuse = [&](std::string_view why) {
    return ModelError("cannot reshape {} to {}: {}", describe(inputs.shape(0)), describe(wanted), why);
  };
  Shape result = wanted;
  Size* inferred = nullptr;
  for (int64_t axis = 0; axis < rank_of(result); ++axis) {
    if (!allow_zero && result[axis] == 0) {
      if (axis >= inputs[0].rank()) throw refuse("a 0 copies an axis that the input lacks");
      result[axis] = inputs.shape(0)[axis];
    } else if (result[axis] < 0) {
      if (inferred || result[axis] != -1) throw refuse("only one size may be negative, and it must be -1");
      inferred = &result[axis];
      *inferred = 1;
    }
  }
  if (inferred && element_count(result) != 0) {
    *inferred = inputs[0].size() / element_count(result);
  } else if (inferred) {
    // An empty batch that 0 copies: the other axes still settle the -1.
    const auto product_without_zeros = [](Shape sizes) { return std::erase(sizes, 0), element_count(sizes); };
    if (allow_zero) throw refuse("-1 could be any size beside a 0");
    *inferred = product_without_zeros(inputs.shape(0)) / product_without_zeros(result);
  }
  if (element_count(result) != inputs[0].size()) throw refuse("the element counts differ");
  return {result};
}

Shapes Flatten::shapes(const Inputs& inputs) const {
  const int64_t rank = inputs[0].rank();
  const int64_t cut = axis == rank ? rank : normalize_axis(axis, rank);
  return {{element_count(inputs.shape(0), 0, cut), element_count(inputs.shape(0), cut, rank)}};
}

Shapes Squeeze::shapes(const Inputs& inputs) const {
  constexpr int64_t kDropped = -1;
  Shape result = inputs.shape(0);
  const Ints named = axes || inputs.has(1) ? int_list(inputs, 1, axes) : Ints{};
  for (const int64_t axis : named) {
    Size& size = result[normalize_axis(axis, rank_of(result))];
    if (size != 1 && size != kDropped)
      throw ModelError("cannot squeeze axis {} of {}: its size is not 1", axis, describe(inputs.shape(0)));
    size = kDropped;
  }
  std::erase(result, named.empty() && !inputs.has(1) ? 1 : kDropped);
  return {result};
}

Shapes Unsqueeze::shapes(const Inputs& inputs) const {
  constexpr int64_t kKept = -1;
  const Ints added = int_list(inputs, 1, axes);
  Shape result(inputs[0].rank() + added.size(), kKept);
  for (const int64_t axis : normalize_axes(added, rank_of(result))) result[axis] = 1;
  auto next = inputs.shape(0).begin();
  for (Size& size : result)
    if (size == kKept) size = *next++;
  return {result};
}

Shapes Expand::shapes(const Inputs& inputs) {
  const Shape wanted = size_list(inputs, 1);
  element_count(wanted);  // Throws for a negative size.
  return {broadcast_shapes(inputs.shape(0), wanted)};
}

Layout Slice::sliced(const Inputs& inputs, Layout source) const {
  const Shape firsts = size_list(inputs, 1, starts);
  const Shape limits = size_list(inputs, 2, ends);
  const Ints named =
      normalize_axes(axes || inputs.has(3) ? int_list(inputs, 3, axes) : iota(std::ssize(firsts)), source.rank());
  const Ints steps = inputs.has(4) ? int_list(inputs, 4) : Ints(firsts.size(), 1);
  if (limits.size() != firsts.size() || named.size() != firsts.size() || steps.size() != firsts.size())
    throw ModelError("starts, ends, axes and steps must be equally long, but have {}, {}, {} and {} entries",
                     firsts.size(), limits.size(), named.size(), steps.size());
  for (size_t i = 0; i < firsts.size(); ++i) {
    if (steps[i] == 0) throw ModelError("the step along axis {} is 0", named[i]);
    const Size size = source.shape[named[i]];
    if (size == 0) continue;
    const int64_t back = steps[i] < 0 ? 1 : 0;
    const Size start = place_within(firsts[i], size, 0, size - back);
    const Size end = place_within(limits[i], size, -back, size - back);
    source = source.sliced(named[i], start, count_steps(start, end, steps[i]), steps[i]);
  }
  return source;
}

Split Split::bind(Attributes& attributes, int version) {
  const auto count = static_cast<int64_t>(attributes.output_count());
  if (count == 0) throw ModelError("there are no outputs to split into");
  if (const auto declared = attributes.find<int64_t>("num_outputs"); declared && *declared != count)
    throw ModelError("num_outputs is {}, but the node has {} outputs", *declared, count);
  return {attributes.get<int64_t>("axis", 0), count, version >= 18, attributes.find<Ints>("split")};
}

Shape Split::sizes(const Inputs& inputs) const {
  const Size length = rows_along(inputs.shape(0), axis).length;
  Shape result = split || inputs.has(1) ? size_list(inputs, 1, split) : Shape{};
  if (result.empty()) {
    if (!may_be_uneven && length % count != 0) throw ModelError("cannot split {} into {} equal parts", length, count);
    const Size part = length / count + (length % count != 0 ? 1 : 0);
    for (Size left = length; std::ssize(result) < count; left -= result.back()) result.push_back(smaller(part, left));
  }
  if (std::ssize(result) != count || std::ranges::any_of(result, [](Size size) { return size < 0; }) ||
      std::accumulate(result.begin(), result.end(), Size(0), checked_sum) != length)
    throw ModelError("split is {}, but must be {} sizes that add up to {}", describe(result), count, length);
  return result;
}

Shapes Split::shapes(const Inputs& inputs) const {
  Shapes result;
  for (const Size size : sizes(inputs))
    result.emplace_back(inputs.shape(0))[normalize_axis(axis, inputs[0].rank())] = size;
  return result;
}

std::vector<std::optional<Layout>> Split::views(const Inputs& inputs, const Layout& source) const {
  std::vector<std::optional<Layout>> layouts;
  Size start = 0;
  for (const Size size : sizes(inputs))
    layouts.emplace_back(source.sliced(normalize_axis(axis, source.rank()), std::exchange(start, start + size), size));
  return layouts;
}

ORTX_OP(Transpose, "Transpose", {1, 13, 21, 23, 24, 25});
ORTX_OP(Reshape, "Reshape", {1, 5, 13, 14, 19, 21, 23, 24, 25});
ORTX_OP(Flatten, "Flatten", {1, 9, 11, 13, 21, 23, 24, 25});
ORTX_OP(Squeeze, "Squeeze", {1, 11, 13, 21, 23, 24, 25});
ORTX_OP(Unsqueeze, "Unsqueeze", {1, 11, 13, 21, 23, 24, 25});
ORTX_OP(Expand, "Expand", {8, 13});
ORTX_OP(Slice, "Slice", {1, 10, 11, 13});
ORTX_OP(Split, "Split", {1, 2, 11, 13, 18});
ORTX_OP(Identity, "Identity", {1, 13, 14, 16, 19, 21, 23, 24, 25});

}  // namespace ortx
