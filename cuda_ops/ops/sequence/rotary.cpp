#include "registry/ops/onnx/rotary.h"

#include <numeric>

#include "cuda_ops/kernel.h"
#include "cuda_ops/ops/helpers/rows.h"
#include "registry/ops/internal/rotate_heads.h"

namespace ortx::cuda {
namespace {

constexpr std::string_view kBadPosition = "a position is out of range for the table of cosines";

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
                 gpu.inputs().shape(1)[0], gpu.fault(kBadPosition));
  }
};

struct GeneralRotateHeads {
  static constexpr DTypeSet kTypes = kFloatTypes;

  static void launch(const RotateHeads& op, Launcher& gpu) {
    const RotaryEmbedding::Sizes size = op.rotary.sizes(gpu.inputs().shape(0));
    std::array<Array, 3> x;
    int64_t width = size.pairs;
    for (size_t i = 0; i < x.size(); ++i) {
      const Array stored = gpu.stored_input(i);
      x[i] = stored.layout.strides.back() == 1 ? stored : gpu.dense(stored);
      width = std::gcd<int64_t>(width, x[i].vector_width(3));
    }
    const auto table = [&](size_t i) {
      return gpu.convert(gpu.stored_input(i), gpu.stored_input(RotateHeads::kCosines).type, iota(2));
    };
    const auto y = [&](size_t i) { return gpu.stored_output(i, iota(4)); };
    const Size heads = x[0].shape()[1] + 2 * x[1].shape()[1];
    const Array positions = gpu.input(RotateHeads::kPositions).broadcast({size.batch, size.sequence});
    gpu.for_each(size.batch * size.sequence * heads * ceil_div(size.width, 2 * width),
                 {"ops/sequence/rotary.cuh", fmt::format("rotate_heads<{}, {}>", op.rotary.interleaved, width)},
                 strided(x[0]), strided(x[1]), strided(x[2]), table(RotateHeads::kCosines), table(RotateHeads::kSines),
                 strided(positions), y(0), y(1), y(2), size.pairs, gpu.inputs().shape(RotateHeads::kCosines)[0],
                 gpu.fault(kBadPosition));
  }
};

}  // namespace

ORTX_CUDA_KERNEL(RotaryEmbedding, GeneralRotaryEmbedding);
ORTX_CUDA_KERNEL(RotateHeads, GeneralRotateHeads);

}  // namespace ortx::cuda
