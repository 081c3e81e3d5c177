#include "registry/ops/onnx/grouped_matmul.h"

#include "engine/support/parallel.h"
#include "registry/ops/helpers/matrix_product.h"
#include "registry/ops/helpers/operands.h"

namespace ortx {

Shapes GroupedMatMul::shapes(const Inputs& inputs) const {
  const Shape x = require_shape(inputs, kRows, "input", {kAnySize, kAnySize});
  const Shape weights = require_shape(inputs, kWeights, "weights",
                                      transposed ? Shape{kAnySize, kAnySize, x[1]} : Shape{kAnySize, x[1], kAnySize});
  const Shape indices = require_shape(inputs, kIndices, "group_indices", {x[0], kAnySize});
  const int64_t columns = weights[transposed ? 1 : 2];
  check_optional_shape(inputs, kBias, "bias", {weights[0], columns});
  return {{x[0], indices[1], columns}};
}

void GroupedMatMul::reference(const Inputs& inputs, Outputs& outputs) const {
  if (outputs[0].size() == 0) return;
  const int64_t groups = inputs.shape(kWeights)[0];
  const int64_t depth = inputs.shape(kRows)[1];
  const int64_t choices = outputs.shape(0)[1];
  const int64_t columns = outputs.shape(0)[2];
  std::vector<Ints> results_of(groups);
  for (int64_t result = 0; result < inputs[kIndices].size(); ++result) {
    const auto group = inputs[kIndices].at<int64_t>(result);
    if (group < 0 || group >= groups) throw ModelError("group index {} is out of range for {} groups", group, groups);
    results_of[group].push_back(result);
  }

  const BlockAccess read_weights =
      matrix_reader(inputs[kWeights], Layout::dense(inputs.shape(kWeights)).permuted(weight_order()));
  parallel_for(groups, 1, [&](int64_t begin, int64_t end) {
    for (int64_t group = begin; group < end; ++group) {
      if (results_of[group].empty()) continue;
      Doubles weights(depth * columns);
      if (depth > 0) read_weights({group, 0, depth, 0, columns}, weights);
      Doubles row(depth);
      for (const int64_t result : results_of[group]) {
        Doubles sums(columns);
        if (inputs.has(kBias)) inputs[kBias].read<double>(group * columns, sums);
        inputs[kRows].read<double>(result / choices * depth, row);
        multiply_add(1, columns, depth, row.data(), weights.data(), sums.data());
        outputs[0].write<double>(result * columns, sums);
      }
    }
  });
}

ORTX_OP(GroupedMatMul, "GroupedMatMul", {29});

}  // namespace ortx
