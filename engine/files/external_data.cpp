#include "engine/files/external_data.h"

#include "engine/support/error.h"

namespace ortx {
namespace {

namespace fs = std::filesystem;

bool is_inside(const fs::path& path, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first == folder.end();
}

}  // namespace

// Data may lie under the folder that the model was named in or, if that is a link, under the one it really lies in.
// A Hugging Face cache links both files from one folder into another.
fs::path resolve_external(const fs::path& model, const std::string& location) {
  const fs::path relative = fs::path(location).lexically_normal();
  if (relative.empty() || location.find('\0') != std::string::npos) throw ModelError("this is not a file name");
  if (relative.is_absolute() || *relative.begin() == "..")
    throw ModelError("it lies outside the model's folder; the location must be a relative path inside it");
  std::error_code error;
  std::vector<fs::path> folders;
  for (const fs::path& folder :
       {fs::canonical(model.parent_path() / ".", error), fs::canonical(model, error).parent_path()})
    if (!folder.empty()) folders.push_back(folder);
  for (const fs::path& folder : folders) {
    fs::path real = fs::canonical(folder / relative, error);
    if (error) continue;
    if (std::ranges::none_of(folders, [&](const fs::path& allowed) { return is_inside(real, allowed); }))
      throw ModelError("it is a symbolic link that leads outside the model's folder");
    if (!fs::is_regular_file(real, error)) throw ModelError("this is not a regular file");
    return real;
  }
  if (location.find('\\') == std::string::npos)
    throw ModelError("cannot find it beside the model: {}", error.message());
  std::string forward = location;  // Exported on Windows.
  std::ranges::replace(forward, '\\', '/');
  return resolve_external(model, forward);
}

}  // namespace ortx
