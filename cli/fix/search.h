// Finds the form of a model that has the fewest gaps on a runtime.
#pragma once

#include "engine/onnx/document.h"
#include "registry/coverage/assessment.h"

namespace ortx::cli {

struct Rewritten {
  std::shared_ptr<const Document> document;
  coverage::Assessment assessment;
  std::map<std::string, int64_t> rewritten;  // Nodes by operator, here and in the next two.
  std::map<std::string, int64_t> opened;
  std::map<std::string, int64_t> folded;
};

struct Search {
  const coverage::Runtime& runtime;
  ImportOptions import;
  std::filesystem::path draft;  // A file to try each form in.
  Values inputs;                // They tell the ranks of values.
  std::optional<int> opset;     // The only one to try.
};

coverage::Assessment assess_file(const std::filesystem::path& path, const coverage::Runtime& runtime,
                                 const ImportOptions& limits);

// Of the forms with the fewest gaps, the one whose opset is nearest to the original's. `obstacles` receives why the
// model cannot be written at other opsets.
Rewritten find_best_form(Rewritten original, const Search& search, Strings& obstacles);

}  // namespace ortx::cli
