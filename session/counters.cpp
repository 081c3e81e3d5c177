#include "session/counters.h"

#include <algorithm>
#include <limits>

#include "engine/values/small_float.h"

namespace ortx {
namespace {

using Kind = Counter::Kind;

// Positions have a row for each sequence, and any other counter one number.
int64_t row_length(const Counter& counter, const Tensor& value) {
  return counter.kind == Kind::positions && value.rank() > 0 ? std::max<int64_t>(value.shape().back(), 1) : 1;
}

// The declared sizes, and `usual` for the rest.
Shape shape_of(const Port& input, const Shape& usual) {
  Shape shape = usual;
  for (size_t axis = 0; input.shape && axis < shape.size(); ++axis)
    if (const std::optional<int64_t> size = (*input.shape)[axis].size) shape[axis] = *size;
  return shape;
}

Tensor filled(DType type, const Shape& shape, double value) {
  return Tensor::of<double>(type, shape, Doubles(element_count(shape), value));
}

}  // namespace

void Counters::advance(Values& inputs, std::optional<int64_t> held, std::optional<int64_t> capacity) {
  if (!layout_->sequence) return;
  const Tensor& tokens = inputs[*layout_->sequence].tensor();
  const int64_t length_axis = tokens.rank() - (is_integer(tokens.type()) ? 1 : 2);
  const int64_t batch = length_axis > 0 ? int64_t{tokens.shape()[0]} : 1;
  added_ = length_axis >= 0 ? int64_t{tokens.shape()[length_axis]} : 1;
  if (batch == 0) throw ModelError("input \"{}\" has no sequences", model_->inputs[*layout_->sequence].name);
  if (held) {
    length_ = *held;
    padding_.clear();
  }
  if (!padding_.empty() && std::ssize(padding_) != batch)
    throw ModelError("the state holds {} sequences, but input \"{}\" has {}", padding_.size(),
                     model_->inputs[*layout_->sequence].name, batch);
  length_ += added_;
  padding_.resize(batch);

  for (const Counter& counter : layout_->counters) {
    const Value& given = inputs[counter.input];
    if (given.is_tensor() && counter.kind == Kind::mask) take_mask(given.tensor(), capacity.has_value());
    if (given.is_tensor() && counter.kind == Kind::last_position) take_last_positions(given.tensor());
  }

  for (const Counter& counter : layout_->counters) {
    Value& input = inputs[counter.input];
    const bool is_number = counter.kind != Kind::mask && counter.kind != Kind::cache_branch;
    if (!is_number) {
      if (input.is_none()) input = make(counter, capacity);
      continue;
    }
    Tensor own = make(counter, capacity);
    Ints numbers = own.to<int64_t>();
    const int64_t width = row_length(counter, own);
    Ints& shifts = shifts_[counter.input];
    if (input.is_none()) {
      for (int64_t i = 0; i < std::ssize(numbers) && i / width < std::ssize(shifts); ++i)
        numbers[i] += shifts[i / width];
      own.assign(numbers);
      input = own;
    } else if (input.tensor().size() == own.size()) {
      shifts.clear();
      for (int64_t first = 0; first < std::ssize(numbers); first += width) {
        const int64_t last = first + (width == added_ ? last_token(first / width % batch) : width - 1);
        shifts.push_back(input.tensor().at<int64_t>(last) - numbers[last]);
      }
    }
  }
}

int64_t Counters::last_token(int64_t row) const {
  int64_t token = added_ - 1;
  while (token > 0 && std::ranges::binary_search(padding_.at(row), length_ - added_ + token)) --token;
  return token;
}

// A mask with an axis for the queries says nothing of padding that is sure.
void Counters::take_mask(const Tensor& mask, bool is_fixed) {
  if (mask.rank() != 2 || mask.shape()[0] != std::ssize(padding_)) return;
  const int64_t width = mask.shape()[1];
  if (!is_fixed) length_ = std::max(width, added_);
  Ints row(std::min(width, length_));
  for (int64_t b = 0; b < std::ssize(padding_); ++b) {
    mask.read<int64_t>(b * width, row);
    padding_[b].clear();
    for (int64_t i = 0; i < std::ssize(row); ++i)
      if (row[i] == 0) padding_[b].push_back(i);
  }
}

void Counters::take_last_positions(const Tensor& positions) {
  for (int64_t row = 0; row < batch() && positions.size() == batch(); ++row) {
    padding_[row].clear();
    for (int64_t place = length_ - 1; place > std::max<int64_t>(positions.at<int64_t>(row), 0); --place)
      padding_[row].push_back(place);
    std::ranges::reverse(padding_[row]);
  }
}

// [batch, keys] marks the tokens. With an axis for the queries it is causal too, and if it is of floats, it is added.
Tensor Counters::make_mask(const Port& input, std::optional<int64_t> capacity) const {
  const DType type = input.type.element;
  const size_t rank = input.shape ? input.shape->size() : 2;
  const auto batch = std::ssize(padding_);
  Shape shape(rank, 1);
  shape[rank - 2] = added_;
  shape[0] = batch;
  shape.back() = capacity.value_or(length_);
  shape = shape_of(input, shape);
  const int64_t keys = shape.back();
  if (keys < length_)
    throw ModelError("input \"{}\" has room for {} tokens, but there are {}", input.name, keys, length_);

  const bool is_added = rank > 2 && is_float(type);
  const double lowest = is_half(type) ? -largest_finite(type) : std::numeric_limits<float>::lowest();
  const Tensor hidden = Tensor::scalar(type, is_added ? lowest : 0);
  const Tensor seen = Tensor::scalar(type, is_added ? 0 : 1);
  Tensor mask = is_added ? filled(type, shape, lowest) : Tensor(type, shape);
  const int64_t rows = element_count(shape, 0, static_cast<int64_t>(rank) - 1);
  const int64_t queries = rank > 2 ? int64_t{shape[rank - 2]} : 1;
  for (int64_t row = 0; row < rows && length_ > 0; ++row) {
    const int64_t visible = std::max<int64_t>(length_ - (queries - 1 - row % queries), 1);
    copy_elements(seen, 0, mask, row * keys);
    for (int64_t done = 1; done < visible; done *= 2)
      copy_elements(mask, row * keys, mask, row * keys + done, std::min(done, visible - done));
    for (const int64_t place : padding_[row * batch / rows]) copy_elements(hidden, 0, mask, row * keys + place);
  }
  return mask;
}

// Padding takes no position. A vector, such as cache_position, counts the places of the cache.
Tensor Counters::make_positions(const Port& input) const {
  const size_t rank = input.shape ? input.shape->size() : 2;
  const auto batch = std::ssize(padding_);
  Shape shape(rank, 1);
  if (rank > 0) shape.back() = added_;
  if (rank > 1) shape[rank - 2] = batch;
  Tensor positions(input.type.element, shape_of(input, shape));
  const int64_t width = rank > 0 ? int64_t{positions.shape().back()} : 1;
  for (int64_t i = 0; i < positions.size(); ++i) {
    const int64_t place = length_ - added_ + i % width;
    const Ints& hidden = padding_[i / width % batch];
    const int64_t skipped = rank > 1 ? std::ranges::upper_bound(hidden, place) - hidden.begin() : 0;
    positions.set<int64_t>(i, std::max<int64_t>(place - skipped, 0));
  }
  return positions;
}

Tensor Counters::make(const Counter& counter, std::optional<int64_t> capacity) const {
  const Port& input = model_->inputs[counter.input];
  if (counter.kind == Kind::mask) return make_mask(input, capacity);
  if (counter.kind == Kind::positions) return make_positions(input);

  Shape shape(input.shape ? input.shape->size() : 1, 1);
  if (!shape.empty() && counter.kind != Kind::cache_branch) shape[0] = std::ssize(padding_);
  Tensor numbers(input.type.element, shape_of(input, shape));
  const int64_t past = length_ - added_;
  for (int64_t i = 0; i < numbers.size(); ++i)
    numbers.set<int64_t>(i, counter.kind == Kind::cache_branch    ? (past > 0 ? 1 : 0)
                            : counter.kind == Kind::past_length   ? past
                            : counter.kind == Kind::last_position ? unpadded_length(i % std::ssize(padding_)) - 1
                                                                  : length_);
  return numbers;
}

}  // namespace ortx
