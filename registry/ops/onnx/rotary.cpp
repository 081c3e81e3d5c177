#include "registry/ops/onnx/rotary.h"

#include <algorithm>

#include "registry/ops/helpers/map_rows.h"

namespace ortx {

RotaryEmbedding RotaryEmbedding::bind(Attributes& attributes, int) {
  return {attributes.flag("interleaved"), attributes.get<int64_t>("num_heads", 0),
          attributes.get<int64_t>("rotary_embedding_dim", 0)};
}

RotaryEmbedding::Sizes RotaryEmbedding::sizes(const Shape& x) const {
  if (x.size() != 3 && x.size() != 4) throw ModelError("the input is {}, but must have rank 3 or 4", describe(x));
  if (x.size() == 3 && (heads < 1 || x[2] % heads != 0))
    throw ModelError("num_heads is {}, but must divide the last size of {}", heads, describe(x));
  Sizes result = x.size() == 3 ? Sizes{x[0], heads, x[1], x[2] / heads} : Sizes{x[0], x[1], x[2], x[3]};
  const int64_t count = rotated == 0 ? result.width : rotated;
  if (count < 0 || count > result.width || count % 2 != 0)
    throw ModelError("cannot rotate {} elements: the number must be even, and at most the head size {}", count,
                     result.width);
  result.pairs = count / 2;
  return result;
}

Shapes RotaryEmbedding::shapes(const Inputs& inputs) const {
  const Sizes size = sizes(inputs.shape(0));
  const Shape& angles = inputs.shape(1);
  if (inputs.shape(2) != angles)
    throw ModelError("the cosines are {}, but the sines are {}", describe(angles), describe(inputs.shape(2)));
  const Shape tokens{size.batch, size.sequence};
  if (angles.size() != (inputs.has(3) ? 2 : 3) || angles.back() != size.pairs)
    throw ModelError("the cosines are {}, but must be [{},{}]", describe(angles),
                     inputs.has(3) ? "positions" : "batch,sequence", size.pairs);
  const Shape given = inputs.has(3) ? inputs.shape(3) : Shape{angles[0], angles[1]};
  if (!broadcasts_to(given, tokens))
    throw ModelError("there are angles for {} tokens, but the input has {}", describe(given), describe(tokens));
  return {inputs.shape(0)};
}

void RotaryEmbedding::reference(const Inputs& inputs, Outputs& outputs) const {
  const Tensor& x = inputs[0];
  if (x.size() == 0) return;
  const Sizes size = sizes(x.shape());
  const Shape& angles = inputs.shape(1);
  const Layout tokens = Layout::dense(inputs.has(3) ? inputs.shape(3) : Shape{angles[0], angles[1]})
                            .broadcast({size.batch, size.sequence});
  map_rows(x, {x.size() / size.width, size.width, 1}, outputs[0], [&](int64_t row, auto in, auto out) {
    const int64_t token =
        x.rank() == 3 ? Size(row / size.heads) : row / size.sequence / size.heads * size.sequence + row % size.sequence;
    int64_t entry = tokens.offset_of(token);
    if (inputs.has(3)) {
      entry = inputs[3].at<int64_t>(entry);
      if (entry < 0 || entry >= angles[0])
        throw ModelError("position {} is out of range for a table of {} positions", entry, angles[0]);
    }
    std::ranges::copy(in, out.begin());
    for (int64_t pair = 0; pair < size.pairs; ++pair) {
      const auto cosine = inputs[1].at<double>(entry * size.pairs + pair);
      const auto sine = inputs[2].at<double>(entry * size.pairs + pair);
      const int64_t real = interleaved ? 2 * pair : pair;
      const int64_t imaginary = real + (interleaved ? 1 : size.pairs);
      out[real] = cosine * in[real] - sine * in[imaginary];
      out[imaginary] = sine * in[real] + cosine * in[imaginary];
    }
  });
}

ORTX_OP(RotaryEmbedding, "RotaryEmbedding", {23});

}  // namespace ortx
