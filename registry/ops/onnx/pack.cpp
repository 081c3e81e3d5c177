#include "registry/ops/onnx/pack.h"

#include <bit>

#include "registry/ops/helpers/operands.h"

namespace ortx {

CodePacking CodePacking::bind(Attributes& attributes) {
  const auto bits = attributes.find<int64_t>("bits");
  const auto radix = attributes.find<int64_t>("radix");
  const auto group_size = attributes.find<int64_t>("group_size");
  CodePacking packing{.axis = attributes.get<int64_t>("axis", -1)};
  if (bits && !radix && !group_size) {
    if (*bits < 1 || *bits > 8) throw ModelError("bits is {}, but must be from 1 to 8", *bits);
    packing.radix = int64_t{1} << *bits;
  } else if (!bits && radix && group_size) {
    if (*radix < 2 || *radix > 256) throw ModelError("radix is {}, but must be from 2 to 256", *radix);
    packing.radix = *radix;
    packing.group_size = require_at_least(1, *group_size, "group_size");
  } else {
    throw ModelError("it must have either bits, or both radix and group_size");
  }

  int64_t numbers = 1;
  for (int64_t digit = 0; digit < packing.group_size; ++digit) {
    if (numbers > INT64_MAX / packing.radix) throw ModelError("radix to the power of group_size must be below 2^63");
    numbers *= packing.radix;
  }
  packing.group_bits = std::bit_width(static_cast<uint64_t>(numbers - 1));
  return packing;
}

int64_t CodePacking::words_for(int64_t codes, DType word) const {
  const auto pieces = [](int64_t total, int64_t piece) { return checked_add(total, piece - 1) / piece; };
  return pieces(checked_multiply(pieces(codes, group_size), group_bits), bits_of(word));
}

Pack Pack::bind(Attributes& attributes, int) {
  const DType word = type_attribute(attributes, "output_type", {DType::u8, DType::u32});
  return {CodePacking::bind(attributes), word == DType::undefined ? DType::u8 : word};
}

Shapes Pack::shapes(const Inputs& inputs) const {
  Shape shape = inputs.shape(0);
  const int64_t axis = normalize_axis(packing.axis, rank_of(shape));
  shape[axis] = packing.words_for(shape[axis], word);
  return {shape};
}

void Pack::reference(const Inputs& inputs, Outputs& outputs) const {
  if (outputs[0].size() == 0) return;
  const Rows codes = rows_along(inputs.shape(0), packing.axis);
  const Rows words = rows_along(outputs.shape(0), packing.axis);
  for (int64_t row = 0; row < codes.count(); ++row) {
    for (int64_t first = 0, place = 0; first < codes.length; first += packing.group_size) {
      uint64_t number = 0;
      for (int64_t code = std::min<int64_t>(first + packing.group_size, codes.length); code-- > first;)
        number = number * packing.radix + inputs[0].at<uint64_t>(codes.start(row) + code * codes.inner);
      for (int64_t bit = 0; bit < packing.group_bits; ++bit, ++place) {
        const int64_t i = words.start(row) + place / bits_of(word) * words.inner;
        outputs[0].set<uint64_t>(i, outputs[0].at<uint64_t>(i) | (number >> bit & 1) << place % bits_of(word));
      }
    }
  }
}

Shapes Unpack::shapes(const Inputs& inputs) const {
  Shape shape = inputs.shape(0);
  const int64_t axis = normalize_axis(packing.axis, rank_of(shape));
  const int64_t count = require_at_least(0, inputs[1].item<int64_t>(), "count");
  if (const int64_t words = packing.words_for(count, inputs[0].type()); words != shape[axis])
    throw ModelError("{} codes take {} words along axis {}, but the input is {}", count, words, axis,
                     describe(inputs[0]));
  shape[axis] = count;
  return {shape};
}

void Unpack::reference(const Inputs& inputs, Outputs& outputs) const {
  if (outputs[0].size() == 0) return;
  const Rows words = rows_along(inputs.shape(0), packing.axis);
  const Rows codes = rows_along(outputs.shape(0), packing.axis);
  const int word_bits = bits_of(inputs[0].type());
  for (int64_t row = 0; row < codes.count(); ++row) {
    for (int64_t code = 0, place = 0; code < codes.length;) {
      uint64_t number = 0;
      for (int64_t bit = 0; bit < packing.group_bits; ++bit, ++place) {
        const auto word = inputs[0].at<uint64_t>(words.start(row) + place / word_bits * words.inner);
        number |= (word >> place % word_bits & 1) << bit;
      }
      for (int64_t digit = 0; digit < packing.group_size && code < codes.length; ++digit, number /= packing.radix)
        outputs[0].set<uint64_t>(codes.start(row) + code++ * codes.inner, number % packing.radix);
    }
  }
}

ORTX_OP(Pack, "Pack", {29});
ORTX_OP(Unpack, "Unpack", {29});

}  // namespace ortx
