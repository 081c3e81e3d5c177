#include "cli/inputs/image.h"

#include <png.h>
#include <turbojpeg.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "engine/files/mapped_file.h"
#include "engine/graph/reference.h"
#include "registry/op.h"

namespace ortx::cli {
namespace {

constexpr int64_t kRgba = 4;
constexpr std::array kLuma{0.299, 0.587, 0.114};  // ITU-R BT.601, as in JPEG.

Tensor decode_png(std::string_view file) {
  png_image png{.version = PNG_IMAGE_VERSION};
  const std::unique_ptr<png_image, void (*)(png_image*)> owner(&png, png_image_free);
  const auto check = [&](int ok) {
    if (ok == 0) throw ModelError("cannot decode the PNG image: {}", std::string_view(png.message));
  };
  check(png_image_begin_read_from_memory(&png, file.data(), file.size()));
  png.format = PNG_FORMAT_RGBA;
  png.flags |= PNG_IMAGE_FLAG_16BIT_sRGB;  // Or 16-bit pixels would be taken for linear light, and brightened.
  const Tensor image(DType::u8, {png.height, png.width, kRgba});
  check(png_image_finish_read(&png, nullptr, image.bytes(), 0, nullptr));
  return image;
}

Tensor decode_jpeg(std::string_view file) {
  const std::unique_ptr<void, void (*)(tjhandle)> decoder(tj3Init(TJINIT_DECOMPRESS), tj3Destroy);
  if (!decoder) throw std::bad_alloc();
  const auto check = [&](int status) {
    if (status != 0) throw ModelError("cannot decode the JPEG image: {}", tj3GetErrorStr(decoder.get()));
  };
  check(tj3Set(decoder.get(), TJPARAM_STOPONWARNING, 1));
  const auto* bytes = reinterpret_cast<const unsigned char*>(file.data());
  check(tj3DecompressHeader(decoder.get(), bytes, file.size()));
  const Tensor image(DType::u8,
                     {tj3Get(decoder.get(), TJPARAM_JPEGHEIGHT), tj3Get(decoder.get(), TJPARAM_JPEGWIDTH), kRgba});
  check(
      tj3Decompress8(decoder.get(), bytes, file.size(), reinterpret_cast<unsigned char*>(image.bytes()), 0, TJPF_RGBA));
  return image;
}

bool is_channel_count(int64_t size) { return size == 1 || size == 3 || size == kRgba; }

struct ImageAxes {
  std::optional<size_t> channels;
  size_t height;  // The width follows it.
};

// A size of 0 stands for one that is open.
ImageAxes image_axes(const Shape& shape) {
  const size_t rank = shape.size();
  if (rank < 2) throw ModelError("an image has 2 or more axes, but the input has {}", rank);
  if (rank == 2) return {std::nullopt, 0};
  const int64_t first = shape[rank - 3];
  if (first != 3 && (shape.back() == 3 || (!is_channel_count(first) && is_channel_count(shape.back()))))
    return {rank - 1, rank - 3};
  if (first == 0 || is_channel_count(first)) return {rank - 3, rank - 2};
  throw ModelError("an image has 1, 3 or 4 channels, before or after its height and width, but the input has {}",
                   first);
}

Tensor resized(const Tensor& image, int64_t height, int64_t width) {
  Tensor pixels = Tensor::of(DType::f32, image.shape(), image.to<double>());
  const Shape shape{height, width, kRgba};
  if (shape == image.shape()) return pixels;
  const OpPtr resize = bind_newest(
      "Resize", {{"mode", std::string("linear")}, {"antialias", int64_t{1}}, {"exclude_outside", int64_t{1}}}, 4);
  return run_reference(*resize, Tensors{pixels, {}, {}, Tensor::ints(shape)}, {DType::f32}).front();
}

Doubles per_channel(const Doubles& values, int64_t channels, std::string_view flag) {
  if (values.size() == 1) return Doubles(channels, values.front());
  if (std::ssize(values) != channels)
    throw ModelError("{} has {} numbers, but the input has {} channel(s)", flag, values.size(), channels);
  return values;
}

}  // namespace

Tensor read_image(const std::filesystem::path& path) {
  const MappedFile file(path);
  if (file.text().starts_with("\x89PNG")) return decode_png(file.text());
  if (file.text().starts_with("\xff\xd8")) return decode_jpeg(file.text());
  throw ModelError("the file is neither a PNG nor a JPEG image");
}

Shape natural_shape(const Tensor& image, const std::vector<Dimension>& axes) {
  Shape settled;
  for (const Dimension& axis : axes) settled.push_back(axis.size.value_or(0));
  const auto [channels, height] = image_axes(settled);
  Shape shape(axes.size(), 1);
  if (channels) shape[*channels] = 3;
  std::copy_n(image.shape().begin(), 2, &shape[height]);
  for (size_t i = 0; i < axes.size(); ++i) shape[i] = axes[i].size.value_or(shape[i]);
  return shape;
}

Tensor image_as_input(const Tensor& image, DType type, const Shape& shape, const ImageFlags& flags) {
  if (!kRealTypes.contains(type) || element_count(shape) == 0)
    throw ModelError("a {} tensor cannot hold an image", describe(Tensor::placeholder(type, shape)));
  const ImageAxes axes = image_axes(shape);
  const int64_t channels = axes.channels ? shape[*axes.channels] : Size(1);
  const int64_t width = shape[axes.height + 1];
  const Doubles rgba = resized(image, shape[axes.height], width).to<double>();
  const Doubles mean = per_channel(flags.mean, channels, "--mean");
  const Doubles scale =
      per_channel(flags.scale.empty() ? Doubles{is_float(type) ? 1.0 / 255 : 1} : flags.scale, channels, "--scale");

  Doubles values;
  for (size_t pixel = 0; pixel < rgba.size(); pixel += kRgba) {
    const double luma = kLuma[0] * rgba[pixel] + kLuma[1] * rgba[pixel + 1] + kLuma[2] * rgba[pixel + 2];
    for (int64_t c = 0; c < channels; ++c) {
      const double level = channels == 1 ? luma : rgba[pixel + (flags.bgr && c < 3 ? 2 - c : c)];
      const double value = (level - mean[c]) * scale[c];
      values.push_back(is_float(type) ? value : std::round(value));
    }
  }
  const Tensor interleaved = Tensor::of(type, {std::ssize(values)}, values);
  if (!is_float(type) && interleaved.to<double>() != values)
    throw ModelError("the pixels do not fit in {}: set --mean and --scale", type);
  Layout layout{shape, Ints(shape.size(), 0)};
  if (axes.channels) layout.strides[*axes.channels] = 1;
  layout.strides[axes.height] = width * channels;
  layout.strides[axes.height + 1] = channels;
  return gather_strided(interleaved, layout);
}

}  // namespace ortx::cli
