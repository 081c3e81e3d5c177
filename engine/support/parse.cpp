#include "engine/support/parse.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>

#include "engine/support/error.h"

namespace ortx {
namespace {

constexpr std::string_view kSpace = " \t\r\n";
constexpr std::string_view kUnitLetters = "kmgt";
constexpr size_t kNamesListed = 12;

std::optional<double> unit_size(std::string_view unit) {
  if (unit.empty() || unit == "b") return 1;
  const size_t letter = kUnitLetters.find(unit.front());
  const std::string_view rest = unit.substr(1);
  if (letter == std::string_view::npos || !(rest.empty() || rest == "i" || rest == "ib" || rest == "b")) return {};
  return std::pow(rest == "b" ? 1000 : 1024, letter + 1);
}

std::string list_names(const Strings& names) {
  if (names.empty()) return "none";
  const auto shown = std::span(names).first(std::min(names.size(), kNamesListed));
  return fmt::format("\"{}\"{}", fmt::join(shown, "\", \""), shown.size() < names.size() ? " and more" : "");
}

}  // namespace

std::string lowercase(std::string_view text) {
  std::string result(text);
  for (char& c : result) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return result;
}

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

Strings split_list(std::string_view text, std::string_view separators) {
  std::string bare(text);
  std::erase_if(bare, [](char c) { return std::string_view("[]()").find(c) != std::string_view::npos; });
  Strings items;
  for (std::string_view rest = trimmed(bare); !rest.empty();) {
    const size_t end = std::min(rest.find_first_of(separators), rest.size());
    items.emplace_back(trimmed(rest.substr(0, end)));
    rest.remove_prefix(std::min(end + 1, rest.size()));
  }
  return items;
}

template <Wide T>
std::optional<T> to_number(std::string_view text) {
  text = trimmed(text);
  if (text.starts_with('+')) text.remove_prefix(1);
  T value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc{} && end == text.end() ? std::optional(value) : std::nullopt;
}

template std::optional<double> to_number(std::string_view);
template std::optional<int64_t> to_number(std::string_view);
template std::optional<uint64_t> to_number(std::string_view);

int64_t parse_size(std::string_view text) {
  const std::optional<int64_t> size = to_number<int64_t>(text);
  if (!size || *size < 0) throw ModelError("\"{}\" is not a size: expected a whole number, 0 or more", text);
  return *size;
}

Shape parse_shape(std::string_view text) {
  Shape shape;
  with_context([&] { return fmt::format("\"{}\" is not a shape such as 1x3x224x224", text); },
               [&] {
                 for (const std::string& item : split_list(text, "xX,*")) shape.push_back(parse_size(item));
               });
  return shape;
}

int64_t parse_bytes(std::string_view text) {
  const size_t digits = std::min(text.find_first_not_of("0123456789. "), text.size());
  const std::optional<double> count = to_number<double>(text.substr(0, digits));
  const std::optional<double> unit = unit_size(lowercase(trimmed(text.substr(digits))));
  if (!count || !unit || *count * *unit < 1 || *count * *unit >= 0x1p63)
    throw ModelError("\"{}\" is not an amount of memory such as 512MiB or 4G", text);
  return static_cast<int64_t>(*count * *unit);
}

Doubles parse_numbers(std::string_view text) {
  Doubles numbers;
  for (const std::string& item : split_list(text)) {
    const size_t slash = item.find('/');
    const std::optional<double> top = to_number<double>(item.substr(0, slash));
    const std::optional<double> bottom = slash == std::string::npos ? 1 : to_number<double>(item.substr(slash + 1));
    numbers.push_back(top && bottom ? *top / *bottom : std::nan(""));
  }
  if (numbers.empty() || !std::ranges::all_of(numbers, [](double number) { return std::isfinite(number); }))
    throw ModelError("\"{}\" is not a number such as 127.5 or 1/255, or a list of them", text);
  return numbers;
}

size_t parse_choice(std::string_view text, const Strings& spellings) {
  const auto found = std::ranges::find(spellings, lowercase(trimmed(text)));
  if (found == spellings.end()) throw ModelError("\"{}\" is not one of {}", text, fmt::join(spellings, ", "));
  return found - spellings.begin();
}

Precision parse_precision(std::string_view text) {
  const std::map<std::string, std::string_view> aliases{{"float16", "fp16"},  {"f16", "fp16"},     {"half", "fp16"},
                                                        {"bfloat16", "bf16"}, {"float32", "fp32"}, {"f32", "fp32"}};
  const auto alias = aliases.find(lowercase(trimmed(text)));
  return static_cast<Precision>(parse_choice(alias != aliases.end() ? alias->second : text,
                                             Strings(kPrecisionNames.begin(), kPrecisionNames.end())));
}

std::string format_bytes(double bytes) {
  if (bytes < 1024) return fmt::format("{:.0f} B", bytes);
  const size_t power = std::min(static_cast<size_t>(std::log2(bytes) / 10), kUnitLetters.size());
  return fmt::format("{:.1f} {}iB", bytes / std::pow(1024, power), "KMGT"[power - 1]);
}

std::pair<size_t, std::string> split_assignment(std::string_view text, const Strings& names, std::string_view what) {
  std::optional<size_t> best;
  for (size_t i = 0; i < names.size(); ++i)
    if (text.starts_with(names[i] + '=') && (!best || names[i].size() > names[*best].size())) best = i;
  if (best) return {*best, std::string(text.substr(names[*best].size() + 1))};
  const size_t equals = text.find('=');
  if (equals != std::string_view::npos)
    throw ModelError("the model has no {} \"{}\"; it has {}", what, text.substr(0, equals), list_names(names));
  if (names.size() != 1) throw ModelError("expected NAME=VALUE, where NAME is one of: {}", list_names(names));
  return {0, std::string(text)};
}

std::filesystem::path user_path(std::string_view text) {
  const char* home = std::getenv("HOME");
  return home != nullptr && text.starts_with("~/") ? std::filesystem::path(home) / text.substr(2) : text;
}

}  // namespace ortx
