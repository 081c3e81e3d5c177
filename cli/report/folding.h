// A decoder has dozens of cache tensors, and a report for people gives them one line.
#pragma once

#include "session/state_layout.h"

namespace ortx::cli {

// The inputs or the outputs that are folded.
class Fold {
 public:
  static Fold of_inputs(const Model& model) { return {model, model.inputs, &Carry::input}; }
  static Fold of_outputs(const Model& model) { return {model, model.outputs, &Carry::output}; }

  const std::vector<size_t>& members() const { return members_; }
  bool has(size_t port) const { return std::ranges::binary_search(members_, port); }
  bool starts_at(size_t port) const { return !members_.empty() && members_.front() == port; }
  const std::string& name() const { return name_; }  // present.* (60 cache tensors)

  // The different texts of the members, joined.
  std::string joined(const std::function<std::string(size_t port)>& text_of) const;

 private:
  Fold(const Model& model, const std::vector<Port>& ports, size_t Carry::* side);

  std::vector<size_t> members_;
  std::string name_;
};

}  // namespace ortx::cli
