// PNG and JPEG files as inputs.
#pragma once

#include <filesystem>

#include "engine/graph/model.h"

namespace ortx::cli {

// An element is (pixel - mean) * scale, or (pixel - mean) / deviation, with pixels from 0 to 255. Each list holds one
// number, one for each channel, or none if it was not given.
struct ImageFlags {
  Doubles mean;
  Doubles scale;      // By default 1/255 for a floating-point input, and 1 for any other.
  Doubles deviation;  // If neither it nor the mean passes 1, both are for pixels from 0 to 1, as in torchvision.
  std::optional<double> crop;  // Keep the image's proportions, and this share of its middle along the tighter side.
  bool imagenet = false;       // What is not given is as ImageNet's classifiers expect it.
  bool bgr = false;
};

// uint8[height, width, 4], as RGBA. These are the stored values: no gamma or colour profile is applied.
Tensor read_image(const std::filesystem::path& path);

// The shape that an input would best have for this image, given the axes that are already settled.
Shape natural_shape(const Tensor& image, const std::vector<Dimension>& axes, const ImageFlags& flags = {});

// Resizes, crops, orders and scales the pixels for an input: NCHW, NHWC, CHW, HWC or HW. A batch repeats the image.
Tensor image_as_input(const Tensor& image, DType type, const Shape& shape, const ImageFlags& flags);

}  // namespace ortx::cli
