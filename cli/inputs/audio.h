// WAV files as inputs.
#pragma once

#include <filesystem>

#include "engine/graph/model.h"

namespace ortx::cli {

struct Audio {
  Tensor samples;  // float32[frames, channels], from -1 to 1.
  int rate = 0;    // Frames in a second.
};

Audio read_audio(const std::filesystem::path& path);

using ortx::describe;
std::string describe(const Audio& audio);  // 1.5 s at 16000 Hz

// The shape that an input would best have for this sound, given the axes that are already settled.
Shape natural_shape(const Audio& audio, const std::vector<Dimension>& axes);

// For an input of [frames], [batch, frames] or [batch, channels, frames], or with 1 or 2 channels last. Channels are
// averaged where it has one, and a batch repeats the sound. It is cut or padded with silence to fit, with a warning.
Tensor audio_as_input(const Audio& audio, DType type, const Shape& shape);

}  // namespace ortx::cli
