#include "registry/ops/onnx/conv.h"

#include <algorithm>

#include "registry/ops/helpers/matrix_product.h"

namespace ortx {
namespace {

// What one tap reads for a run of output positions, as offsets within a channel.
struct TapSources {
  Ints offsets;  // -1 in the padding.
  int64_t first = INT64_MAX;
  int64_t end = 0;
};

// Along one axis, the input that a tap brings to an output. It may lie outside the input.
int64_t source_of(const Window& window, bool transposed, int64_t axis, int64_t output, int64_t tap) {
  if (!transposed) return window.position(axis, output, tap);
  const int64_t spread = output - window.position(axis, 0, tap);
  return spread % window.strides[axis] == 0 ? spread / window.strides[axis] : -1;
}

TapSources tap_sources(const Window& window, bool transposed, int64_t tap, int64_t first_position, int64_t count) {
  const Ints taps = coordinates_of(tap, window.kernel);
  Ints index = coordinates_of(first_position, window.output);
  TapSources sources{Ints(count)};
  for (int64_t& offset : sources.offsets) {
    for (int64_t axis = 0; axis < window.rank() && offset >= 0; ++axis) {
      const int64_t position = source_of(window, transposed, axis, index[axis], taps[axis]);
      const int64_t size = window.input[axis];
      offset = position >= 0 && position < size ? offset * size + position : -1;
    }
    if (offset >= 0) {
      sources.first = std::min(sources.first, offset);
      sources.end = offset + 1;
    }
    next_index(index, window.output);
  }
  return sources;
}

void gather(const Tensor& x, int64_t channel_start, const TapSources& sources, Doubles& run, std::span<double> row) {
  // Widening the whole run at once is quicker, unless little of it is needed.
  const int64_t length = std::max<int64_t>(sources.end - sources.first, 0);
  const bool widened = length <= 8 * std::ssize(row);
  if (widened && length > 0) {
    run.resize(length);
    x.read<double>(channel_start + sources.first, run);
  }
  for (size_t i = 0; i < row.size(); ++i) {
    const int64_t offset = sources.offsets[i];
    row[i] = offset < 0 ? 0 : widened ? run[offset - sources.first] : x.at<double>(channel_start + offset);
  }
}

// A block of the matrix that has a row for each channel and tap of a group, and a column for each output position.
void read_patches(const Tensor& x, const Window& window, bool transposed, int64_t channels, const Block& block,
                  std::span<double> values) {
  const int64_t taps = window.taps();
  const int64_t plane = element_count(window.input);
  Doubles run;
  for (int64_t first = 0; first < std::min(taps, block.rows); ++first) {
    const TapSources sources =
        tap_sources(window, transposed, (block.first_row + first) % taps, block.first_column, block.columns);
    for (int64_t row = first; row < block.rows; row += taps) {
      const int64_t channel = block.batch * channels + (block.first_row + row) / taps;
      gather(x, channel * plane, sources, run, values.subspan(row * block.columns, block.columns));
    }
  }
}

}  // namespace

int64_t bind_group(Attributes& attributes) {
  const auto group = attributes.get<int64_t>("group", 1);
  if (group < 1) throw ModelError("group is {}, but must be at least 1", group);
  return group;
}

void check_bias(const Inputs& inputs, int64_t filters) {
  if (inputs.has(2) && inputs.shape(2) != Shape{filters})
    throw ModelError("the bias is {}, but there are {} filters", describe(inputs.shape(2)), filters);
}

Conv Conv::bind(Attributes& attributes, int) { return {WindowAttributes::bind(attributes), bind_group(attributes)}; }

Shapes Conv::shapes(const Inputs& inputs) const {
  const Shape& x = inputs.shape(0);
  const Shape& weights = inputs.shape(1);
  const Window resolved = resolve(x, weights);
  if (checked_multiply(weights[1], group) != x[1])
    throw ModelError("the input has {} channels, but weights of {} in {} groups need {}", x[1], describe(weights),
                     group, weights[1] * group);
  if (weights[0] % group != 0) throw ModelError("{} filters do not divide into {} groups", weights[0], group);
  check_bias(inputs, weights[0]);
  return {resolved.output_shape(x[0], weights[0])};
}

void Conv::reference(const Inputs& inputs, Outputs& outputs) const {
  convolve(inputs, resolve(inputs.shape(0), inputs.shape(1)), group, false, outputs[0]);
}

void convolve(const Inputs& inputs, const Window& window, int64_t group, bool transposed, Tensor& y) {
  if (y.size() == 0) return;
  const int64_t batch = y.shape()[0];
  const int64_t channels = inputs.shape(0)[1] / group;
  const int64_t filters = y.shape()[1] / group;
  const int64_t depth = channels * window.taps();
  const int64_t positions = element_count(window.output);
  const Tensor weights =
      transposed
          ? gather_strided(inputs[1], Layout::dense({group, channels, filters, window.taps()}).permuted({0, 2, 1, 3}))
          : inputs[1];
  const Doubles bias = inputs.has(2) ? inputs[2].to<double>() : Doubles(y.shape()[1]);
  const auto patches = [&](const Block& block, std::span<double> values) {
    read_patches(inputs[0], window, transposed, channels, block, values);
  };
  const auto store = [&](const Block& block, std::span<double> values) {
    for (int64_t row = 0; row < block.rows; ++row)
      for (double& value : values.subspan(row * block.columns, block.columns))
        value += bias[block.batch % group * filters + block.first_row + row];
    write_block(y, filters, positions, block, values);
  };
  const Layout by_group = Layout::dense({group, filters, depth}).broadcast({batch, group, filters, depth});
  MatrixProduct{batch * group, filters, positions, depth, matrix_reader(weights, by_group), patches, store}.run();
}

ORTX_OP(Conv, "Conv", {1, 11, 22});

}  // namespace ortx
