// Views, constants, and the operators that move elements.
#include "tests/support/check.h"

namespace ortx::test {
namespace {

using enum DType;

Tensor ints(const Ints& values) { return Tensor::ints(values); }
Tensor counted(const Shape& shape) { return Tensor::of(f32, shape, iota(element_count(shape))); }

TEST_CASE("views that change the shape") {
  const Tensor x = counted({2, 1, 3});
  check_cases("Reshape", {{"0 copies and -1 infers", 0, {}, {x, ints({0, -1})}, {counted({2, 3})}},
                          {"an attribute in version 1", 1, {{"shape", Ints{6}}}, {x}, {counted({6})}},
                          {"0 as a size", 0, {{"allowzero", 1}}, {counted({3, 0}), ints({0, 5})}, {counted({0, 5})}},
                          {"-1 beside an empty batch", 0, {}, {counted({0, 2, 3}), ints({0, -1})}, {counted({0, 6})}},
                          {"strides that cannot merge", 0, {}, {random(f32, {2, 3, 4, 5}), ints({6, 20})}},
                          {.name = "wrong count", .inputs = {x, ints({4, -1})}, .error = "element counts differ"},
                          {.name = "two unknowns", .inputs = {x, ints({-1, -1})}, .error = "only one size"}});
  check_cases("Flatten", {{"after the last axis", 0, {{"axis", 3}}, {x}, {counted({6, 1})}},
                          {"rank 0", 0, {{"axis", 0}}, {counted({})}, {counted({1, 1})}}});
  check_cases("Squeeze", {{"every axis of size 1", 0, {}, {x}, {counted({2, 3})}},
                          {"an attribute", 11, {{"axes", Ints{-2}}}, {x}, {counted({2, 3})}},
                          {.name = "a longer axis", .inputs = {x, ints({0})}, .error = "not 1"}});
  check_cases("Unsqueeze", {{"unsorted axes", 0, {}, {x, ints({-1, 0})}, {counted({1, 2, 1, 3, 1})}},
                            {.name = "twice", .inputs = {x, ints({0, 0})}, .error = "twice"}});
  check_op("Identity", {"a tensor", 0, {}, {x}, {x}});
}

TEST_CASE("views that pick elements") {
  const Tensor x = counted({2, 3});
  check_cases("Transpose",
              {{"reversed by default", 0, {}, {x}, {floats({3, 2}, {0, 3, 1, 4, 2, 5})}},
               {"packed", 0, {}, {random(i4, {3, 5}, -8, 7)}},
               {.name = "too few axes", .attributes = {{"perm", Ints{0}}}, .inputs = {x}, .error = "rank 2"}});
  check_cases("Expand", {{"both ways", 0, {}, {counted({2, 1}), ints({1, 1, 2})}, {floats({1, 2, 2}, {0, 0, 1, 1})}},
                         {.name = "negative", .inputs = {counted({1}), ints({-1})}, .error = "negative"}});
  check_cases("Slice",
              {{"backwards to the start",
                0,
                {},
                {x, ints({INT64_MAX}), ints({INT64_MIN}), ints({-1}), ints({-2})},
                {floats({2, 2}, {2, 0, 5, 3})}},
               {"the most negative step",
                0,
                {},
                {x, ints({1}), ints({-9}), {}, ints({INT64_MIN})},
                {floats({1, 3}, {3, 4, 5})}},
               {"beyond the end", 0, {}, {x, ints({5}), ints({9})}, {counted({0, 3})}},
               {"attributes", 1, {{"starts", Ints{1, -2}}, {"ends", Ints{2, 9}}}, {x}, {floats({1, 2}, {4, 5})}},
               {.name = "step 0", .inputs = {x, ints({0}), ints({1}), {}, ints({0})}, .error = "is 0"}});
  check_cases("Split",
              {{"a smaller last part",
                18,
                {{"axis", 1}, {"num_outputs", 2}},
                {x},
                {floats({2, 2}, {0, 1, 3, 4}), floats({2, 1}, {2, 5})}},
               {"an empty part", 13, {}, {x, ints({0, 2})}, {counted({0, 3}), x}},
               {.name = "uneven before 18",
                .opset = 13,
                .attributes = {{"axis", 1}},
                .inputs = {x},
                .output_count = 2,
                .error = "equal parts"},
               {.name = "wrong sum", .inputs = {x, ints({3, -1})}, .output_count = 2, .error = "add up to 2"}});
  check_cases("Tile",
              {{"each axis", 0, {}, {counted({1, 2}), ints({2, 2})}, {floats({2, 4}, {0, 1, 0, 1, 0, 1, 0, 1})}},
               {"no times", 0, {}, {x, ints({0, 1})}, {counted({0, 3})}},
               {"one axis in version 1",
                1,
                {},
                {counted({1, 2}), floats({}, {2}), floats({}, {0})},
                {floats({2, 2}, {0, 1, 0, 1})}}});
}

TEST_CASE("shapes and constants") {
  const Tensor x = counted({2, 3, 4});
  check_cases("Shape", {{"clamped", 0, {{"start", -2}, {"end", 9}}, {x}, {ints({3, 4})}},
                        {"crossed", 0, {{"start", 2}, {"end", 1}}, {x}, {ints({})}}});
  check_op("Size", {"all axes", 0, {}, {x}, {int64s({}, {24})}});
  check_cases("Constant", {{"a list", 0, {{"value_floats", Doubles{0, 1}}}, {}, {counted({2})}},
                           {.name = "no value", .error = "found 0"}});
  check_cases(
      "ConstantOfShape",
      {{"rank 0", 0, {}, {ints({})}, {counted({})}},
       {"too large to fold", 0, {{"value", full(i32, {1}, 7)}}, {ints({300, 300})}, {full(i32, {300, 300}, 7)}}});
  check_op(
      "EyeLike",
      {"below the diagonal", 0, {{"k", -1}, {"dtype", 7}}, {counted({3, 2})}, {int64s({3, 2}, {0, 0, 1, 0, 0, 1})}});
  const auto scalars = [](DType type, const Doubles& v) {
    return Tensors{full(type, {}, v[0]), full(type, {}, v[1]), full(type, {}, v[2])};
  };
  check_cases("Range", {{"downwards", 0, {}, scalars(i32, {10, 4, -2}), {tensor(i32, {3}, {10, 8, 6})}},
                        {"empty", 0, {}, scalars(f32, {1, 0, 1}), {counted({0})}},
                        {"all of int64",
                         0,
                         {},
                         {ints({INT64_MIN}), ints({INT64_MAX}), ints({INT64_MAX})},
                         {ints({INT64_MIN, -1, INT64_MAX - 1})}},
                        {"too large to fold", 0, {}, scalars(f32, {0.5, 30000, 0.3})},
                        {"integers too large to fold", 0, {}, scalars(i32, {5, -300000, -3})},
                        {.name = "no step", .inputs = scalars(f32, {0, 1, 0}), .error = "delta is 0"}});
}

TEST_CASE("Concat") {
  Tensors many;
  for (int64_t i = 0; i < 11; ++i) many.push_back(random(u8, {3, i}, 0, 255));
  check_cases("Concat",
              {{"inner axis",
                0,
                {{"axis", -1}},
                {counted({2, 1}), counted({2, 0}), counted({2, 2})},
                {floats({2, 3}, {0, 0, 1, 1, 2, 3})}},
               {"channels in vectors", 0, {{"axis", 1}}, {random(f16, {2, 16, 5, 8}), random(f16, {2, 8, 5, 8})}},
               {.name = "a constant that lies differently",
                .attributes = {{"axis", 1}},
                .inputs = {random(f32, {2, 3, 5}), random(f32, {2, 4, 5}), random(f32, {2, 2, 5})},
                .constant_inputs = {1}},
               {"more than one launch takes", 0, {{"axis", 1}}, many},
               {"strings", 0, {{"axis", 0}}, {strings({1}, {"a"}), strings({1}, {"b"})}, {strings({2}, {"a", "b"})}},
               {.name = "other sizes differ",
                .attributes = {{"axis", 0}},
                .inputs = {counted({1, 2}), counted({1, 3})},
                .error = "cannot join"}});
}

TEST_CASE("Pad") {
  const Tensor x = floats({3}, {1, 2, 3});
  const auto mode = [](const char* name) { return std::vector<Attribute>{{"mode", name}}; };
  check_cases(
      "Pad",
      {{"crops and fills", 0, {}, {x, ints({-1, 2}), floats({}, {9})}, {floats({4}, {2, 3, 9, 9})}},
       {"only crops", 0, {}, {x, ints({-1, -1})}, {floats({1}, {2})}},
       {"crops past the other end", 0, {}, {x, ints({-4, 3})}, {floats({2}, {0, 0})}},
       {"reflects again and again", 0, mode("reflect"), {x, ints({5, 1})}, {floats({9}, {2, 1, 2, 3, 2, 1, 2, 3, 2})}},
       {"reflects one element", 0, mode("reflect"), {x, ints({-2, 2})}, {full(f32, {3}, 3)}},
       {"wraps", 0, mode("wrap"), {x, ints({4, 1})}, {floats({8}, {3, 1, 2, 3, 1, 2, 3, 1})}},
       {"edges", 0, mode("edge"), {x, ints({2, 1})}, {floats({6}, {1, 1, 1, 2, 3, 3})}},
       {"attributes", 2, {{"pads", Ints{1, 0}}, {"value", 7.0}}, {x}, {floats({4}, {7, 1, 2, 3})}},
       {"an empty input", 0, {}, {counted({0}), ints({1, 1})}, {full(f32, {2}, 0)}},
       {"named axes of an image",
        0,
        mode("reflect"),
        {random(f16, {2, 16, 9, 7}), ints({1, 2, 3, -1}), {}, ints({-1, 2})}},
       {"an image with a value", 0, {}, {random(f16, {2, 16, 9, 7}), ints({0, 0, 1, 1, 0, 0, 1, 1}), full(f16, {}, 3)}},
       {.name = "nothing to repeat",
        .attributes = mode("edge"),
        .inputs = {counted({0}), ints({1, 0})},
        .error = "no element left"},
       {.name = "a negative size", .inputs = {x, ints({-2, -2})}, .error = "crop more"}});
  check_op("CenterCropPad",
           {"odd differences", 0, {}, {floats({1, 4}, {1, 2, 3, 4}), ints({4, 1})}, {floats({4, 1}, {0, 2, 0, 0})}});
}

TEST_CASE("SpaceToDepth and DepthToSpace") {
  const Tensor depth = counted({1, 8, 1, 1});
  const Tensor dcr = floats({1, 2, 2, 2}, {0, 2, 4, 6, 1, 3, 5, 7});
  check_cases("SpaceToDepth",
              {{"blocks outermost", 0, {{"blocksize", 2}}, {dcr}, {depth}},
               {"block 3", 0, {{"blocksize", 3}}, {random(f16, {2, 8, 6, 15})}},
               {.name = "indivisible", .attributes = {{"blocksize", 3}}, .inputs = {dcr}, .error = "multiples"}});
  check_cases("DepthToSpace",
              {{"DCR", 1, {{"blocksize", 2}}, {depth}, {dcr}},
               {"CRD", 0, {{"blocksize", 2}, {"mode", "CRD"}}, {depth}, {counted({1, 2, 2, 2})}},
               {"DCR, block 3", 0, {{"blocksize", 3}}, {random(f16, {2, 72, 5, 7})}},
               {"CRD, block 3", 0, {{"blocksize", 3}, {"mode", "CRD"}}, {random(f16, {2, 72, 5, 7})}},
               {.name = "block 0", .attributes = {{"blocksize", 0}}, .inputs = {depth}, .error = "positive"}});
}

TEST_CASE("Trilu and ReverseSequence") {
  const Tensor ones = full(f32, {2, 3}, 1);
  check_cases("Trilu",
              {{"upper", 0, {}, {ones}, {floats({2, 3}, {1, 1, 1, 0, 1, 1})}},
               {"lower, moved down", 0, {{"upper", 0}}, {ones, int64s({}, {-1})}, {floats({2, 3}, {0, 0, 0, 1, 0, 0})}},
               {"an extreme diagonal", 0, {}, {ones, int64s({}, {INT64_MIN})}, {ones}},
               {"a batch", 0, {}, {random(f32, {2, 3, 17, 9}), int64s({}, {2})}}});
  check_cases("ReverseSequence",
              {{"time first", 0, {}, {counted({3, 2}), ints({2, 3})}, {floats({3, 2}, {2, 5, 0, 3, 4, 1})}},
               {"batch first", 0, {{"batch_axis", 0}, {"time_axis", 1}}, {random(f32, {3, 5, 2, 4}), ints({0, 5, 3})}},
               {.name = "too long", .inputs = {counted({3, 2}), ints({4, 1})}, .error = "out of range"}});
}

}  // namespace
}  // namespace ortx::test
