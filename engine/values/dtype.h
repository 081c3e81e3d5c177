// ONNX's element types.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>
#include <string_view>

namespace ortx {

// Numbered as TensorProto.DataType.
enum class DType : uint8_t {
  undefined,
  f32,
  u8,
  i8,
  u16,
  i16,
  i32,
  i64,
  string,
  boolean,
  f16,
  f64,
  u32,
  u64,
  c64,
  c128,
  bf16,
  f8e4m3fn,
  f8e4m3fnuz,
  f8e5m2,
  f8e5m2fnuz,
  u4,
  i4,
  f4e2m1,
  f8e8m0,
  u2,
  i2,
  f6e2m3,
  f6e3m2,
};

enum class Category : uint8_t { none, floating, signed_integer, unsigned_integer, boolean, complex, string };

struct DTypeInfo {
  DType type;
  std::string_view name;       // As NumPy spells it: float32.
  std::string_view onnx_name;  // As ONNX's schemas spell it: float.
  int bits;
  Category category;
};

const DTypeInfo& info(DType type);
std::span<const DTypeInfo> all_dtypes();  // Without `undefined`.
DType dtype_from_onnx(int64_t number);    // Throws for a number that names no type.

inline std::string_view format_as(DType type) { return info(type).name; }
inline int bits_of(DType type) { return info(type).bits; }
inline bool is_float(DType type) { return info(type).category == Category::floating; }
inline bool is_signed_integer(DType type) { return info(type).category == Category::signed_integer; }
inline bool is_unsigned_integer(DType type) { return info(type).category == Category::unsigned_integer; }
inline bool is_integer(DType type) { return is_signed_integer(type) || is_unsigned_integer(type); }
inline bool is_packed(DType type) { return bits_of(type) < 8; }
inline bool is_half(DType type) { return type == DType::f16 || type == DType::bf16; }

class DTypeSet {
 public:
  constexpr DTypeSet(std::initializer_list<DType> types = {}) {
    for (const DType type : types) mask_ |= 1U << static_cast<int>(type);
  }
  constexpr bool contains(DType type) const { return (mask_ >> static_cast<int>(type) & 1U) != 0; }
  constexpr bool empty() const { return mask_ == 0; }
  constexpr DTypeSet operator|(DTypeSet other) const { return of_mask(mask_ | other.mask_); }
  constexpr DTypeSet operator&(DTypeSet other) const { return of_mask(mask_ & other.mask_); }
  constexpr DTypeSet operator-(DTypeSet other) const { return of_mask(mask_ & ~other.mask_); }
  constexpr bool operator==(const DTypeSet&) const = default;

 private:
  static constexpr DTypeSet of_mask(uint32_t mask) {
    DTypeSet set;
    set.mask_ = mask;
    return set;
  }
  uint32_t mask_ = 0;
};

inline constexpr DTypeSet kFloatTypes{DType::f16, DType::bf16, DType::f32, DType::f64};
inline constexpr DTypeSet kIntegerTypes{DType::i8, DType::i16, DType::i32, DType::i64,
                                        DType::u8, DType::u16, DType::u32, DType::u64};
inline constexpr DTypeSet kNarrowTypes{DType::f8e4m3fn, DType::f8e4m3fnuz, DType::f8e5m2, DType::f8e5m2fnuz,
                                       DType::f8e8m0,   DType::f4e2m1,     DType::u4,     DType::i4,
                                       DType::u2,       DType::i2,         DType::f6e2m3, DType::f6e3m2};
inline constexpr DTypeSet kRealTypes = kFloatTypes | kIntegerTypes | kNarrowTypes | DTypeSet{DType::boolean};
inline constexpr DTypeSet kFixedSizeTypes = kRealTypes | DTypeSet{DType::c64, DType::c128};
inline constexpr DTypeSet kAllTypes = kFixedSizeTypes | DTypeSet{DType::string};

}  // namespace ortx
