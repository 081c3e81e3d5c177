#include "cli/coverage/against.h"

#include "cuda_ops/kernel.h"
#include "engine/support/parse.h"
#include "registry/runtimes/own_table.h"
#include "registry/runtimes/table_files.h"

namespace ortx::cli {

bool names_ortx(std::string_view name) { return name == "ortx"; }

RuntimeTable table_named(std::string_view name) {
  if (names_ortx(name)) return own_table(operator_table(), cuda::kernel_table(), all_schemas());
  const auto read = [&] {
    const size_t split = std::min(name.find('='), name.size());
    const std::string runtime = lowercase(name.substr(0, split));
    if (runtime == "onnxruntime" || runtime == "onnxruntime-gpu")  // Also as pip spells it, with ==.
      return built_in_table(name.substr(std::min(name.find_first_not_of('=', split), name.size())), all_schemas());
    if (!std::filesystem::exists(user_path(name)))
      throw ModelError("\"{}\" is not onnxruntime, onnxruntime=VERSION or a file", name);
    return read_table(user_path(name), all_schemas());
  };
  return with_context([] { return "--against"; }, read);
}

}  // namespace ortx::cli
