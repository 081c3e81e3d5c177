#include "cli/inputs/audio.h"

#include <fcntl.h>
#include <sndfile.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "cli/report/terminal.h"
#include "engine/files/descriptor.h"

namespace ortx::cli {
namespace {

struct AudioAxes {
  size_t frames;
  std::optional<size_t> channels;
};

// A size of 0 stands for one that is open.
AudioAxes audio_axes(const Shape& shape) {
  const size_t rank = shape.size();
  if (rank == 0) throw ModelError("a sound has 1 or more axes, but the input has none");
  if (rank > 1 && (shape.back() == 1 || shape.back() == 2)) return {.frames = rank - 2, .channels = rank - 1};
  if (rank > 2) return {.frames = rank - 1, .channels = rank - 2};
  return {.frames = rank - 1};
}

}  // namespace

Audio read_audio(const std::filesystem::path& path) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (file.get() < 0) throw ModelError("cannot read the file: {}", last_system_error());
  SF_INFO format{};
  const std::unique_ptr<SNDFILE, int (*)(SNDFILE*)> sound(sf_open_fd(file.get(), SFM_READ, &format, SF_FALSE),
                                                          sf_close);
  if (!sound) throw ModelError("cannot decode the WAV file: {}", sf_strerror(nullptr));
  if (format.frames == 0) throw ModelError("the WAV file holds no samples");

  const Tensor samples(DType::f32, {format.frames, format.channels});
  if (sf_readf_float(sound.get(), reinterpret_cast<float*>(samples.bytes()), format.frames) != format.frames)
    throw ModelError("cannot decode the WAV file: it is cut short");
  return {.samples = samples, .rate = format.samplerate};
}

std::string describe(const Audio& audio) {
  return fmt::format("{:.3g} s at {} Hz", static_cast<double>(audio.samples.shape()[0]) / audio.rate, audio.rate);
}

Shape natural_shape(const Audio& audio, const std::vector<Dimension>& axes) {
  Shape settled;
  for (const Dimension& axis : axes) settled.push_back(axis.size.value_or(0));
  const auto [frames, channels] = audio_axes(settled);
  Shape shape(axes.size(), 1);
  shape[frames] = audio.samples.shape()[0];
  if (channels) shape[*channels] = audio.samples.shape()[1];
  for (size_t i = 0; i < axes.size(); ++i) shape[i] = axes[i].size.value_or(shape[i]);
  return shape;
}

Tensor audio_as_input(const Audio& audio, DType type, const Shape& shape) {
  constexpr double kInt16Range = 32768;
  if ((!kFloatTypes.contains(type) && type != DType::i16) || element_count(shape) == 0)
    throw ModelError("a {} tensor cannot hold a sound", describe(Tensor::placeholder(type, shape)));
  const AudioAxes axes = audio_axes(shape);
  const int64_t frames = shape[axes.frames];
  const int64_t channels = axes.channels ? int64_t{shape[*axes.channels]} : 1;
  const int64_t file_frames = audio.samples.shape()[0];
  const int64_t file_channels = audio.samples.shape()[1];
  if (channels != 1 && channels != file_channels && (channels != 2 || file_channels != 1))
    throw ModelError("the sound has {} channel(s), but the input has {}; a spectrogram must be given as an .npy file",
                     file_channels, channels);
  if (frames != file_frames)
    print_warning(fmt::format("the sound has {} samples and the input takes {}, so it is {}", file_frames, frames,
                              frames < file_frames ? "cut" : "padded with silence"));

  Tensor interleaved(type, {frames, channels});
  Doubles given(file_channels);
  Doubles taken(channels);
  for (int64_t frame = 0; frame < std::min(frames, file_frames); ++frame) {
    audio.samples.read<double>(frame * file_channels, given);
    const double mean = std::reduce(given.begin(), given.end()) / static_cast<double>(file_channels);
    for (int64_t c = 0; c < channels; ++c) {
      const double level = channels == file_channels ? given[c] : mean;
      taken[c] = is_float(type) ? level : std::clamp(std::round(level * kInt16Range), -kInt16Range, kInt16Range - 1);
    }
    interleaved.write<double>(frame * channels, taken);
  }

  Layout layout{shape, Ints(shape.size(), 0)};
  layout.strides[axes.frames] = channels;
  if (axes.channels) layout.strides[*axes.channels] = 1;
  return gather_strided(interleaved, layout);
}

}  // namespace ortx::cli
