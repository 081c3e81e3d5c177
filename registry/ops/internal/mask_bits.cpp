#include "registry/ops/internal/mask_bits.h"

namespace ortx {

Shapes MaskBits::shapes(const Inputs& inputs) {
  Shape shape = inputs.shape(0);
  shape.back() = ceil_div(shape.back(), kKeysInGroup) * kWordsInGroup;
  return {shape};
}

void MaskBits::reference(const Inputs& inputs, Outputs& outputs) {
  const int64_t keys = inputs.shape(0).back();
  const int64_t words_in_row = outputs.shape(0).back();
  const Ints mask = inputs[0].to<int64_t>();
  Ints words(outputs[0].size());
  for (int64_t i = 0; i < std::ssize(mask); ++i) {
    const int64_t key = i % keys;
    const int64_t word = i / keys * words_in_row + key / kKeysInGroup * kWordsInGroup + key % 8 / 2;
    words[word] |= mask[i] << (key % kKeysInGroup / 8 * 2 + key % 2);
  }
  outputs[0].write<int64_t>(0, words);
}

}  // namespace ortx
