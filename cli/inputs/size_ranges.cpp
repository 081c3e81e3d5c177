#include "cli/inputs/size_ranges.h"

#include "cli/inputs/guess_shapes.h"
#include "engine/support/parse.h"

namespace ortx::cli {
namespace {

SizeRange parse_size_range(const std::string& text, const Strings& names) {
  const auto [index, range] = split_assignment(text, names, "named dimension");
  const Strings parts = split_list(range, ":");
  if (parts.size() != 2 && parts.size() != 3) throw ModelError("expected LO:HI, but found \"{}\"", range);
  SizeRange parsed{names[index], parse_size(parts[0]), parse_size(parts[1])};
  if (parts.size() == 3) parsed.step = parse_size(parts[2]);
  if (parsed.low > parsed.high) throw ModelError("{} is more than {}", parsed.low, parsed.high);
  if (parsed.step == 0) throw ModelError("the step must be 1 or more");
  return parsed;
}

}  // namespace

std::vector<SizeRange> parse_size_ranges(const Model& model, const Strings& texts) {
  const Strings names = InputSizes(model).dimension_names();
  std::vector<SizeRange> ranges;
  for (const std::string& text : texts)
    with_context([&] { return "--vary " + text; },
                 [&] {
                   SizeRange range = parse_size_range(text, names);
                   if (std::ranges::count(ranges, range.name, &SizeRange::name) > 0)
                     throw ModelError("\"{}\" is varied twice", range.name);
                   ranges.push_back(std::move(range));
                 });
  return ranges;
}

Strings describe_ranges(const std::vector<SizeRange>& ranges) {
  Strings texts;
  for (const auto& [name, low, high, step] : ranges)
    texts.push_back(fmt::format("{}={}:{}{}", name, low, high, step == 1 ? "" : fmt::format(":{}", step)));
  return texts;
}

}  // namespace ortx::cli
