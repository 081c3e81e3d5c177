#include "cli/run/save_outputs.h"

#include <cstring>
#include <set>

#include "cli/inputs/data_set.h"
#include "engine/files/atomic_write.h"
#include "engine/files/mapped_file.h"
#include "engine/files/npy.h"

namespace ortx::cli {
namespace {

namespace fs = std::filesystem;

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

  void add(const std::string& name, const Tensor& tensor) {
    if (fs::is_directory(folder_ / name)) throw ModelError("{} is a folder", name);
    write_npy(fs::path(staging_) / name, tensor);
    names_.insert(name);
  }

  void publish() const {
    for (const std::string& name : names_) {
      const fs::path staged = fs::path(staging_) / name;
      if (fs::exists(fs::symlink_status(folder_ / name)))
        write_file(folder_ / name, {MappedFile(staged).text()});  // It may be a link or a pipe.
      else
        fs::rename(staged, folder_ / name);
    }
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
    if (outputs[i].is_tensor()) staging.add(array_file_name(ports, i), outputs[i].tensor());
    for (size_t k = 0; outputs[i].is_sequence() && k < outputs[i].sequence().size(); ++k)
      staging.add(array_file_name(ports, i, k), outputs[i].sequence()[k]);
  }
  staging.publish();

  // The tail of a longer sequence that was saved before would be read back as part of this one.
  for (size_t i = 0; i < ports.size(); ++i)
    if (outputs[i].is_sequence())
      for (size_t k = outputs[i].sequence().size(); fs::is_regular_file(folder / array_file_name(ports, i, k)); ++k)
        fs::remove(folder / array_file_name(ports, i, k));
}

}  // namespace ortx::cli
