// PNG and JPEG files as inputs.
#pragma once

#include <filesystem>

#include "engine/graph/model.h"

namespace ortx::cli {

// An element is (pixel - mean) * scale, with pixels from 0 to 255. Both hold one number, or one for each channel.
struct ImageFlags {
  Doubles mean{0};
  Doubles scale;  // If empty, 1/255 for a floating-point input and 1 for any other.
  bool bgr = false;
};

// uint8[height, width, 4], as RGBA.
Tensor read_image(const std::filesystem::path& path);

// The shape that an input would best have for this image, given the axes that are already settled.
Shape natural_shape(const Tensor& image, const std::vector<Dimension>& axes);

// Resizes, orders and scales the pixels for an input: NCHW, NHWC, CHW, HWC or HW. A batch repeats the image.
Tensor image_as_input(const Tensor& image, DType type, const Shape& shape, const ImageFlags& flags);

}  // namespace ortx::cli
