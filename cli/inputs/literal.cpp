#include "cli/inputs/literal.h"

#include <algorithm>
#include <cmath>

#include "engine/support/parse.h"

namespace ortx::cli {
namespace {

Strings items_of(std::string_view text, DType type) {
  if (type == DType::string) return {std::string(text)};
  Strings items = split_list(lowercase(text));
  std::ranges::replace(items, std::string("true"), std::string("1"));
  std::ranges::replace(items, std::string("false"), std::string("0"));
  return items;
}

template <Wide T>
bool store_exactly(std::optional<T> value, Tensor& element) {
  if (value) element.set(0, *value);
  return value && element.at<T>(0) == *value && (element.at<double>(0) < 0) == (static_cast<double>(*value) < 0);
}

Tensor parse_element(const std::string& text, DType type) {
  Tensor element(type, {});
  if (type == DType::string) {
    element.strings()[0] = text;
    return element;
  }
  const std::optional<double> real = to_number<double>(text);
  if (real && is_float(type)) {
    element.set(0, *real);
    if (std::isfinite(element.at<double>(0)) == std::isfinite(*real)) return element;
  } else if (store_exactly(to_number<int64_t>(text), element) || store_exactly(to_number<uint64_t>(text), element) ||
             (real && std::abs(*real) < 0x1p53 && store_exactly(real, element))) {
    return element;
  }
  throw ModelError("\"{}\" is not a value of type {}", text, type);
}

}  // namespace

bool is_literal(std::string_view text, DType type) {
  const auto is_number = [](const std::string& item) { return to_number<double>(item).has_value(); };
  return type == DType::string || (!trimmed(text).empty() && std::ranges::all_of(items_of(text, type), is_number));
}

std::optional<Shape> literal_shape(std::string_view text, DType type,
                                   const std::optional<std::vector<Dimension>>& axes) {
  const int64_t count = std::ssize(items_of(text, type));
  const bool is_list = type != DType::string && (count != 1 || trimmed(text).starts_with('['));
  if (!axes) return is_list ? Shape{count} : Shape{};
  if (!is_list) return std::nullopt;
  Shape shape;
  std::vector<size_t> open;
  for (const Dimension& axis : *axes) {
    if (!axis.size) open.push_back(shape.size());
    shape.push_back(axis.size.value_or(1));
  }
  // Inner brackets give the length of a row.
  const int64_t row = std::ssize(items_of(text.substr(0, text.find(']')), type));
  if (open.size() > 1 && open.back() + 1 == shape.size()) {
    shape.back() = row;
    open.pop_back();
  }
  if (!open.empty()) shape[open.back()] = count / std::max<int64_t>(element_count(shape), 1);
  return shape;
}

Tensor parse_literal(std::string_view text, DType type, const Shape& shape) {
  const Strings items = items_of(text, type);
  if (items.size() == 1) return gather_strided(parse_element(items[0], type), Layout::dense({}).broadcast(shape));
  Tensor tensor(type, shape);
  if (std::ssize(items) != tensor.size())
    throw ModelError("{} values were given, but the shape {} holds {}", items.size(), describe(shape), tensor.size());
  for (int64_t i = 0; i < tensor.size(); ++i) copy_elements(parse_element(items[i], type), 0, tensor, i);
  return tensor;
}

Range parse_range(std::string_view text, DType type) {
  if (!kRealTypes.contains(type)) throw ModelError("an input of type {} takes no range", type);
  const Strings ends = split_list(text, ":,");
  if (ends.size() != 2) throw ModelError("\"{}\" is not a range such as 0:255 or -1:1", text);
  const Range range{parse_element(ends[0], type).item<double>(), parse_element(ends[1], type).item<double>()};
  if (!std::isfinite(range.high - range.low) || range.low > range.high)
    throw ModelError("\"{}\" is not a range: expected two finite numbers, the lower first", text);
  return range;
}

}  // namespace ortx::cli
