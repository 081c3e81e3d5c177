#include "cli/inputs/image.h"

#include <png.h>
#include <turbojpeg.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "engine/files/mapped_file.h"
#include "engine/graph/reference.h"
#include "registry/op.h"

namespace ortx::cli {
namespace {

constexpr int64_t kRgba = 4;
constexpr std::array kLuma{0.299, 0.587, 0.114};  // ITU-R BT.601, as in JPEG.

// torchvision's, for pixels from 0 to 255.
constexpr std::array kImageNetMean{123.675, 116.28, 103.53};
constexpr std::array kImageNetDeviation{58.395, 57.12, 57.375};
constexpr int64_t kImageNetSide = 224;
constexpr double kImageNetCrop = 224.0 / 256;

// libpng's simplified interface always applies a file's gamma, so this takes the full one.
class PngReader {
 public:
  explicit PngReader(std::string_view file) : unread_(file) {
    if (info_ == nullptr) throw std::bad_alloc();
    png_set_read_fn(png_, &unread_, take);
  }
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;

  Tensor decode() {
    png_read_info(png_, info_);
    png_set_expand(png_);
    png_set_strip_16(png_);
    png_set_gray_to_rgb(png_);
    png_set_add_alpha(png_, 0xff, PNG_FILLER_AFTER);
    png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);

    const int64_t height = png_get_image_height(png_, info_);
    const int64_t width = png_get_image_width(png_, info_);
    const Tensor image(DType::u8, {height, width, kRgba});
    std::vector<png_bytep> rows;
    for (int64_t y = 0; y < height; ++y) rows.push_back(reinterpret_cast<png_bytep>(image.bytes()) + y * width * kRgba);
    png_read_image(png_, rows.data());
    return image;
  }

 private:
  static void fail(png_structp, const char* message) { throw ModelError("cannot decode the PNG image: {}", message); }
  static void ignore(png_structp, const char*) {}
  static void take(png_structp png, png_bytep bytes, size_t count) {
    auto& unread = *static_cast<std::string_view*>(png_get_io_ptr(png));
    if (count > unread.size()) png_error(png, "the file is cut short");
    unread.remove_prefix(unread.copy(reinterpret_cast<char*>(bytes), count));
  }

  std::string_view unread_;
  png_structp png_ = png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, fail, ignore);
  png_infop info_ = png_create_info_struct(png_);
};

// A JPEG holds its inks inverted, so that each is the light which that ink lets through.
void inks_to_rgba(std::span<unsigned char> pixels) {
  for (size_t first = 0; first < pixels.size(); first += kRgba) {
    const int through_black = std::exchange(pixels[first + 3], 255);
    for (unsigned char& level : pixels.subspan(first, 3)) level = (level * through_black + 127) / 255;
  }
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
  const int colours = tj3Get(decoder.get(), TJPARAM_COLORSPACE);
  const bool has_inks = colours == TJCS_CMYK || colours == TJCS_YCCK;
  const std::span pixels(reinterpret_cast<unsigned char*>(image.bytes()), image.size());
  check(tj3Decompress8(decoder.get(), bytes, file.size(), pixels.data(), 0, has_inks ? TJPF_CMYK : TJPF_RGBA));
  if (has_inks) inks_to_rgba(pixels);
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

// A half goes to the even side, as in torchvision.
Tensor middle_of(const Tensor& image, int64_t height, int64_t width) {
  const auto margin = [&](size_t axis, int64_t kept) {
    return static_cast<int64_t>(std::nearbyint(static_cast<double>(image.shape()[axis] - kept) / 2));
  };
  Layout layout = Layout::dense(image.shape());
  layout.offset = margin(0, height) * layout.strides[0] + margin(1, width) * layout.strides[1];
  layout.shape = {height, width, kRgba};
  return gather_strided(image, layout);
}

// Resizes the image, in its own proportions, until the window is `share` of its tighter side, and takes that window.
Tensor centre_cropped(const Tensor& image, int64_t height, int64_t width, double share) {
  constexpr double kMostWindows = 4;  // The far ends of a long strip are dropped first, or they would be enlarged too.
  constexpr double kSlack = 1e-6;     // So that a whole number is not rounded down to the one before.
  const auto real = [](int64_t size) { return static_cast<double>(size); };
  const double zoom = std::max(std::floor(real(height) / share + kSlack) / real(image.shape()[0]),
                               std::floor(real(width) / share + kSlack) / real(image.shape()[1]));

  const auto needed = [&](size_t axis, int64_t window) {
    return std::min<int64_t>(image.shape()[axis], std::llround(std::ceil(kMostWindows * real(window) / zoom)));
  };
  const Tensor part = middle_of(image, needed(0, height), needed(1, width));

  const auto zoomed = [&](size_t axis, int64_t window) {
    return std::max(window, static_cast<int64_t>(real(part.shape()[axis]) * zoom + kSlack));
  };
  return middle_of(resized(part, zoomed(0, height), zoomed(1, width)), height, width);
}

std::optional<double> crop_of(const ImageFlags& flags) {
  return flags.imagenet ? flags.crop.value_or(kImageNetCrop) : flags.crop;
}

Doubles per_channel(const Doubles& values, int64_t channels, std::string_view flag) {
  if (values.size() == 1) return Doubles(channels, values.front());
  if (std::ssize(values) != channels)
    throw ModelError("{} has {} numbers, but the input has {} channel(s)", flag, values.size(), channels);
  return values;
}

// An element is (pixel - mean) * scale, with one of each for every channel.
struct Levels {
  Doubles mean;
  Doubles scale;
};

// 255 if the mean and the deviation are for pixels from 0 to 1, and otherwise 1.
double unit_of(const ImageFlags& flags) {
  if (!flags.scale.empty() || (flags.deviation.empty() && !flags.imagenet)) return 1;
  const auto passes_one = [](double value) { return std::abs(value) > 1; };
  if (std::ranges::any_of(flags.deviation, passes_one)) return 1;
  if (std::ranges::none_of(flags.mean, passes_one)) return 255;
  if (std::ranges::any_of(flags.deviation, [](double value) { return value < 1; }))
    throw ModelError("--mean is for pixels from 0 to 255, but --std is for pixels from 0 to 1");
  return 1;
}

Levels levels_of(const ImageFlags& flags, DType type, int64_t channels) {
  if (!flags.scale.empty() && !flags.deviation.empty()) throw ModelError("--scale is 1 / --std: give only one of them");
  Levels levels{.mean = Doubles(channels, 0), .scale = Doubles(channels, is_float(type) ? 1.0 / 255 : 1)};
  if (flags.imagenet && channels != 3)
    throw ModelError("--preset imagenet is for 3 channels, but the input has {}", channels);
  for (int64_t c = 0; c < channels && flags.imagenet && is_float(type); ++c) {
    levels.mean[c] = kImageNetMean[flags.bgr ? 2 - c : c];
    levels.scale[c] = 1 / kImageNetDeviation[flags.bgr ? 2 - c : c];
  }

  const double unit = unit_of(flags);
  if (!flags.mean.empty())
    std::ranges::transform(per_channel(flags.mean, channels, "--mean"), levels.mean.begin(),
                           [&](double mean) { return mean * unit; });
  if (!flags.deviation.empty())
    std::ranges::transform(per_channel(flags.deviation, channels, "--std"), levels.scale.begin(),
                           [&](double deviation) { return 1 / (deviation * unit); });
  if (!flags.scale.empty()) levels.scale = per_channel(flags.scale, channels, "--scale");
  return levels;
}

}  // namespace

Tensor read_image(const std::filesystem::path& path) {
  const MappedFile file(path);
  if (file.text().starts_with("\x89PNG")) return PngReader(file.text()).decode();
  if (file.text().starts_with("\xff\xd8")) return decode_jpeg(file.text());
  throw ModelError("the file is neither a PNG nor a JPEG image");
}

Shape natural_shape(const Tensor& image, const std::vector<Dimension>& axes, const ImageFlags& flags) {
  Shape settled;
  for (const Dimension& axis : axes) settled.push_back(axis.size.value_or(0));
  const auto [channels, height] = image_axes(settled);
  Shape shape(axes.size(), 1);
  if (channels) shape[*channels] = 3;
  for (size_t i = 0; i < 2; ++i) {
    const int64_t whole = image.shape()[i];
    const int64_t cropped = std::llround(std::ceil(static_cast<double>(whole) * flags.crop.value_or(1)));
    shape[height + i] = flags.imagenet ? kImageNetSide : cropped;
  }
  for (size_t i = 0; i < axes.size(); ++i) shape[i] = axes[i].size.value_or(shape[i]);
  return shape;
}

Tensor image_as_input(const Tensor& image, DType type, const Shape& shape, const ImageFlags& flags) {
  if (!kRealTypes.contains(type) || element_count(shape) == 0)
    throw ModelError("a {} tensor cannot hold an image", describe(Tensor::placeholder(type, shape)));
  const ImageAxes axes = image_axes(shape);
  const int64_t channels = axes.channels ? shape[*axes.channels] : Size(1);
  const int64_t height = shape[axes.height];
  const int64_t width = shape[axes.height + 1];
  const auto [mean, scale] = levels_of(flags, type, channels);
  const std::optional<double> crop = crop_of(flags);
  const Doubles rgba =
      (crop ? centre_cropped(image, height, width, *crop) : resized(image, height, width)).to<double>();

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
