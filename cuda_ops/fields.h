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

template <class Field>
concept IntegerField =
    std::is_same_v<Field, int> || std::is_same_v<Field, device::i64> || std::is_same_v<Field, device::Divisor>;

template <class Struct>
class Fields {
  static_assert(std::is_trivially_copyable_v<Struct> && std::is_standard_layout_v<Struct>);

 public:
  // `type` is its name in device code, which a template must spell out.
  explicit Fields(std::string type = Struct::kDeviceName)
      : whole_(std::move(type), &kProbe, sizeof(Struct), alignof(Struct)) {}
  operator Argument() const { return whole_; }

  template <IntegerField Field>
  void set(Field Struct::* field, Size value) {
    place(kProbe.*field, encode<Field>(value));
  }
  // One element of an array.
  template <IntegerField Field, size_t Count>
  void set(Field (Struct::*field)[Count], int64_t index, Size value) {
    place((kProbe.*field)[checked(index, Count)], encode<Field>(value));
  }
  template <int Rank>
  void set(device::Dims<Rank> Struct::* field, int64_t axis, Size value) {
    place((kProbe.*field).at[checked(axis, Rank)], value);
  }

  template <std::floating_point Field>
  void set(Field Struct::* field, double value) {
    place(kProbe.*field, static_cast<Field>(value));
  }

  // An omitted array gives a null pointer.
  template <class Element>
  void set(Element* Struct::* field, const Array& array) {
    place(kProbe.*field, array);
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
    place(kProbe.*field, nested);
  }

 private:
  static constexpr Struct kProbe{};

  template <class Field>
  void place(const Field& in_probe, const Argument& value) {
    whole_.place(value, reinterpret_cast<const std::byte*>(&in_probe) - reinterpret_cast<const std::byte*>(&kProbe));
  }
  template <class Field>
  static Argument encode(Size value) {
    if constexpr (std::is_same_v<Field, device::Divisor>) return divisor(value);
    return std::is_same_v<Field, int> ? int32(value) : value;
  }
  static int64_t checked(int64_t index, int64_t count) {
    ensure(index >= 0 && index < count, "an index lies outside its field");
    return index;
  }

  Argument whole_;
};

}  // namespace ortx::cuda
