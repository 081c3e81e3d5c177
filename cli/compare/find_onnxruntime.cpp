#include "cli/compare/find_onnxruntime.h"

#include <array>
#include <cstdio>
#include <filesystem>

#include "engine/support/parse.h"

namespace ortx::cli {
namespace {

namespace fs = std::filesystem;

std::optional<fs::path> child_starting_with(const fs::path& folder, std::string_view start) {
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, absent))
    if (entry.path().filename().string().starts_with(start)) return entry.path();
  return std::nullopt;
}

// In the Python package, in the folder that holds it, or in an unpacked release.
std::optional<fs::path> library_under(const fs::path& folder) {
  for (const std::string_view inside : {"", "capi", "onnxruntime/capi", "lib"})
    if (auto library = child_starting_with(folder / inside, "libonnxruntime.so")) return fs::absolute(*library);
  return std::nullopt;
}

// Nothing is imported, and the working folder, which may be a stranger's download, is not searched.
std::optional<fs::path> library_of_python() {
  constexpr const char* kCommand =
      "cd / && python3 -c 'import importlib.util as u; "
      "print(u.find_spec(\"onnxruntime\").submodule_search_locations[0])' 2>/dev/null </dev/null";
  std::FILE* python = popen(kCommand, "r");  // NOLINT(bugprone-command-processor): the command is a constant.
  if (!python) return std::nullopt;
  std::array<char, PATH_MAX> line{};
  const bool answered = std::fgets(line.data(), line.size(), python) != nullptr;
  pclose(python);
  return answered ? library_under(trimmed(line.data())) : std::nullopt;
}

std::optional<fs::path> library_of_checkout(const fs::path& root) {
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::directory_iterator(root / ".env/lib", absent))
    if (entry.path().filename().string().starts_with("python3"))
      if (auto library = library_under(entry.path() / "site-packages/onnxruntime")) return library;
  return std::nullopt;
}

}  // namespace

std::string find_onnxruntime(const std::string& given) {
  if (!given.empty()) {
    const fs::path path = user_path(given);
    if (!fs::exists(path))
      throw ModelError("\"{}\" does not exist; give the path of libonnxruntime.so, or of the Python package", given);
    const std::optional<fs::path> library = fs::is_directory(path) ? library_under(path) : fs::absolute(path);
    if (!library) throw ModelError("{} holds no libonnxruntime.so", given);
    return *library;
  }

  std::error_code unknown;
  const fs::path root = fs::read_symlink("/proc/self/exe", unknown).parent_path().parent_path();
  std::optional<fs::path> library;
  if (root.parent_path().filename() == "site-packages") library = library_under(root.parent_path() / "onnxruntime");
  if (!library) library = library_of_python();
  if (!library && !unknown) library = library_of_checkout(root);
  return library.value_or("libonnxruntime.so.1");
}

}  // namespace ortx::cli
