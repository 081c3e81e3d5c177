#include "engine/values/dtype.h"

#include <array>

#include "engine/support/error.h"

namespace ortx {
namespace {

constexpr std::array<DTypeInfo, 29> kTypes{{
    {DType::undefined, "undefined", "undefined", 8, Category::none},
    {DType::f32, "float32", "float", 32, Category::floating},
    {DType::u8, "uint8", "uint8", 8, Category::unsigned_integer},
    {DType::i8, "int8", "int8", 8, Category::signed_integer},
    {DType::u16, "uint16", "uint16", 16, Category::unsigned_integer},
    {DType::i16, "int16", "int16", 16, Category::signed_integer},
    {DType::i32, "int32", "int32", 32, Category::signed_integer},
    {DType::i64, "int64", "int64", 64, Category::signed_integer},
    {DType::string, "string", "string", 8 * sizeof(std::string), Category::string},
    {DType::boolean, "bool", "bool", 8, Category::boolean},
    {DType::f16, "float16", "float16", 16, Category::floating},
    {DType::f64, "float64", "double", 64, Category::floating},
    {DType::u32, "uint32", "uint32", 32, Category::unsigned_integer},
    {DType::u64, "uint64", "uint64", 64, Category::unsigned_integer},
    {DType::c64, "complex64", "complex64", 64, Category::complex},
    {DType::c128, "complex128", "complex128", 128, Category::complex},
    {DType::bf16, "bfloat16", "bfloat16", 16, Category::floating},
    {DType::f8e4m3fn, "float8_e4m3fn", "float8e4m3fn", 8, Category::floating},
    {DType::f8e4m3fnuz, "float8_e4m3fnuz", "float8e4m3fnuz", 8, Category::floating},
    {DType::f8e5m2, "float8_e5m2", "float8e5m2", 8, Category::floating},
    {DType::f8e5m2fnuz, "float8_e5m2fnuz", "float8e5m2fnuz", 8, Category::floating},
    {DType::u4, "uint4", "uint4", 4, Category::unsigned_integer},
    {DType::i4, "int4", "int4", 4, Category::signed_integer},
    {DType::f4e2m1, "float4_e2m1fn", "float4e2m1", 4, Category::floating},
    {DType::f8e8m0, "float8_e8m0fnu", "float8e8m0", 8, Category::floating},
    {DType::u2, "uint2", "uint2", 2, Category::unsigned_integer},
    {DType::i2, "int2", "int2", 2, Category::signed_integer},
    {DType::f6e2m3, "float6_e2m3fn", "float6e2m3", 6, Category::floating},
    {DType::f6e3m2, "float6_e3m2fn", "float6e3m2", 6, Category::floating},
}};

}  // namespace

const DTypeInfo& info(DType type) { return kTypes[static_cast<size_t>(type)]; }

std::span<const DTypeInfo> all_dtypes() { return std::span(kTypes).subspan(1); }

DType dtype_from_onnx(int64_t number) {
  if (number < 1 || number >= std::ssize(kTypes)) throw ModelError("{} is not an ONNX element type", number);
  return static_cast<DType>(number);
}

}  // namespace ortx
