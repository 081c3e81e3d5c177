#pragma once

#include "session/input_uses.h"

namespace ortx::cli {

// The shapes of a model's inputs: what the model declares, then what the user gives, then guesses for the rest.
class InputSizes {
 public:
  explicit InputSizes(const Model& model);

  Strings dimension_names() const;
  // Both throw ModelError for a size that contradicts the model, or what was set before.
  void set_shape(size_t input, const Shape& shape);
  void set_dimension(const std::string& name, int64_t size);

  void leave_out(size_t input) { shapes_[input] = Shape{}; }  // It is given, and is not a tensor.

  // As declared, with the sizes of the dimensions that were set.
  std::optional<std::vector<Dimension>> settled_axes(size_t input) const;
  bool is_open(size_t input) const;           // Some of its sizes have to be guessed.
  std::string flags_for(size_t input) const;  // ", --dim batch, --shape": those that set its open axes.

  // The flags that set what `shapes` guessed: one for each named dimension, and a few for inputs with unnamed axes.
  Strings flags_for_guesses(const Shapes& shapes) const;

  // The shapes of all inputs, the likeliest first. There is at least one guess.
  std::vector<Shapes> guesses(const std::vector<Uses>& uses) const;

 private:
  const Model& model_;
  std::vector<std::optional<Shape>> shapes_;
  std::map<std::string, int64_t> dimensions_;
};

inline constexpr int kUsualSampleRate = 16000;
bool is_sample_rate(const Port& input);

}  // namespace ortx::cli
