#include "cli/fix/staging.h"

#include <cstdlib>

#include "engine/onnx/document.h"

namespace ortx::cli {

namespace fs = std::filesystem;

Staging::Staging(const fs::path& output, const std::vector<fs::path>& originals)
    : output_(fs::is_symlink(output) ? fs::weakly_canonical(output.parent_path() / fs::read_symlink(output)) : output) {
  if (!output_.has_filename()) throw ModelError("-o: {} is a folder; name the file", output.string());
  for (const fs::path& file : {output_, Document::data_path(output_)}) {
    if (!fs::exists(file)) continue;
    if (!fs::is_regular_file(file)) throw ModelError("-o: {} is not a regular file", file.string());
    std::error_code absent;
    for (const fs::path& original : originals)
      if (fs::equivalent(file, original, absent))
        throw ModelError("-o: {} is part of the original, which is never changed; give another name", file.string());
  }

  // Missing folders are made only once there is something to put in them.
  fs::path parent = fs::absolute(output_).parent_path();
  while (!fs::exists(parent)) parent = parent.parent_path();
  std::string pattern = parent / ".ortx-fix-XXXXXX";
  if (!mkdtemp(pattern.data()))
    throw ModelError("cannot write {}: {}", output.string(), std::generic_category().message(errno));
  folder_ = pattern;
  for (const fs::path& file : {draft(), model()}) fs::create_directory(file.parent_path());
}

Staging::~Staging() {
  std::error_code ignored;
  fs::remove_all(folder_, ignored);
}

std::vector<fs::path> Staging::publish() const {
  fs::create_directories(fs::absolute(output_).parent_path());
  std::vector<fs::path> files{output_};
  if (const fs::path data = Document::data_path(model()); fs::exists(data))
    fs::rename(data, files.emplace_back(Document::data_path(output_)));
  fs::rename(model(), output_);  // Last, so that it never lacks its data.
  return files;
}

}  // namespace ortx::cli
