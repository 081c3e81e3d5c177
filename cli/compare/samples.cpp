#include "cli/compare/samples.h"

#include <algorithm>
#include <set>

#include "cli/common/load_model.h"
#include "engine/support/parse.h"

namespace ortx::cli {
namespace {

namespace fs = std::filesystem;

bool has_extension(const fs::path& path, std::initializer_list<std::string_view> extensions) {
  return std::ranges::count(extensions, lowercase(path.extension().string())) > 0;
}

bool is_one_input(const fs::path& path) {
  return has_extension(path, {".png", ".jpg", ".jpeg", ".wav", ".npy", ".pb"});
}
bool is_archive(const fs::path& path) { return has_extension(path, {".npz"}); }

bool is_data_set(const fs::path& path) {
  std::error_code unreadable;
  return fs::exists(path / "input_0.pb", unreadable);
}

std::optional<std::string> first_input_not_given(const Model& model, const InputFlags& flags) {
  const Strings names = names_of(model.inputs);
  std::set<size_t> given;
  for (const std::string& text : flags.inputs)
    given.insert(
        with_context([&] { return "--input " + text; }, [&] { return split_assignment(text, names, "input"); }).first);
  for (size_t i = 0; i < names.size(); ++i)
    if (!given.contains(i)) return names[i];
  return std::nullopt;
}

}  // namespace

Samples::Samples(const std::string& source, InputFlags flags, const Model& model, const Shard& shard)
    : flags_(std::move(flags)), shard_(shard), input_(first_input_not_given(model, flags_)) {
  with_context([] { return "--samples"; },
               [&] {
                 if (const std::optional<int64_t> count = to_number<int64_t>(source))
                   generate(*count);
                 else
                   search(user_path(source));
               });
}

void Samples::generate(int64_t count) {
  if (count < 1) throw ModelError("{} is not 1 or more", count);
  size_ = count / shard_.count + (shard_.index <= count % shard_.count ? 1 : 0);
  description_ = "generated";
  job_ = fmt::format("{} from seed {}", count, flags_.seed);
}

void Samples::search(const fs::path& path) {
  if (!fs::exists(path)) throw ModelError("\"{}\" is neither a number nor a folder", path.string());
  if (!input_) throw ModelError("the model has no input left for the samples to give");
  Strings all;
  if (!fs::is_directory(path) || is_data_set(path)) {
    const fs::path whole = fs::absolute(path.has_filename() ? path : path.parent_path());
    folder_ = whole.parent_path();
    all.push_back(whole.filename());
  } else {
    folder_ = path;
    for (fs::recursive_directory_iterator entry(path, fs::directory_options::follow_directory_symlink), end;
         entry != end; ++entry) {
      std::error_code unreadable;  // Reading it will say what is wrong.
      const fs::path& found = entry->path();
      const bool is_folder = entry->is_directory(unreadable);
      const bool is_hidden = found.filename().string().starts_with('.');
      const bool is_sample = !is_hidden && (is_folder ? is_data_set(found) : is_one_input(found) || is_archive(found));
      if (is_sample || is_hidden) entry.disable_recursion_pending();
      if (is_sample || is_hidden || !is_folder)
        (is_sample ? all : other_files_).push_back(found.lexically_relative(path));
    }
  }
  if (all.empty()) throw ModelError("{} holds no image, .npy, .npz or data set", path.string());
  std::ranges::sort(all);
  std::ranges::sort(other_files_);

  const ShardPart part = take_shard(shard_, all);
  for (const int64_t position : part.positions) names_.push_back(std::move(all[position]));
  size_ = std::ssize(names_);
  description_ = "from " + path.string();
  job_ = part.job;
}

std::string Samples::name(int64_t index) const {
  return are_generated() ? fmt::format("seed {}", seed(index)) : names_[index];
}

InputFlags Samples::flags(int64_t index) const {
  InputFlags flags = flags_;
  if (are_generated()) {
    flags.seed = seed(index);
  } else if (const fs::path path = folder_ / names_[index]; is_archive(path) || is_data_set(path)) {
    flags.data = path;
  } else {
    flags.inputs.push_back(fmt::format("{}={}", *input_, path.string()));
  }
  return flags;
}

}  // namespace ortx::cli
