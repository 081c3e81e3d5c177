// What kernels that only move elements share. They work on bits, so they compile once for each width.
#pragma once

#include "cuda_ops/kernel.h"

namespace ortx::cuda {

// Input i in the type that the first output is stored in, and otherwise as it lies.
inline Array movable_input(Launcher& gpu, size_t i) {
  const Array source = gpu.stored_input(i);
  const DType type = gpu.stored_output_type(0);
  return (source.type == type ? source : gpu.convert(source, type, source.layout.order())).as_bits();
}

// The same with the given shape, at the price of a copy where its strides do not allow that.
inline Array movable_input(Launcher& gpu, size_t i, const Shape& shape) {
  const Array source = movable_input(gpu, i);
  return (source.layout.reshaped(shape) ? source : gpu.dense(source)).reshaped(shape);
}

inline Array row_major_output(Launcher& gpu) { return gpu.stored_output(0, iota(gpu.outputs()[0].rank())); }

// Each `width` neighbours along the last axis as one element of up to 16 bytes. `vector_width` must allow it.
inline Array as_words(const Array& array, int width) {
  Array words = array;
  switch (array.element_bytes() * width) {
    case 1: words.type = DType::u8; break;
    case 2: words.type = DType::u16; break;
    case 4: words.type = DType::u32; break;
    case 8: words.type = DType::u64; break;
    default: words.type = DType::c128;
  }
  words.layout.offset /= width;
  words.layout.shape.back() /= width;
  for (int64_t axis = 0; axis < array.rank() - 1; ++axis) words.layout.strides[axis] /= width;
  return words;
}

}  // namespace ortx::cuda
