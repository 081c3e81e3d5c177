// Codes and words lie along the middle axis. A group of codes is one number of up to 63 bits, which may span words.
#pragma once

#include "cuda_ops/device/prelude.cuh"

namespace ortx::device {

inline u64 shifted(u64 bits, i64 left) { return left >= 0 ? bits << left : bits >> -left; }

template <class Word>
void pack_word(i64 i, Strided<u8, 3> codes, u64 radix, i64 group_size, i64 group_bits, Strided<Word, 3> words) {
  constexpr i64 kWordBits = 8 * sizeof(Word);
  const Dims<3> at = unravel(i, words.shape);
  const i64 start = at[1] * kWordBits;
  u64 word = 0;
  for (i64 group = start / group_bits; group * group_bits < start + kWordBits; ++group) {
    u64 number = 0;
    for (i64 code = smaller((group + 1) * group_size, codes.shape[1]); code-- > group * group_size;)
      number = number * radix + codes(at[0], code, at[2]);
    word |= shifted(number & ((1UL << group_bits) - 1), group * group_bits - start);
  }
  words[at] = static_cast<Word>(word);
}

template <class Word>
void unpack_code(i64 i, Strided<Word, 3> words, u64 radix, i64 group_size, i64 group_bits, Strided<u8, 3> codes) {
  constexpr i64 kWordBits = 8 * sizeof(Word);
  const Dims<3> at = unravel(i, codes.shape);
  const i64 start = at[1] / group_size * group_bits;
  u64 number = 0;
  for (i64 word = start / kWordBits; word * kWordBits < start + group_bits; ++word)
    number |= shifted(words(at[0], word, at[2]), word * kWordBits - start);
  number &= (1UL << group_bits) - 1;
  for (i64 digit = at[1] % group_size; digit > 0; --digit) number /= radix;
  codes[at] = static_cast<u8>(number % radix);
}

}  // namespace ortx::device
