// A decoder's mask, positions and lengths, worked out from the tokens that it has had.
#pragma once

#include "session/state_layout.h"

namespace ortx {

// A copy is a snapshot. The model and the layout must outlive it.
class Counters {
 public:
  Counters(const Model& model, const StateLayout& layout) : model_(&model), layout_(&layout) {}

  // Counts one step's new tokens, and fills in the counters that `inputs` leaves out. Those that it has must be on the
  // host, and later steps go on from them. `held` is the length of a cache that the caller gave with this step, and
  // `capacity` that of the model's fixed caches, if it has any.
  void advance(Values& inputs, std::optional<int64_t> held, std::optional<int64_t> capacity);

  int64_t batch() const { return std::ssize(padding_); }
  int64_t length() const { return length_; }  // With the latest step's tokens, and with padding.
  int64_t added() const { return added_; }    // By the latest step.
  int64_t unpadded_length(int64_t row) const { return length_ - std::ssize(padding_.at(row)); }
  // Which of the latest step's tokens is the row's last, apart from padding.
  int64_t last_token(int64_t row) const;

 private:
  void take_mask(const Tensor& mask, bool is_fixed);
  void take_last_positions(const Tensor& positions);
  Tensor make_mask(const Port& input, std::optional<int64_t> capacity) const;
  Tensor make_positions(const Port& input) const;
  Tensor make(const Counter& counter, std::optional<int64_t> capacity) const;

  const Model* model_;
  const StateLayout* layout_;
  int64_t length_ = 0;
  int64_t added_ = 0;
  std::vector<Ints> padding_;      // For each row, the places that its mask hides, ascending.
  std::map<size_t, Ints> shifts_;  // For an input that was given: how far each of its rows was from our own count.
};

}  // namespace ortx
