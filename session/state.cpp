#include "session/state.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "engine/plan/compiled_model.h"

namespace ortx {
namespace {

constexpr int64_t kUsualCapacity = 256;

int64_t length_of(const Carry& carry, const Value& cache) {
  const Shape& shape = cache.tensor().shape();
  if (*carry.length_axis >= shape.size()) throw ModelError("a KV cache cannot be {}", describe(cache.tensor()));
  return shape[*carry.length_axis];
}

// Elements [first, first + count) of a tensor in either place.
Tensor span_of(const Tensor& tensor, int64_t first, int64_t count) {
  const std::shared_ptr<std::byte> data(tensor.storage(), tensor.bytes() + first * (bits_of(tensor.type()) / 8));
  return {tensor.type(), {count}, data, tensor.place()};
}

bool overlap(const Value& a, const Value& b) {
  if (!a.is_tensor() || !b.is_tensor() || a.tensor().place() != b.tensor().place()) return false;
  const Tensor& x = a.tensor();
  const Tensor& y = b.tensor();
  return x.bytes() < y.bytes() + y.byte_size() && y.bytes() < x.bytes() + x.byte_size();
}

}  // namespace

State::State(Session& session, Model model, StateLayout layout, int64_t capacity)
    : session_(session),
      model_(std::move(model)),
      layout_(std::move(layout)),
      least_capacity_(capacity > 0 ? capacity : kUsualCapacity),
      execution_(session.compiled() ? session.borrow() : nullptr),
      counters_(model_, layout_),
      held_(layout_.carries.size()),
      spares_(held_.size()) {}

Values State::step(Values inputs, const ProvideOutput& provide) {
  Counters counters = counters_;
  Helds held = held_;
  const Values given = inputs;
  const Values bound = prepare(inputs, counters, held);

  const auto offer = [&](size_t output, const Tensor& like) {
    const Carry* carry = layout_.carry_from(output);
    if (!carry) return provide ? provide(output, like) : Tensor{};
    // The program takes this only if it can update it in place.
    const Held& old = held[carry - layout_.carries.data()];
    return old.is_ours && old.value.is_tensor() && old.value.tensor().shape() == like.shape() ? old.value.tensor()
                                                                                              : Tensor{};
  };
  Values results = execution_ ? execution_->enqueue(bound, offer) : session_.run(bound);

  keep(given, results, held);
  held_ = std::move(held);
  counters_ = std::move(counters);
  latest_inputs_ = std::move(inputs);
  return results;
}

std::vector<LaunchInfo> State::profile(Values inputs) {
  Counters counters = counters_;
  Helds held = held_;
  return execution_ ? execution_->profile(prepare(inputs, counters, held)) : std::vector<LaunchInfo>{};
}

// Leaves in `inputs` what latest_inputs() gives, and returns what is to be run.
Values State::prepare(Values& inputs, Counters& counters, Helds& held) {
  if (inputs.size() != model_.inputs.size())
    throw ModelError("the model has {} inputs, but was given {}", model_.inputs.size(), inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i)
    if (inputs[i].is_none() && !model_.inputs[i].type.optional && !layout_.carry_into(i) && !layout_.counter_at(i))
      throw ModelError("input \"{}\" was not given", model_.inputs[i].name);

  std::optional<int64_t> given_length;
  std::optional<int64_t> fixed_capacity;
  for (size_t k = 0; k < held.size(); ++k) {
    const Carry& carry = layout_.carries[k];
    const bool grows = carry.kind == Carry::Kind::growing || carry.kind == Carry::Kind::roomy;
    if (const Value& given = inputs[carry.input]; !given.is_none()) {
      held[k] = {given};
      // An encoder's cache is as long as what it encoded.
      if (grows && model_.inputs[carry.input].name.find("encoder") == std::string::npos && !given_length)
        given_length = length_of(carry, given);
    } else if (held[k].value.is_none()) {
      held[k] = {first_value(carry, inputs)};
    }
    if (carry.kind == Carry::Kind::fixed) fixed_capacity = length_of(carry, held[k].value);
  }
  for (size_t k = 0; k < held.size(); ++k) inputs[layout_.carries[k].input] = held[k].value;

  for (const Counter& counter : layout_.counters)
    if (Value& input = inputs[counter.input]; input.is_tensor() && !input.tensor().on_host())
      input = execution_->download({input}).front();
  counters.advance(inputs, given_length, fixed_capacity);
  make_room(held, counters.length());

  Values bound = inputs;
  for (size_t k = 0; k < held.size(); ++k) {
    bound[layout_.carries[k].input] = held[k].value;
    inputs[layout_.carries[k].input] = {};
  }
  // So that every step of one token has the same shapes, and one CUDA graph serves them all.
  if (const auto roomy = std::ranges::find_if(layout_.carries, [&](const Carry& carry) { return is_roomy(carry); });
      roomy != layout_.carries.end() && layout_.paddable && counters.added() == 1 && counters.length() > 1)
    bound[*layout_.paddable] = padded(bound[*layout_.paddable].tensor(), length_of(*roomy, bound[roomy->input]));
  return bound;
}

Value State::first_value(const Carry& carry, const Values& inputs) const {
  const Port& port = model_.inputs[carry.input];
  if (port.type.optional) return {};
  if (port.type.sequence) return Value::sequence_of({});
  const auto unknown = [&](std::string_view what) {
    return ModelError("input \"{}\" needs a first value, since the model does not tell {}", port.name, what);
  };
  if (!port.shape) throw unknown("its shape");

  // An axis is as long as its namesake in another input. The first one that has none is the batch.
  std::map<std::string, int64_t> named;
  std::optional<int64_t> batch;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const auto& axes = model_.inputs[i].shape;
    if (!inputs[i].is_tensor() || layout_.carry_into(i)) continue;
    const Shape& sizes = inputs[i].tensor().shape();
    if (sizes.size() > 1 && (!batch || i == layout_.sequence)) batch = sizes[0];
    for (size_t axis = 0; axes && axes->size() == sizes.size() && axis < sizes.size(); ++axis)
      if (!(*axes)[axis].name.empty()) named.emplace((*axes)[axis].name, sizes[axis]);
  }

  Shape shape;
  bool has_batch = false;
  for (const auto& [size, name] : *port.shape) {
    if (size)
      shape.push_back(*size);
    else if (shape.size() == carry.length_axis)
      shape.push_back(carry.kind == Carry::Kind::fixed ? least_capacity_ : 0);
    else if (carry.head_size && shape.size() + 1 == port.shape->size())
      shape.push_back(*carry.head_size);
    else if (named.contains(name) || !has_batch)
      shape.push_back(named.contains(name) ? named[name] : batch.value_or(1));
    else
      throw unknown(fmt::format("the size of its axis {}", shape.size()));
    has_batch |= !size && shape.size() - 1 != carry.length_axis;
  }
  return Tensor(port.type.element, shape);
}

// Moves each cache that is too short, or is not ours, into a buffer of our own. What lies past its length is not read.
void State::make_room(Helds& held, int64_t length) {
  std::unique_ptr<Stream> allocator;  // Its pool lives on in what it gave, and keeps no idle memory after that.
  for (size_t k = 0; k < held.size(); ++k) {
    const Carry& carry = layout_.carries[k];
    if (!is_roomy(carry)) continue;
    const int64_t old_capacity = length_of(carry, held[k].value);
    if (held[k].is_ours && old_capacity >= length) continue;

    const int64_t doubled = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(length)));
    Tensor cache = std::exchange(spares_[k], {});
    const int64_t spare_capacity = cache.place() == Place::device ? length_of(carry, cache) : 0;
    const int64_t capacity =
        std::max({length <= least_capacity_ ? least_capacity_ : doubled, old_capacity, spare_capacity});
    const Tensor old = held[k].value.tensor();
    if (old.type() != model_.inputs[carry.input].type.element)
      throw ModelError("input \"{}\" must be {}, but is {}", model_.inputs[carry.input].name,
                       model_.inputs[carry.input].type, old.type());
    Shape shape = old.shape();
    shape[*carry.length_axis] = capacity;
    if (cache.shape() != shape) {
      if (!allocator) allocator = session_.compiled()->device().open_stream();
      cache = allocator->allocate(old.type(), shape);
    }
    const Rows rows = rows_along(shape, static_cast<int64_t>(*carry.length_axis));
    const int64_t count = old_capacity * rows.inner;
    for (int64_t head = 0; head < rows.outer && count > 0; ++head) {
      Tensor to = span_of(cache, head * capacity * rows.inner, count);
      execution_->deliver(span_of(old, head * count, count), to);
    }
    if (count > 0) execution_->synchronize();  // The old buffer may be freed as soon as it is let go.
    held[k] = {cache, true};
  }
}

Value State::padded(const Tensor& total, int64_t capacity) const {
  if (layout_.counter_at(*layout_.paddable)->kind != Counter::Kind::mask)
    return Tensor::of<int64_t>(total.type(), total.shape(), Ints(total.size(), capacity));
  if (total.rank() != 2 || total.shape()[1] >= capacity) return total;
  const int64_t width = total.shape()[1];
  Tensor mask(total.type(), {total.shape()[0], capacity});
  for (int64_t row = 0; row < total.shape()[0]; ++row) copy_elements(total, row * width, mask, row * capacity, width);
  return mask;
}

void State::keep(const Values& given, const Values& results, Helds& held) {
  for (size_t k = 0; k < held.size(); ++k) {
    const Carry& carry = layout_.carries[k];
    Value result = is_stand_in(carry, results[carry.output]) ? held[k].value : results[carry.output];
    // A result may be one of the caller's inputs, whose memory is only lent, or a constant of the model.
    const bool is_lent = std::ranges::any_of(given, [&](const Value& input) { return overlap(input, result); });
    if (is_lent && execution_) {
      result = execution_->upload(execution_->download({result})).front();
    } else if (is_lent) {
      Tensor copy(result.tensor().type(), result.tensor().shape());
      copy_elements(result.tensor(), 0, copy, 0, copy.size());
      result = copy;
    }
    held[k] = {result, carry.kind != Carry::Kind::plain && !result.tensor().on_host()};
  }
}

Value State::download(size_t output, const Value& result) {
  if (!execution_) return result;
  Value value = execution_->download({result}).front();
  const Carry* carry = layout_.carry_from(output);
  if (!carry || !is_roomy(*carry)) return value;

  const Tensor& cache = value.tensor();
  Shape shape = cache.shape();
  const Rows rows = rows_along(shape, static_cast<int64_t>(*carry->length_axis));
  const int64_t length = shape[*carry->length_axis] = std::min(counters_.length(), rows.length);
  Tensor used(cache.type(), shape);
  for (int64_t head = 0; head < rows.outer; ++head) {
    // A first prompt's padding is in the cache too.
    const int64_t tokens = std::max(counters_.unpadded_length(head * shape[0] / rows.outer), counters_.added());
    copy_elements(cache, head * rows.length * rows.inner, used, head * length * rows.inner,
                  std::min(tokens, length) * rows.inner);
  }
  return used;
}

void State::synchronize() {
  if (execution_) execution_->synchronize();
}

void State::reset() {
  counters_ = Counters(model_, layout_);
  latest_inputs_.clear();
  for (size_t k = 0; k < held_.size(); ++k)
    if (const Held old = std::exchange(held_[k], {}); old.is_ours && is_roomy(layout_.carries[k]))
      spares_[k] = old.value.tensor();
}

int64_t State::capacity() const {
  for (size_t k = 0; k < held_.size(); ++k)
    if (const Carry& carry = layout_.carries[k];
        held_[k].value.is_tensor() && (is_roomy(carry) || carry.kind == Carry::Kind::fixed))
      return length_of(carry, held_[k].value);
  return 0;
}

}  // namespace ortx
