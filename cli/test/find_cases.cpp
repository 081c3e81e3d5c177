#include <algorithm>
#include <regex>
#include <set>
#include <sstream>

#include "cli/inputs/data_set.h"
#include "cli/report/terminal.h"
#include "cli/test/cases.h"
#include "engine/files/mapped_file.h"
#include "engine/support/parse.h"

namespace ortx::cli {
namespace {

namespace fs = std::filesystem;

class NamePattern {
 public:
  explicit NamePattern(const std::string& pattern) {
    try {
      pattern_.assign(pattern);
    } catch (const std::regex_error& error) {
      throw ModelError("\"{}\" is not a regular expression: {}", pattern, error.what());
    }
  }

  // Anchors work on the folder's own name too, so that a pattern holds wherever the search starts.
  bool matches(const TestCase& test) const {
    return std::regex_search(test.name, pattern_) || std::regex_search(test.folder.filename().string(), pattern_);
  }

 private:
  std::regex pattern_;
};

struct SkipRule {
  NamePattern pattern;
  std::string reason;
};

// Each line is a pattern, then '#' and the reason.
void read_skip_file(const std::string& path, std::vector<SkipRule>& rules) {
  std::string text(MappedFile(path).text());
  std::ranges::replace(text, '\r', '\n');
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    const size_t mark = line.find('#');
    const std::string pattern(trimmed(std::string_view(line).substr(0, mark)));
    if (pattern.empty()) continue;
    const std::string reason = mark == std::string::npos ? "listed in " + path : line.substr(mark + 1);
    rules.push_back({NamePattern(pattern), std::string(trimmed(reason))});
  }
}

std::vector<SkipRule> skip_rules(const TestOptions& options) {
  std::vector<SkipRule> rules;
  rules.reserve(options.skip.size());
  for (const std::string& pattern : options.skip) rules.push_back({NamePattern(pattern), "named by --skip " + pattern});
  for (const std::string& path : options.skip_files)
    with_context([&] { return path; }, [&] { read_skip_file(path, rules); });
  return rules;
}

struct Search {
  std::vector<fs::path> cases;
  std::vector<fs::path> without_data;
  std::set<fs::path> visited;  // Links may form a cycle.

  void visit(const fs::path& folder) {
    if (!visited.insert(fs::canonical(folder)).second) return;
    if (fs::exists(fs::symlink_status(folder / "model.onnx"))) {
      if (!find_data_sets(folder).empty()) return cases.push_back(folder);
      without_data.push_back(folder);
    }
    std::set<fs::path> children;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder))
      if (std::error_code broken_link; entry.is_directory(broken_link)) children.insert(entry);
    for (const fs::path& child : children) visit(child);
  }
};

void add_cases_in(const std::string& given, std::vector<TestCase>& cases) {
  if (!fs::is_directory(given))
    throw ModelError("{}: {}; expected a folder of test cases", given,
                     fs::exists(given) ? "this is a file" : "no such folder");
  fs::path root = fs::absolute(given).lexically_normal();
  if (!root.has_filename()) root = root.parent_path();
  Search search;
  search.visit(root);
  if (search.cases.empty())
    throw ModelError("{}: no test case here; a case is a folder with model.onnx and test_data_set_0/", given);
  for (const fs::path& folder : search.without_data)
    print_warning(fmt::format("{} is left out: it has a model but no test_data_set_N folder", folder.string()));
  for (const fs::path& folder : search.cases)
    cases.push_back({(folder == root ? root.filename() : folder.lexically_relative(root)).string(), folder});
}

}  // namespace

std::vector<TestCase> find_cases(const TestOptions& options) {
  const std::vector<SkipRule> rules = skip_rules(options);
  const NamePattern only(options.only);
  std::vector<TestCase> cases;
  for (const std::string& folder : options.folders) add_cases_in(folder, cases);
  for (const std::string& pattern : options.skip)
    if (std::ranges::none_of(cases, std::bind_front(&NamePattern::matches, NamePattern(pattern))))
      print_warning(fmt::format("--skip {}: no case has such a name", pattern));

  std::erase_if(cases, [&](const TestCase& test) { return !only.matches(test); });
  if (cases.empty()) throw ModelError("--only {}: no case has such a name", options.only);
  for (TestCase& test : cases) {
    const auto rule = std::ranges::find_if(rules, [&](const SkipRule& skip) { return skip.pattern.matches(test); });
    if (rule != rules.end()) test.result = CaseResult{Status::skipped, rule->reason};
  }
  return cases;
}

}  // namespace ortx::cli
