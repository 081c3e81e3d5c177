#include "cli/run/save_outputs.h"

#include <cstring>
#include <set>

#include "engine/files/npy.h"

namespace ortx::cli {
namespace {

namespace fs = std::filesystem;

constexpr size_t kLongestStem = 200;

// Percent-encoding is one to one. A name that has to be cut gets its position after a '~', which no other name has.
std::string file_stem(const std::string& name, size_t position) {
  std::string stem;
  for (const char c : name) {
    const auto byte = static_cast<unsigned char>(c);
    const bool plain = std::isalnum(byte) != 0 || c == '_' || (!stem.empty() && (c == '-' || c == '.'));
    stem += plain ? std::string(1, c) : fmt::format("%{:02X}", byte);
  }
  return stem.empty() || stem.size() > kLongestStem ? fmt::format("{:.{}}~{}", stem, kLongestStem, position) : stem;
}

// Files gather in a hidden folder, and move into place only once all are written.
class Staging {
 public:
  explicit Staging(const fs::path& folder) : folder_(folder) {
    std::error_code error;
    fs::create_directories(folder, error);
    if (error) throw ModelError("cannot make the folder: {}", error.message());
    if (mkdtemp(staging_.data()) == nullptr) throw ModelError("cannot write there: {}", std::strerror(errno));
  }
  ~Staging() {
    std::error_code ignored;
    fs::remove_all(staging_, ignored);
  }
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;

  void add(const std::string& stem, const Tensor& tensor) {
    const std::string name = stem + ".npy";
    if (fs::is_directory(fs::symlink_status(folder_ / name))) throw ModelError("{} is a folder", name);
    write_npy(fs::path(staging_) / name, tensor);
    names_.insert(name);
  }

  void publish() const {
    for (const std::string& name : names_) fs::rename(fs::path(staging_) / name, folder_ / name);
  }

 private:
  fs::path folder_;
  std::string staging_ = folder_ / ".ortx-XXXXXX";
  std::set<std::string> names_;
};

}  // namespace

void save_outputs(const fs::path& folder, const std::vector<Port>& ports, const Values& outputs) {
  Staging staging(folder);
  for (size_t i = 0; i < ports.size(); ++i) {
    const std::string stem = file_stem(ports[i].name, i);
    if (outputs[i].is_tensor()) staging.add(stem, outputs[i].tensor());
    for (size_t k = 0; outputs[i].is_sequence() && k < outputs[i].sequence().size(); ++k)
      staging.add(fmt::format("{}@{}", stem, k), outputs[i].sequence()[k]);
  }
  staging.publish();
}

}  // namespace ortx::cli
