// Where a new model waits until it is verified.
#pragma once

#include <filesystem>
#include <vector>

namespace ortx::cli {

// A hidden folder beside the output, which is gone afterwards.
class Staging {
 public:
  // Throws ModelError if the output, or its data file, is one of `originals` or is not a regular file.
  Staging(const std::filesystem::path& output, const std::vector<std::filesystem::path>& originals);
  ~Staging();
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;

  std::filesystem::path draft() const { return folder_ / "drafts" / "draft.onnx"; }
  std::filesystem::path model() const { return folder_ / "model" / output_.filename(); }

  // Moves model() into place, and gives the files that were written.
  std::vector<std::filesystem::path> publish() const;

 private:
  std::filesystem::path output_;
  std::filesystem::path folder_;
};

}  // namespace ortx::cli
