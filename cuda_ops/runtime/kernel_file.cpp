// The layout, with numbers as 64 bits in little-endian order, and each text after its length:
//   the magic, a checksum of all that follows, the format's version, the release, and the sets.
#include "cuda_ops/runtime/kernel_file.h"

#include <cstring>

#include "engine/support/embedded.h"

namespace ortx {
std::span<const EmbeddedFile> device_sources();
}

namespace ortx::cuda {
namespace {

constexpr std::string_view kMagic = "ortx kernels\n";
constexpr int64_t kFormatVersion = 1;

// A kernel's digest does not cover the headers that it includes, so the release does.
std::string release() {
  constexpr size_t kDigits = 16;
  Digest sources;
  for (const EmbeddedFile& file : device_sources()) sources.add(file.text);
  return fmt::format("{}+{}", ORTX_VERSION, sources.hex().substr(0, kDigits));
}

struct Writer {
  template <class Plain>
  void put(const Plain& value) {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
  }
  void put(const std::string& text) {
    put(std::ssize(text));
    bytes += text;
  }
  template <class Key>
  void put(const std::map<Key, std::string>& entries) {
    put(std::ssize(entries));
    for (const auto& [key, value] : entries) {
      put(key);
      put(value);
    }
  }

  std::string bytes;
};

struct Reader {
  std::string_view take(uint64_t count) {
    if (count > rest.size()) throw ModelError("it is damaged: it ends too soon");
    return std::exchange(rest, rest.substr(count)).substr(0, count);
  }
  template <class Value>
  Value get() {
    if constexpr (std::same_as<Value, std::string>) {
      return std::string(take(get<uint64_t>()));
    } else {
      Value value;
      take(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
      return value;
    }
  }
  template <class Key>
  void read(std::map<Key, std::string>& entries) {
    for (auto count = get<uint64_t>(); count > 0; --count) {
      const Key key = get<Key>();
      entries[key] = get<std::string>();
    }
  }

  std::string_view rest;
};

}  // namespace

std::string target_name(int arch, int multiprocessors) { return fmt::format("sm_{}:{}", arch, multiprocessors); }

std::string encode_kernel_file(std::span<const KernelSet> sets) {
  Writer body;
  body.put(kFormatVersion);
  body.put(release());
  body.put(std::ssize(sets));
  for (const KernelSet& set : sets) {
    body.put(int64_t{set.arch});
    body.put(int64_t{set.multiprocessors});
    body.put(int64_t{set.clusters_at_once});
    body.put(set.made_for);
    body.put(set.code);
    body.put(set.choices);
  }

  Writer file{std::string(kMagic)};
  file.put(Digest{}.add(body.bytes));
  return file.bytes + body.bytes;
}

std::vector<KernelSet> decode_kernel_file(std::string_view bytes) {
  if (!bytes.starts_with(kMagic)) throw ModelError("it is damaged, or is not a file that ortx compile wrote");
  Reader file{bytes.substr(kMagic.size())};
  if (const auto checksum = file.get<Digest>(); checksum != Digest{}.add(file.rest))
    throw ModelError("it is damaged: its checksum is wrong");
  if (const auto version = file.get<int64_t>(); version != kFormatVersion)
    throw ModelError("it has format {}, and this release of ortx reads format {}", version, kFormatVersion);
  if (const auto writer = file.get<std::string>(); writer != release())
    throw ModelError("it is from release {} of ortx, and this is {}", writer, release());

  std::vector<KernelSet> sets;
  for (auto count = file.get<uint64_t>(); count > 0; --count) {
    KernelSet& set = sets.emplace_back();
    set.arch = static_cast<int>(file.get<int64_t>());
    set.multiprocessors = static_cast<int>(file.get<int64_t>());
    set.clusters_at_once = static_cast<int>(file.get<int64_t>());
    set.made_for = file.get<std::string>();
    file.read(set.code);
    file.read(set.choices);
  }
  return sets;
}

}  // namespace ortx::cuda
