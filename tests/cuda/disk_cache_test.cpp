#include "cuda_ops/runtime/disk_cache.h"

#include <doctest/doctest.h>
#include <unistd.h>

#include <fstream>

namespace ortx::cuda {
namespace {

namespace fs = std::filesystem;

TEST_CASE("the disk cache never gives back what was not written") {
  const fs::path folder = fs::temp_directory_path() / ("ortx-cache-test-" + std::to_string(getpid()));
  const DiskCache cache(folder, 1000);
  const Digest key = Digest{}.add("kernel");
  CHECK(!cache.read(key));
  REQUIRE(cache.write(key, "machine code"));
  CHECK(cache.read(key) == "machine code");
  const fs::path entry = fs::directory_iterator(folder)->path();

  SUBCASE("truncated") {
    fs::resize_file(entry, fs::file_size(entry) - 1);
    CHECK(!cache.read(key));
  }
  SUBCASE("under another key's name") {
    const Digest other = Digest{}.add("other");
    fs::rename(entry, folder / (other.hex() + entry.extension().string()));
    CHECK(!cache.read(other));
  }
  SUBCASE("where no folder can be made") { CHECK(!DiskCache(entry / "below").write(key, "machine code")); }
  SUBCASE("trimmed to its capacity, sparing other files") {
    std::ofstream(folder / "notes.txt") << std::string(2000, 'x');
    for (int64_t i = 0; i < 10; ++i) cache.write(Digest{}.add(i), std::string(300, 'x'));
    cache.trim();
    CHECK(std::distance(fs::directory_iterator(folder), {}) == 4);
    CHECK(fs::exists(folder / "notes.txt"));
  }
  fs::remove_all(folder);
}

}  // namespace
}  // namespace ortx::cuda
