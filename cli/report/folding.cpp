#include "cli/report/folding.h"

namespace ortx::cli {

Fold::Fold(const Model& model, const std::vector<Port>& ports, size_t Carry::* side) {
  std::set<size_t> members;
  for (const Carry& carry : pair_caches(model)) members.insert(carry.*side);
  if (members.size() < 2) return;
  members_.assign(members.begin(), members.end());

  std::string_view prefix = ports[members_.front()].name;
  for (const size_t member : members_) prefix = {prefix.begin(), std::ranges::mismatch(prefix, ports[member].name).in1};
  name_ = fmt::format("{}* ({} cache tensors)", prefix, members_.size());
}

std::string Fold::joined(const std::function<std::string(size_t)>& text_of) const {
  constexpr size_t kMostTexts = 3;
  Strings texts;
  for (const size_t member : members_)
    if (std::string text = text_of(member); std::ranges::count(texts, text) == 0) texts.push_back(std::move(text));
  if (texts.size() > kMostTexts) {
    texts.resize(kMostTexts);
    texts.emplace_back("others");
  }
  return fmt::to_string(fmt::join(texts, " and "));
}

}  // namespace ortx::cli
