// Fills a kernel's argument struct by field name. The struct is declared once, in a .cuh that host code includes too:
//
//   Fields<device::Tiling> tiling;
//   tiling.set(&device::Tiling::m, gemm.m);
//   gpu.run(grid, function, tiling);
//
// A field that is not set is zero.
#pragma once

#include <concepts>
#include <type_traits>

#include "cuda_ops/argument.h"
#include "cuda_ops/device/indexing.cuh"
#include "engine/support/error.h"

namespace ortx::cuda {

// What has been set, by byte position. Nothing is encoded until it becomes an Argument.
class FieldValues {
 public:
  operator Argument() const;

 protected:
  enum class Encoding : uint8_t { i32, i64, divisor };

  FieldValues(std::string type, size_t size, size_t alignment)
      : type_(std::move(type)), size_(size), alignment_(alignment) {}

  void set_integer(size_t position, Encoding encoding, int64_t value);
  void set_other(size_t position, Argument value);
  void set_nested(size_t position, const FieldValues& nested);

 private:
  struct Integer {
    size_t position;
    Encoding encoding;
    int64_t value;
  };
  struct Other {  // A pointer or a floating-point number.
    size_t position;
    Argument value;
  };

  std::string type_;
  size_t size_;
  size_t alignment_;
  std::vector<Integer> integers_;
  std::vector<Other> others_;
};

template <class Field>
concept IntegerField =
    std::is_same_v<Field, int> || std::is_same_v<Field, device::i64> || std::is_same_v<Field, device::Divisor>;

template <class Struct>
class Fields : public FieldValues {
  static_assert(std::is_trivially_copyable_v<Struct> && std::is_standard_layout_v<Struct>);

 public:
  // `type` is its name in device code, which a template must spell out.
  explicit Fields(std::string type = Struct::kDeviceName)
      : FieldValues(std::move(type), sizeof(Struct), alignof(Struct)) {}

  template <IntegerField Field>
  void set(Field Struct::* field, int64_t value) {
    set_integer(position_of(kProbe.*field), encoding_of<Field>(), value);
  }
  // One element of an array.
  template <IntegerField Field, size_t Count>
  void set(Field (Struct::*field)[Count], int64_t index, int64_t value) {
    set_integer(position_of((kProbe.*field)[checked(index, Count)]), encoding_of<Field>(), value);
  }
  template <int Rank>
  void set(device::Dims<Rank> Struct::* field, int64_t axis, int64_t value) {
    set_integer(position_of((kProbe.*field).at[checked(axis, Rank)]), Encoding::i64, value);
  }

  template <std::floating_point Field>
  void set(Field Struct::* field, double value) {
    set_other(position_of(kProbe.*field), static_cast<Field>(value));
  }

  // An omitted array gives a null pointer.
  template <class Element>
  void set(Element* Struct::* field, const Array& array) {
    set_other(position_of(kProbe.*field), array);
  }
  template <class Element, int Rank>
  void set(device::Strided<Element, Rank> Struct::* field, const Array& array) {
    using Strided = device::Strided<Element, Rank>;
    ensure(array.rank() == Rank, "an array and its field differ in rank");
    Fields<Strided> view("Strided");
    view.set(&Strided::data, array);
    for (int axis = 0; axis < Rank; ++axis) {
      view.set(&Strided::shape, axis, array.shape()[axis]);
      view.set(&Strided::strides, axis, array.layout.strides[axis]);
    }
    set(field, view);
  }

  template <class Nested>
  void set(Nested Struct::* field, const Fields<Nested>& nested) {
    set_nested(position_of(kProbe.*field), nested);
  }

 private:
  static constexpr Struct kProbe{};

  template <class Field>
  static size_t position_of(const Field& in_probe) {
    return reinterpret_cast<const std::byte*>(&in_probe) - reinterpret_cast<const std::byte*>(&kProbe);
  }
  template <class Field>
  static Encoding encoding_of() {
    if constexpr (std::is_same_v<Field, device::Divisor>) return Encoding::divisor;
    return std::is_same_v<Field, int> ? Encoding::i32 : Encoding::i64;
  }
  static int64_t checked(int64_t index, int64_t count) {
    ensure(index >= 0 && index < count, "an index lies outside its field");
    return index;
  }
};

}  // namespace ortx::cuda
