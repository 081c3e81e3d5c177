#include "cli/inputs/guess_shapes.h"

#include <algorithm>
#include <array>
#include <set>

#include "session/checks.h"

namespace ortx::cli {
namespace {

// Sizes for the kinds of axis that a model may leave open.
struct Defaults {
  int64_t sequence;
  int64_t past;  // Of a key and value cache.
  int64_t image;
  int64_t samples;  // Of a waveform.
  int64_t head;     // Of attention, where the graph does not tell it.
};

constexpr std::array kDefaults{
    Defaults{16, 4, 224, 16000, 64},   // The usual ones.
    Defaults{16, 0, 256, 512, 64},     // A decoder's first step; strides of up to 256; one frame of streamed audio.
    Defaults{1, 4, 640, 1024, 128},    // A decoder that takes a token at a time; a detector.
    Defaults{128, 0, 384, 4096, 128},  // Wide windows along the sequence.
};

using Dimensions = std::vector<Dimension>;

bool is_conv_input(const Use& use) { return use.is("Conv", 0) || use.is("ConvInteger", 0); }

// The size that a weight which meets this axis demands of it.
std::optional<int64_t> size_from_weights(const Uses& uses, size_t axis, size_t rank) {
  for (const Use& use : uses) {
    if (use.same_axes && use.head_size && rank == 4 && axis == 3) return use.head_size;
    if (!use.same_axes || use.position != 0 || !use.constants.has(1) || use.constants[1].rank() < 2) continue;
    const Shape& weight = use.constants.shape(1);
    if (is_conv_input(use) && axis == 1) return checked_multiply(weight[1], use.attribute("group", 1));
    if (use.op() == "ConvTranspose" && axis == 1) return weight[0];
    if (axis + 1 != rank) continue;
    if (use.op() == "MatMul") return weight[weight.size() - 2];
    if (use.op() == "Gemm" && use.attribute("transA", 0) == 0) return weight[use.attribute("transB", 0) != 0 ? 1 : 0];
    if (use.op() == "LSTM" || use.op() == "GRU" || use.op() == "RNN") return weight.back();
  }
  return std::nullopt;
}

// With no declared rank, the first weight that the input meets tells it.
Dimensions open_axes_for(const Uses& uses) {
  for (const Use& use : uses)
    if (use.same_axes && is_conv_input(use) && use.constants.has(1)) return Dimensions(use.constants[1].rank());
  return Dimensions(2);
}

class Guess {
 public:
  Guess(const Defaults& defaults, std::map<std::string, int64_t> dimensions, bool has_sample_rate)
      : defaults_(defaults), dimensions_(std::move(dimensions)), has_sample_rate_(has_sample_rate) {}

  Shape shape_of(const Port& input, const Uses& uses) {
    const Dimensions declared = input.shape ? *input.shape : open_axes_for(uses);
    Shape shape;
    for (size_t axis = 0; axis < declared.size(); ++axis) {
      const auto& [size, name] = declared[axis];
      if (size) {
        shape.push_back(*size);
      } else if (dimensions_.contains(name)) {
        shape.push_back(dimensions_[name]);
      } else {
        std::optional<int64_t> guess = size_from_weights(uses, axis, declared.size());
        if (!guess) guess = size_from_name(name);
        shape.push_back(guess ? *guess : size_from_place(input, declared, axis));
        if (!name.empty()) dimensions_[name] = shape.back();
      }
    }
    return shape;
  }

 private:
  // The size of another named axis of this kind, so that lengths which the user set still add up.
  int64_t length_of(bool past) const {
    for (const auto& [name, size] : dimensions_)
      if (has_word(name, {"seq", "sequence"}) && !is_total(name) && !has_word(name, {"encoder"}) &&
          has_word(name, {"past"}) == past)
        return size;
    return past ? defaults_.past : defaults_.sequence;
  }

  static bool is_total(const std::string& name) {
    return has_word(name, {"total"}) || (has_word(name, {"past"}) && name.find('+') != std::string::npos);
  }

  std::optional<int64_t> size_from_name(const std::string& name) const {
    if (is_total(name)) return checked_add(length_of(true), length_of(false));
    if (has_word(name, {"past"})) return length_of(true);
    if (has_word(name, {"batch", "batchsize", "bs"})) return 1;
    if (has_word(name, {"height", "width"})) return defaults_.image;
    if (has_word(name, {"channel", "channels"})) return 3;
    if (has_word(name, {"seq", "sequence"})) return std::nullopt;
    return has_word(name, {"samples"}) ? std::optional(defaults_.samples) : std::nullopt;
  }

  int64_t size_from_place(const Port& input, const Dimensions& declared, size_t axis) const {
    const size_t rank = declared.size();
    const bool is_sequence = has_word(declared[axis].name, {"seq", "sequence", "time", "length", "len", "tokens"});
    if (rank == 1) return has_word(input.name, {"len", "lens", "length", "lengths"}) ? 1 : defaults_.sequence;
    if (!is_sequence && (axis == 0 || has_word(input.name, {"state", "h", "c"}))) return 1;
    if (rank == 4 && axis > 1 && has_word(input.name, {"past", "cache"}))
      return axis == 3 && !is_sequence ? defaults_.head : defaults_.past;
    const bool is_signal = is_float(input.type.element) || input.type.element == DType::u8;
    if (is_signal && rank == 4 && !is_sequence) {
      const size_t channels = declared[3].size && *declared[3].size <= 4 ? 3 : 1;
      return axis == channels ? 3 : defaults_.image;
    }
    const bool is_audio = has_sample_rate_ || has_word(input.name, {"audio", "wav", "waveform", "pcm", "values"});
    return is_signal && is_audio && rank == 2 && axis == 1 ? defaults_.samples : defaults_.sequence;
  }

  Defaults defaults_;
  std::map<std::string, int64_t> dimensions_;
  bool has_sample_rate_;
};

}  // namespace

bool is_sample_rate(const Port& input) {
  return has_word(input.name, {"sr", "samplerate"}) ||
         (has_word(input.name, {"sample", "sampling"}) && has_word(input.name, {"rate"}));
}

InputSizes::InputSizes(const Model& model) : model_(model), shapes_(model.inputs.size()) {}

Strings InputSizes::dimension_names() const {
  std::set<std::string> names;
  for (const Port& input : model_.inputs)
    for (const Dimension& axis : input.shape.value_or(Dimensions{}))
      if (!axis.name.empty()) names.insert(axis.name);
  return {names.begin(), names.end()};
}

void InputSizes::set_shape(size_t input, const Shape& shape) {
  const Port& port = model_.inputs[input];
  if (const std::optional<Shape>& given = shapes_[input]; given && *given != shape)
    throw ModelError("input \"{}\" was already given the shape {}", port.name, describe(*given));
  shapes_[input] = shape;
  if (!port.shape) return;
  check_shape(port, shape);
  // Exporters reuse one name for axes that differ, so the first size only serves as a default for the others.
  for (size_t axis = 0; axis < shape.size(); ++axis)
    if (const std::string& name = (*port.shape)[axis].name; !name.empty()) dimensions_.emplace(name, shape[axis]);
}

void InputSizes::set_dimension(const std::string& name, int64_t size) {
  if (const int64_t given = dimensions_.emplace(name, size).first->second; given != size)
    throw ModelError("the dimension \"{}\" was already given the size {}", name, given);
}

std::optional<Dimensions> InputSizes::settled_axes(size_t input) const {
  std::optional<Dimensions> axes = model_.inputs[input].shape;
  if (!axes) return axes;
  for (Dimension& axis : *axes)
    if (const auto named = dimensions_.find(axis.name); !axis.size && named != dimensions_.end())
      axis.size = named->second;
  return axes;
}

bool InputSizes::is_open(size_t input) const {
  const std::optional<Dimensions> axes = settled_axes(input);
  return !shapes_[input] && (!axes || std::ranges::any_of(*axes, [](const Dimension& axis) { return !axis.size; }));
}

std::string InputSizes::flags_for(size_t input) const {
  if (!is_open(input)) return "";
  std::string flags = ", --shape";
  for (const Dimension& axis : model_.inputs[input].shape.value_or(Dimensions{}))
    if (!axis.name.empty()) flags += ", --dim " + axis.name;
  return flags;
}

Strings InputSizes::flags_for_guesses(const Shapes& shapes) const {
  constexpr size_t kMostDimensions = 8;
  constexpr size_t kMostShapes = 3;
  Strings named;
  Strings unnamed;
  std::set<std::string> seen;
  for (size_t i = 0; i < shapes.size(); ++i) {
    if (!is_open(i)) continue;
    const std::optional<Dimensions> axes = settled_axes(i);
    bool needs_shape = !axes;
    for (size_t k = 0; axes && k < axes->size(); ++k) {
      const auto& [size, name] = (*axes)[k];
      needs_shape |= !size && name.empty();
      if (size || name.empty() || !seen.insert(name).second || named.size() == kMostDimensions) continue;
      const std::string_view quote = name.find(' ') == std::string::npos ? "" : "'";
      named.push_back(fmt::format("--dim {0}{1}{0}=... (guessed {2})", quote, name, int64_t{shapes[i][k]}));
    }
    if (needs_shape && unnamed.size() < kMostShapes)
      unnamed.push_back(fmt::format("--shape {}=... (guessed {})", model_.inputs[i].name, describe(shapes[i])));
  }
  named.insert(named.end(), unnamed.begin(), unnamed.end());
  return named;
}

std::vector<Shapes> InputSizes::guesses(const std::vector<Uses>& uses) const {
  // Inputs of a higher rank go first: a vector's one axis says nothing of what its name stands for.
  Ints order = iota(std::ssize(shapes_));
  std::ranges::stable_sort(order, {},
                           [&](int64_t i) { return model_.inputs[i].shape && model_.inputs[i].shape->size() < 2; });
  std::vector<Shapes> guesses;
  for (const Defaults& defaults : kDefaults) {
    Guess guess(defaults, dimensions_, std::ranges::any_of(model_.inputs, is_sample_rate));
    Shapes shapes(shapes_.size());
    for (const int64_t i : order) shapes[i] = shapes_[i] ? *shapes_[i] : guess.shape_of(model_.inputs[i], uses[i]);
    if (std::ranges::find(guesses, shapes) == guesses.end()) guesses.push_back(shapes);
  }
  return guesses;
}

}  // namespace ortx::cli
