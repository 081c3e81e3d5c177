#include "cli/run/top.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "cli/report/json.h"
#include "engine/files/file_kind.h"
#include "engine/files/mapped_file.h"
#include "engine/support/parse.h"

namespace ortx::cli {
namespace {

// Keras pairs each name with a WordNet id, which comes first.
std::string label_in(const Json& entry) {
  if (!entry.is_list()) return entry.as<std::string>();
  const Strings names = entry.as<Strings>();
  return names.empty() ? "" : names.back();
}

Strings read_json_labels(const std::filesystem::path& path) {
  const Json file = Json::read(path);
  const Json table = file.has("id2label") ? file.at("id2label") : file;
  Strings labels;
  if (table.is_list())
    std::ranges::transform(table.items(), std::back_inserter(labels), label_in);
  else
    while (table.has(std::to_string(labels.size())))
      labels.push_back(label_in(table.at(std::to_string(labels.size()))));
  return labels;
}

Strings read_lines(std::string_view text) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  require_contents(text);
  if (text.find('\0') != std::string_view::npos) throw ModelError("the file is not UTF-8 text; save it as that");
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());

  Strings lines;
  while (!text.empty()) {
    const size_t end = std::min(text.find_first_of("\r\n"), text.size());
    lines.emplace_back(trimmed(text.substr(0, end)));
    text.remove_prefix(std::min(end + (text.substr(end).starts_with("\r\n") ? 2 : 1), text.size()));
  }
  while (!lines.empty() && lines.back().empty()) lines.pop_back();
  return lines;
}

// 0 for a value that has no rows of numbers.
int64_t row_length(const Value& value) {
  if (!value.is_tensor() || !kRealTypes.contains(value.tensor().type()) || value.tensor().rank() == 0) return 0;
  return value.tensor().shape().back();
}

}  // namespace

Strings read_labels(const std::filesystem::path& path) {
  Strings labels =
      lowercase(path.extension().string()) == ".json" ? read_json_labels(path) : read_lines(MappedFile(path).text());
  if (labels.empty()) throw ModelError("the file holds no labels");
  return labels;
}

TopRows find_top(const Value& value, int64_t count, const Strings& labels) {
  const int64_t length = row_length(value);
  if (length == 0) return {};
  const int64_t kept = std::min(count, length);
  Doubles row(length);
  const auto comes_before = [&](int64_t a, int64_t b) {
    const auto key = [&](int64_t i) { return std::tuple(std::isnan(row[i]), std::isnan(row[i]) ? 0 : -row[i], i); };
    return key(a) < key(b);
  };

  TopRows rows;
  for (int64_t first = 0; first < value.tensor().size(); first += length) {
    value.tensor().read<double>(first, row);
    Ints order = iota(length);
    std::ranges::partial_sort(order, order.begin() + kept, comes_before);
    std::vector<TopEntry>& entries = rows.emplace_back();
    for (const int64_t i : std::span(order).first(kept))
      entries.push_back({.index = i,
                         .value = row[i],
                         .label = std::ssize(labels) == length ? std::optional(labels[i]) : std::nullopt});
  }
  return rows;
}

void check_labels_fit(const Strings& labels, const Values& outputs) {
  std::set<int64_t> lengths;
  for (const Value& output : outputs) lengths.insert(row_length(output));
  if (lengths.contains(std::ssize(labels))) return;
  throw ModelError("it has {} labels, but the last axis of the outputs has {} elements", labels.size(),
                   fmt::join(lengths, " or "));
}

}  // namespace ortx::cli
