// A kernel's arguments. Each knows its type in device code, so the compiler checks every call.
#pragma once

#include <string>
#include <vector>

#include "cuda_ops/array.h"

namespace ortx::cuda {

// A descriptor for TMA, the Tensor Memory Accelerator of sm_90, encoded once its array has an address.
struct TensorMap {
  Array array;      // Its last axis has stride 1; the others have strides in multiples of 16 bytes.
  Ints box;         // One size for each axis; for a convolution, {pixels, channels}.
  int swizzle = 0;  // In bytes: 0, 32, 64 or 128.
  bool rounds_to_tf32 = false;
  // For a convolution, one entry for each spatial axis: where its windows may start, and how far apart they are.
  Shape lower_corner;
  Shape upper_corner;
  Ints window_strides;
};

struct Argument {
  struct Pointer {
    size_t position;  // In `bytes`.
    BufferId buffer;
    Size byte_offset;
    Size bytes;  // How much of the buffer it stands for, in profiles.
  };
  // A field that is filled in anew for each shape.
  struct SizeField {
    enum class Encoding : uint8_t { i32, i64, divisor };
    size_t position;
    Encoding encoding;
    Size value;
  };

  std::string type;
  size_t alignment = 8;
  std::vector<std::byte> bytes;
  std::vector<Pointer> pointers;
  std::vector<SizeField> sizes;
  std::optional<TensorMap> tensor_map;

  Argument() = default;
  Argument(const Array& array);  // T* to its first element; None* if it is omitted.
  Argument(const TensorMap& map);
  Argument(bool value) : Argument("bool", &value, sizeof value, 1) {}
  Argument(int value) : Argument("int", &value, sizeof value, 4) {}
  Argument(int64_t value) : Argument("i64", &value, sizeof value, 8) {}
  Argument(Size value) : Argument(value, SizeField::Encoding::i64) {}
  Argument(Size value, SizeField::Encoding encoding);
  Argument(uint64_t value) : Argument("u64", &value, sizeof value, 8) {}
  Argument(float value) : Argument("float", &value, sizeof value, 4) {}
  Argument(double value) : Argument("double", &value, sizeof value, 8) {}
  // A plain struct from a .cuh that host code includes too. It has no padding, and names itself in kDeviceName.
  template <class T>
    requires requires { T::kDeviceName; }
  Argument(const T& value) : Argument(T::kDeviceName, &value, sizeof value, alignof(T)) {}
  Argument(std::string type, const void* data, size_t size, size_t alignment);

  // Makes this a struct: appends a member where the device compiler puts it, and returns its position.
  size_t append(const Argument& member);
  void place(const Argument& member, size_t position);  // Over bytes that are there already.
};

// A struct of device code, from its members in order.
Argument struct_of(std::string type, const std::vector<Argument>& members);

Argument none();                       // None, for an argument that may be left out.
Argument dims(const Shape& values);    // Dims<N>
Argument strided(const Array& array);  // Strided<T, Rank>; T is None if it is omitted.
Argument int32(Size value);            // int. The caller has checked that it fits.
Argument divisor(Size value);          // Divisor: quick division of 31-bit numbers.

void write_size(Argument::SizeField::Encoding encoding, int64_t value, std::byte* field);

}  // namespace ortx::cuda
