#include "registry/ops/onnx/rotary.h"

#include <numeric>

#include "cuda_ops/kernel.h"
#include "cuda_ops/ops/helpers/rows.h"

namespace ortx::cuda {
namespace {

struct GeneralRotaryEmbedding {
  static constexpr DTypeSet kTypes = kFloatTypes;

  // Something that broadcasts to [batch, sequence], for each head of x: [batch, heads, sequence, 1], or
  // [batch, sequence, heads, 1] if x has rank 3.
  static Array for_each_head(const Array& of_tokens, int64_t x_rank) {
    if (!of_tokens) return of_tokens;
    const Size sequence = of_tokens.rank() == 0 ? Size(1) : of_tokens.shape()[of_tokens.rank() > 1 ? 1 : 0];
    const Size batch = of_tokens.size() / sequence;
    return of_tokens.reshaped(x_rank == 3 ? Shape{batch, sequence, 1, 1} : Shape{batch, 1, sequence, 1});
  }

  static void launch(const RotaryEmbedding& op, Launcher& gpu) {
    const Array stored = gpu.stored_input(0);
    const RotaryEmbedding::Sizes size = op.sizes(stored.shape());
    Array x = stored.layout.strides.back() == 1 ? stored : gpu.dense(stored);
    if (x.rank() == 3) x = x.reshaped({size.batch, size.sequence, size.heads, size.width});
    const Array heads = x.sliced(3, 0, 1);
    const Ints order = stored.rank() == 3 || gpu.wants_row_major(0) ? iota(4) : heads.layout.order();
    const Array y = gpu.stored_output(0, stored.rank() == 3 ? iota(3) : order);

    const Array positions = gpu.input(3);
    const DType angle_type = gpu.stored_input(1).type;
    const int64_t width = std::gcd<int64_t>(x.vector_width(3), size.pairs);
    const auto rows_of = [&](size_t i) {
      // Exporters cut each token's angles out of a table twice as wide, and those can be read where they lie.
      const Array& given = gpu.stored_input(i);
      const bool in_place =
          !positions && given.type == angle_type &&
          given.vector_width(2) * given.element_bytes() >= std::min<int64_t>(width * given.element_bytes(), 16) &&
          given.layout.strides[2] == 1;
      const Array angles = in_place ? given : gpu.convert(given, angle_type, iota(given.rank()));
      return positions ? angles.with({{}, {}, angles.layout.offset})
                       : for_each_head(angles.sliced(2, 0, 1), stored.rank());
    };
    const std::vector<Array> rows =
        with_merged_axes({heads, rows_of(1), rows_of(2), for_each_head(positions, stored.rank())}, order);
    gpu.for_each(heads.size() * ceil_div(size.width, 2 * width),
                 {"ops/sequence/rotary.cuh", fmt::format("rotate_pairs<{}, {}>", op.interleaved, width)},
                 strided(rows[0]), strided(rows[1]), strided(rows[2]), strided(rows[3]), y, size.width, size.pairs,
                 gpu.inputs().shape(1)[0], gpu.fault("a position is out of range for the table of cosines"));
  }
};

}  // namespace

ORTX_CUDA_KERNEL(RotaryEmbedding, GeneralRotaryEmbedding);

}  // namespace ortx::cuda
