// The samples of `ortx compare`: generated ones, or those in a folder. Only their names are held.
#pragma once

#include "cli/common/shard.h"
#include "cli/inputs/inputs.h"

namespace ortx::cli {

class Samples {
 public:
  // `source` is the value of --samples. `flags` give whatever a sample does not hold.
  Samples(const std::string& source, InputFlags flags, const Model& model, const Shard& shard);

  bool are_generated() const { return folder_.empty(); }
  int64_t size() const { return size_; }  // Of this shard.
  std::string name(int64_t index) const;
  InputFlags flags(int64_t index) const;  // Those with which `ortx run` would take this sample.

  const std::string& description() const { return description_; }
  const std::string& job() const { return job_; }
  const Strings& other_files() const { return other_files_; }  // In the folder, but no samples.

 private:
  void generate(int64_t count);
  void search(const std::filesystem::path& path);
  uint64_t seed(int64_t index) const { return flags_.seed + index * shard_.count + shard_.index - 1; }

  InputFlags flags_;
  Shard shard_;
  std::optional<std::string> input_;  // The one that an image or an array is given to.
  std::filesystem::path folder_;
  Strings names_;
  Strings other_files_;
  int64_t size_ = 0;
  std::string description_;
  std::string job_;
};

}  // namespace ortx::cli
