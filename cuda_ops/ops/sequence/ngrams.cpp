#include "registry/ops/onnx/ngrams.h"

#include "cuda_ops/kernel.h"

namespace ortx::cuda {
namespace {

struct ThreadPerDocument {
  static constexpr DTypeSet kTypes{DType::i32, DType::i64};

  static void launch(const TfIdfVectorizer& op, Launcher& gpu) {
    Ints table;
    for (const auto& [from, next] : op.edges)
      table.insert(table.end(), {from.first, from.second, next, op.columns[next]});
    const Array x = gpu.input(0);
    const Array y = gpu.output(0);
    const int64_t columns = op.weights.size();
    const Array counts = gpu.scratch(DType::i64, Shape{y.size() / columns, columns});
    gpu.fill(counts, 0);
    gpu.for_each(counts.shape()[0], {"ops/sequence/ngrams.cuh", "count_ngrams"}, x, x.shape().back(),
                 gpu.constant(Tensor::ints(table)), std::ssize(op.edges), op.most_skipped, strided(counts));
    gpu.for_each(y.size(), {"ops/sequence/ngrams.cuh", "weigh_ngrams"}, counts, gpu.constant(op.weights), columns,
                 op.counts_once, y);
  }
};

}  // namespace

ORTX_CUDA_KERNEL(TfIdfVectorizer, ThreadPerDocument);

}  // namespace ortx::cuda
