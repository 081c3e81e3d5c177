#include "cli/common/model_file.h"

#include "cli/report/json.h"
#include "engine/support/parse.h"

namespace ortx::cli {
namespace {

namespace fs = std::filesystem;

Strings models_in(const fs::path& folder) {
  Strings names;
  std::error_code unreadable;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, unreadable))
    if (lowercase(entry.path().extension().string()) == ".onnx" && !entry.is_directory(unreadable))
      names.push_back(entry.path().filename().string());
  std::ranges::sort(names);
  return names;
}

// What onnxruntime-genai would load as the decoder.
std::string configured_decoder(const fs::path& folder) {
  const fs::path file = folder / "genai_config.json";
  if (std::error_code missing; !fs::is_regular_file(file, missing)) return {};
  return with_context([&] { return file.string(); },
                      [&] { return Json::read(file).at("model").at("decoder").get<std::string>("filename", ""); });
}

}  // namespace

std::string model_file(const std::string& path) {
  if (std::error_code missing; !fs::is_directory(path, missing)) return path;
  // Hugging Face's repositories keep theirs in onnx/.
  for (const fs::path& folder : {fs::path(path), fs::path(path) / "onnx"}) {
    const Strings names = models_in(folder);
    if (names.empty()) continue;
    if (names.size() == 1) return (folder / names.front()).string();
    for (const std::string& usual :
         {configured_decoder(folder), std::string("model.onnx"), std::string("decoder_model_merged.onnx")})
      if (std::ranges::count(names, usual) > 0) return (folder / usual).string();
    throw ModelError("{} has several models; name one of {}", folder.string(), fmt::join(names, ", "));
  }
  throw ModelError("{}: this is a folder, and it has no .onnx file", path);
}

}  // namespace ortx::cli
