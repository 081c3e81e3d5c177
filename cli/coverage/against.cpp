#include "cli/coverage/against.h"

#include "cli/report/terminal.h"
#include "cuda_ops/kernel.h"
#include "engine/support/parse.h"
#include "registry/runtimes/own_table.h"
#include "registry/runtimes/table_files.h"
#include "registry/runtimes/tensorrt_table.h"

namespace ortx::cli {

bool names_ortx(std::string_view name) { return name == "ortx"; }

RuntimeTable table_named(std::string_view name) {
  if (names_ortx(name)) return own_table(operator_table(), cuda::kernel_table(), all_schemas());
  const auto read = [&] {
    const size_t split = std::min(name.find('='), name.size());
    const std::string runtime = lowercase(name.substr(0, split));
    // Also as pip spells it, with ==.
    const std::string_view version = name.substr(std::min(name.find_first_not_of('=', split), name.size()));
    if (runtime == "onnxruntime" || runtime == "onnxruntime-gpu") return built_in_table(version, all_schemas());
    if (runtime == kTensorRt) return tensorrt_table(version, all_schemas());
    if (!std::filesystem::exists(user_path(name)))
      throw ModelError("\"{}\" is not onnxruntime, onnxruntime=VERSION, tensorrt or a file", name);
    RuntimeTable table = read_table(user_path(name), all_schemas());
    if (!table.unknown_types.empty())
      print_warning(fmt::format("{}: these types are unknown, and were left out: {}", name,
                                fmt::join(table.unknown_types, ", ")));
    return table;
  };
  return with_context([] { return "--against"; }, read);
}

std::unique_ptr<coverage::Runtime> open_runtime(std::string_view name, bool has_cudnn) {
  if (names_ortx(name)) return coverage::make_ortx(cuda::kernel_table(), all_schemas());
  RuntimeTable table = table_named(name);
  if (table.runtime == kTensorRt) return coverage::make_tensorrt(std::move(table));
  return coverage::make_onnxruntime(std::move(table), has_cudnn);
}

}  // namespace ortx::cli
