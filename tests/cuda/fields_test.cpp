#include "cuda_ops/fields.h"

#include <doctest/doctest.h>

#include <cstring>

namespace ortx::test {
namespace {

struct Inner {
  static constexpr const char* kDeviceName = "Inner";
  int count;
  float* data;
};

struct Outer {
  static constexpr const char* kDeviceName = "Outer";
  int unset;
  device::i64 wide;
  device::Divisor divisors[2];
  float scale;
  device::Strided<float, 2> view;
  Inner inner;
};

TEST_CASE("fields land where the compiler puts them, in whatever order they are set") {
  const cuda::Array array{7, DType::f32, Layout::dense({3, 5}).sliced(0, 1, 2)};
  cuda::Fields<Inner> inner;
  inner.set(&Inner::data, array);
  inner.set(&Inner::count, -4);
  cuda::Fields<Outer> fields;
  fields.set(&Outer::view, array);
  fields.set(&Outer::inner, inner);
  fields.set(&Outer::scale, 0.5);
  fields.set(&Outer::divisors, 1, 12);
  fields.set(&Outer::wide, int64_t{1} << 40);

  const cuda::Argument argument(fields);
  CHECK(argument.type == "Outer");
  CHECK(argument.alignment == alignof(Outer));
  REQUIRE(argument.bytes.size() == sizeof(Outer));
  Outer outer{};
  std::memcpy(&outer, argument.bytes.data(), sizeof outer);
  CHECK(outer.unset == 0);
  CHECK(outer.wide == int64_t{1} << 40);
  CHECK(outer.divisors[1].value == 12);
  CHECK(outer.divisors[1].shift == 4);
  CHECK(outer.scale == 0.5F);
  CHECK(outer.view.shape[0] == 2);
  CHECK(outer.view.strides[0] == 5);
  CHECK(outer.inner.count == -4);

  REQUIRE(argument.pointers.size() == 2);
  CHECK(argument.pointers[0].position == offsetof(Outer, view));
  CHECK(argument.pointers[1].position == offsetof(Outer, inner) + offsetof(Inner, data));
  CHECK(argument.pointers[1].buffer == 7);
  CHECK(argument.pointers[1].byte_offset == 20);
}

}  // namespace
}  // namespace ortx::test
