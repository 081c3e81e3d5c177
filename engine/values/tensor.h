#pragma once

#include <concepts>
#include <cstddef>
#include <memory>

#include "engine/values/dtype.h"
#include "engine/values/layout.h"

namespace ortx {

// The three forms in which the reference computes.
template <class T>
concept Wide = std::same_as<T, double> || std::same_as<T, int64_t> || std::same_as<T, uint64_t>;

enum class Place : uint8_t { nowhere, host, device };

// Row-major elements of one type, packed if narrower than a byte. Copies share the elements, and only the code that
// made a tensor writes to it. A placeholder has a type and a shape but no elements, and only its shape may be traced.
// A traced tensor, such as the result of Shape, is a placeholder whose few elements are sizes. Reading them pins them.
class Tensor {
 public:
  Tensor() = default;
  Tensor(DType type, Shape shape);  // Zeros, on the host.
  // Borrows memory, which `data` keeps alive. Host memory may have any alignment.
  Tensor(DType type, Shape shape, std::shared_ptr<std::byte> data, Place place = Place::host);

  static Tensor placeholder(DType type, Shape shape) { return {type, std::move(shape), nullptr, Place::nowhere}; }
  // Floats are given as the bits of a double. If all the elements are fixed, the result is an ordinary host tensor.
  static Tensor traced(DType type, const Shape& shape, const Shape& elements);
  static Tensor scalar(DType type, double value) { return of<double>(type, {}, {value}); }
  static Tensor ints(const Shape& values) { return traced(DType::i64, {std::ssize(values)}, values); }
  template <Wide T>
  static Tensor of(DType type, Shape shape, const std::vector<T>& values) {
    Tensor tensor(type, std::move(shape));
    tensor.assign(values);
    return tensor;
  }

  DType type() const { return type_; }
  const Shape& shape() const { return shape_; }
  int64_t rank() const { return rank_of(shape_); }
  Size size() const { return size_; }
  int64_t byte_size() const;
  Place place() const { return place_; }
  bool on_host() const { return place_ == Place::host; }
  bool is_traced() const { return place_ == Place::nowhere && data_ != nullptr; }
  bool has_values() const { return on_host() || is_traced(); }
  Shape sizes() const;    // The elements of a traced or a host tensor, in the form that `traced` takes.
  Tensor pinned() const;  // A traced tensor as a host tensor, and any other as it is.
  std::byte* bytes() const { return data_.get(); }
  const std::shared_ptr<std::byte>& storage() const { return data_; }
  std::span<std::string> strings() const;

  // Widens elements from `first` on. Floats become integers by truncation; what does not fit saturates, and NaN is 0.
  template <Wide T>
  void read(int64_t first, std::span<T> values) const;
  // Rounds floats to the tensor's type, and wraps integers around. Threads may write packed types only in whole bytes.
  template <Wide T>
  void write(int64_t first, std::span<const T> values);

  template <Wide T>
  std::vector<T> to() const {
    std::vector<T> values(size_);
    read<T>(0, values);
    return values;
  }
  template <Wide T>
  T at(int64_t index) const {
    T value;
    read<T>(index, {&value, 1});
    return value;
  }
  template <Wide T>
  T item() const {
    require_one_element();
    return at<T>(0);
  }
  template <Wide T>
  void assign(const std::vector<T>& values) {
    require_size(std::ssize(values));
    write<T>(0, values);
  }
  template <Wide T>
  void set(int64_t index, T value) {
    write<T>(index, {&value, 1});
  }

  // These share the elements, wherever they are. A packed tensor's row must start on a byte.
  Tensor reshaped(Shape shape) const;
  Tensor row(int64_t index) const;

 private:
  void require_one_element() const;
  void require_size(Size size) const;

  DType type_ = DType::undefined;
  Place place_ = Place::nowhere;
  Shape shape_;
  Size size_ = 1;
  std::shared_ptr<std::byte> data_;  // In a traced tensor, these are Sizes.
};

using Tensors = std::vector<Tensor>;

std::string describe(const Tensor& tensor);  // float32[1,3]

// These move host elements of any type, strings and packed types included.
void copy_elements(const Tensor& from, int64_t from_index, Tensor& to, int64_t to_index, int64_t count = 1);
void copy_strided(const Tensor& from, const Layout& from_layout, Tensor& to, const Layout& to_layout);
Tensor gather_strided(const Tensor& from, const Layout& layout);

// Whether two host tensors have the same type, shape and bits.
bool identical(const Tensor& a, const Tensor& b);

}  // namespace ortx
