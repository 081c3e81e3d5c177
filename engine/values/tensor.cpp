#include "engine/values/tensor.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <cstring>

#include "engine/support/error.h"
#include "engine/support/limits.h"
#include "engine/support/parallel.h"

namespace ortx {
namespace {

std::shared_ptr<std::byte> allocate_zeros(const Tensor& tensor) {
  check_allocation(tensor.byte_size(), [&] { return fmt::format("a {} tensor", describe(tensor)); });
  if (tensor.type() == DType::string) {
    const auto strings = std::make_shared<std::vector<std::string>>(tensor.size());
    return {strings, reinterpret_cast<std::byte*>(strings->data())};
  }
  // calloc hands out untouched zero pages, so a large tensor costs nothing until it is written.
  void* memory = std::calloc(std::max<int64_t>(tensor.byte_size(), 1), 1);
  if (!memory) throw MachineError("out of host memory for a {} tensor", describe(tensor));
  return {static_cast<std::byte*>(memory), std::free};
}

template <size_t Bytes>
void copy_run(const std::byte* from, int64_t from_step, std::byte* to, int64_t to_step, int64_t count) {
  constexpr auto kBytes = static_cast<int64_t>(Bytes);
  for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * to_step * kBytes, from + i * from_step * kBytes, Bytes);
}

void copy_run(const Tensor& from, int64_t first, int64_t step, Tensor& to, int64_t to_first, int64_t to_step,
              int64_t count) {
  if (step == 1 && to_step == 1) return copy_elements(from, first, to, to_first, count);
  const int bytes = bits_of(from.type()) / 8;
  const std::byte* source = from.bytes() + first * bytes;
  std::byte* target = to.bytes() + to_first * bytes;
  switch (bytes) {
    case 1: return copy_run<1>(source, step, target, to_step, count);
    case 2: return copy_run<2>(source, step, target, to_step, count);
    case 4: return copy_run<4>(source, step, target, to_step, count);
    case 8: return copy_run<8>(source, step, target, to_step, count);
    default:
      for (int64_t i = 0; i < count; ++i) copy_elements(from, first + i * step, to, to_first + i * to_step);
  }
}

constexpr int64_t kLargeTranspose = 1 << 18;

// A weight's transpose, in pieces that stay in the cache, on all cores.
void transpose_in_tiles(const Tensor& from, const Layout& source, Tensor& to, const Layout& target) {
  constexpr int64_t kTileRows = 128;
  constexpr int64_t kTileColumns = 64;
  const int64_t columns = source.shape[1];
  const int64_t stride = source.strides[1];
  const int64_t from_first = source.offset;
  const int64_t to_first = target.offset;
  parallel_for(source.shape[0], kTileRows, [&](int64_t begin, int64_t end) {
    for (int64_t column = 0; column < columns; column += kTileColumns)
      for (int64_t row = begin; row < end; ++row)
        copy_run(from, from_first + row + column * stride, stride, to, to_first + row * columns + column, 1,
                 std::min(kTileColumns, columns - column));
  });
}

}  // namespace

Tensor::Tensor(DType type, Shape shape) : Tensor(type, std::move(shape), nullptr) { data_ = allocate_zeros(*this); }

Tensor::Tensor(DType type, Shape shape, std::shared_ptr<std::byte> data, Place place)
    : type_(type), place_(place), shape_(std::move(shape)), data_(std::move(data)) {
  for (Size& size : shape_)
    if (size.is_traced())
      size = place_ == Place::nowhere && !data_ ? size.resolved() : Size(static_cast<int64_t>(size));
  size_ = element_count(shape_);
}

Tensor Tensor::traced(DType type, const Shape& shape, const Shape& elements) {
  if (!elements.is_fixed()) {
    const auto owner = std::make_shared<Shape>(elements.resolved());
    Tensor tensor(type, shape, {owner, reinterpret_cast<std::byte*>(owner->data())}, Place::nowhere);
    tensor.require_size(elements.size());
    return tensor;
  }
  if (!is_float(type)) return of<int64_t>(type, shape, elements);
  std::vector<double> reals;
  for (const int64_t bits : elements) reals.push_back(std::bit_cast<double>(bits));
  return of(type, shape, reals);
}

Shape Tensor::sizes() const {
  if (is_traced()) {
    const auto* first = reinterpret_cast<const Size*>(bytes());
    return {first, first + static_cast<int64_t>(size_)};
  }
  if (!is_float(type_)) return to<int64_t>();
  Shape bits;
  for (const double real : to<double>()) bits.emplace_back(std::bit_cast<int64_t>(real));
  return bits;
}

Tensor Tensor::pinned() const { return is_traced() ? traced(type_, shape_, Ints(sizes())) : *this; }

int64_t Tensor::byte_size() const {
  const int bits = bits_of(type_);
  return bits < 8 ? ceil_div(checked_multiply(size_, bits), 8) : checked_multiply(size_, bits / 8);
}

std::span<std::string> Tensor::strings() const {
  ensure(type_ == DType::string && on_host(), "not a tensor of strings");
  return {reinterpret_cast<std::string*>(bytes()), static_cast<size_t>(size_)};
}

Tensor Tensor::reshaped(Shape shape) const {
  require_size(element_count(shape));
  return {type_, std::move(shape), data_, place_};
}

Tensor Tensor::row(int64_t index) const {
  ensure(rank() > 0 && index >= 0 && index < shape_[0], "no such row");
  const int64_t first_bit = size_ / shape_[0] * index * bits_of(type_);
  ensure(first_bit % 8 == 0, "a packed row starts inside a byte");
  return {type_, Shape(shape_.begin() + 1, shape_.end()), {data_, bytes() + first_bit / 8}, place_};
}

void Tensor::require_one_element() const {
  if (size_ != 1) throw ModelError("expected a single value, but found {}", describe(*this));
}

void Tensor::require_size(Size size) const { ensure(size == size_, "the element count does not match the shape"); }

std::string describe(const Tensor& tensor) { return fmt::format("{}{}", tensor.type(), describe(tensor.shape())); }

void copy_elements(const Tensor& from, int64_t from_index, Tensor& to, int64_t to_index, int64_t count) {
  if (count == 0) return;
  if (from.is_traced()) return copy_elements(from.pinned(), from_index, to, to_index, count);
  ensure(from.on_host() && to.on_host() && from.type() == to.type(), "a copy needs host tensors of one type");
  ensure(from_index >= 0 && to_index >= 0 && from_index + count <= from.size() && to_index + count <= to.size(),
         "a copy leaves its tensor");
  const int bits = bits_of(from.type());
  if (from.type() == DType::string) {
    std::copy_n(&from.strings()[from_index], count, &to.strings()[to_index]);
  } else if (bits >= 8) {
    std::memcpy(to.bytes() + to_index * (bits / 8), from.bytes() + from_index * (bits / 8), count * (bits / 8));
  } else {
    for (int64_t i = 0; i < count; ++i) to.set(to_index + i, from.at<double>(from_index + i));
  }
}

void copy_strided(const Tensor& from, const Layout& from_layout, Tensor& to, const Layout& to_layout) {
  ensure(from_layout.shape == to_layout.shape && from.type() == to.type(), "a copy needs one shape and one type");
  if (from_layout.size() == 0) return;
  std::array layouts{from_layout, to_layout};
  merge_axes(layouts);
  const auto& [source, target] = layouts;
  if (source.rank() == 0) return copy_elements(from, source.offset, to, target.offset);
  const int64_t run = source.shape.back();
  if (source.rank() == 2 && source.strides[0] == 1 && target.is_dense() && source.size() > kLargeTranspose &&
      !is_packed(from.type()))
    return transpose_in_tiles(from, source, to, target);
  for (int64_t first = 0, size = source.size(); first < size; first += run)
    copy_run(from, source.offset_of(first), source.strides.back(), to, target.offset_of(first), target.strides.back(),
             run);
}

Tensor gather_strided(const Tensor& from, const Layout& layout) {
  if (from.is_traced()) {
    const Shape elements = from.sizes();
    Shape picked;
    for (int64_t i = 0, size = layout.size(); i < size; ++i) picked.push_back(elements[layout.offset_of(i)]);
    return Tensor::traced(from.type(), layout.shape, picked);
  }
  if (layout.is_dense() && layout.size() == from.size()) return from.reshaped(layout.shape);
  Tensor result(from.type(), layout.shape);
  copy_strided(from, layout, result, Layout::dense(layout.shape));
  return result;
}

bool identical(const Tensor& a, const Tensor& b) {
  ensure(!a.is_traced() && !b.is_traced(), "traced tensors have no bits to compare");
  if (a.type() != b.type() || a.shape() != b.shape()) return false;
  if (a.size() == 0 || a.bytes() == b.bytes()) return true;
  if (a.type() == DType::string) return std::ranges::equal(a.strings(), b.strings());
  if (is_packed(a.type())) return a.to<double>() == b.to<double>();  // The last byte's spare bits may hold anything.
  return std::memcmp(a.bytes(), b.bytes(), a.byte_size()) == 0;
}

}  // namespace ortx
