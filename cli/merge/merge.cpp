// ortx merge: joins the JSON reports of `test`, or of `coverage`, into the report that one process would have given.
#include "cli/merge/merge.h"

#include <algorithm>

#include "cli/compare/report.h"
#include "cli/coverage/report.h"
#include "cli/report/terminal.h"
#include "cli/test/report.h"

namespace ortx::cli {
namespace {

struct Part {
  std::string path;
  Json json;
  std::optional<ShardPart> shard;

  bool is_test() const { return json.has("cases"); }
  bool is_comparison() const { return json.has("bad_samples"); }
};

Part read_part(const std::string& path) {
  return with_context(
      [&] { return path; },
      [&] {
        Part part{path, Json::read(path)};
        if (!part.json.has("schema") || (!part.is_test() && !part.is_comparison() && !part.json.has("models")))
          throw ModelError("not a report of ortx test or ortx coverage or ortx compare with --format json");
        if (const auto schema = part.json.get<int64_t>("schema"); schema != 1)
          throw ModelError("its schema is {}, which needs a newer ortx", schema);
        if (part.json.has("shard")) part.shard = ShardPart::read(part.json.at("shard"));
        return part;
      });
}

// Gives the shards that are missing.
Ints check_fit(const std::vector<Part>& parts) {
  const Part& first = parts.front();
  std::map<int64_t, const Part*> by_index;
  for (const Part& part : parts) {
    const auto refuse = [&](std::string_view why) {
      throw ModelError("{} and {} cannot be merged: {}", first.path, part.path, why);
    };
    if (part.is_comparison() != first.is_comparison()) refuse("only one is from compare");
    if (part.is_test() != first.is_test()) refuse("one is from test, and one from coverage");
    if (part.shard.has_value() != first.shard.has_value()) refuse("only one is a shard");
    if (!part.shard) continue;
    if (part.shard->shard.count != first.shard->shard.count)
      refuse("they split their job into different numbers of shards");
    if (part.shard->job != first.shard->job) refuse("they are shards of different sets of files");
    if (const auto [other, is_new] = by_index.emplace(part.shard->shard.index, &part); !is_new)
      throw ModelError("{} and {} are both shard {}", other->second->path, part.path, other->first);
  }
  Ints missing;
  for (int64_t index = 1; first.shard && index <= first.shard->shard.count; ++index)
    if (!by_index.contains(index)) missing.push_back(index);
  return missing;
}

// Shards are put back in the job's order; other reports follow one another.
template <class Item>
class Collector {
 public:
  void add(const Part& part, std::vector<Item> items) {
    if (part.shard && part.shard->positions.size() != items.size())
      throw ModelError("it lacks some of its shard's results");
    for (size_t i = 0; i < items.size(); ++i)
      placed_.emplace(part.shard ? part.shard->positions[i] : 0, std::move(items[i]));
  }
  std::vector<Item> take() {
    std::vector<Item> items;
    for (auto& [position, item] : placed_) items.push_back(std::move(item));
    return items;
  }

 private:
  std::multimap<int64_t, Item> placed_;
};

ExitCode merge_tests(const std::vector<Part>& parts, const MergeOptions& options) {
  Collector<TestCase> cases;
  std::set<std::string> devices;
  for (const Part& part : parts)
    with_context([&] { return part.path; },
                 [&] {
                   TestReport report = read_test_report(part.json);
                   devices.insert(report.device);
                   cases.add(part, std::move(report.cases));
                 });
  const TestReport merged{fmt::to_string(fmt::join(devices, ", ")), cases.take()};
  print_report(merged, options.format, options.verbose);
  return merged.exit_code();
}

ExitCode merge_coverage(const std::vector<Part>& parts, const MergeOptions& options) {
  Collector<ModelCoverage> models;
  CoverageReport merged{.lists_all = options.verbose};
  for (const Part& part : parts)
    with_context([&] { return part.path; },
                 [&] {
                   CoverageReport report = read_coverage_report(part.json);
                   if (&part != parts.data() && (report.runtimes != merged.runtimes || report.judged != merged.judged))
                     throw ModelError("it judges other runtimes than {}", parts.front().path);
                   merged.runtimes = report.runtimes;
                   merged.judged = report.judged;
                   models.add(part, std::move(report.models));
                 });
  merged.models = models.take();
  for (const ModelCoverage& model : merged.models)
    if (model.failure) print_error(model.failure->message);
  print_report(merged, options.format);
  return merged.exit_code();
}

ExitCode merge_parts(const std::vector<Part>& parts, const MergeOptions& options) {
  if (!parts.front().is_comparison())
    return parts.front().is_test() ? merge_tests(parts, options) : merge_coverage(parts, options);
  std::vector<std::pair<std::string, Json>> reports;
  for (const Part& part : parts) reports.emplace_back(part.path, part.json);
  return merge_comparisons(reports, options.format);
}

}  // namespace

ExitCode merge_command(const MergeOptions& options) {
  constexpr size_t kMostNamed = 20;
  std::vector<Part> parts;
  std::ranges::transform(options.paths, std::back_inserter(parts), read_part);
  const Ints missing = check_fit(parts);
  if (!missing.empty()) {
    const std::string text =
        fmt::format("missing {} of {} shards: {}{}", missing.size(), parts.front().shard->shard.count,
                    fmt::join(std::span(missing).first(std::min(missing.size(), kMostNamed)), ", "),
                    missing.size() > kMostNamed ? ", ..." : "");
    if (!options.partial) throw ModelError("{}; --partial merges the others", text);
    print_warning(text);
  }
  const ExitCode code = merge_parts(parts, options);
  return missing.empty() ? code : std::max(code, ExitCode::finding);
}

}  // namespace ortx::cli
