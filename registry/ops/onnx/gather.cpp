#include "registry/ops/onnx/gather.h"

#include <algorithm>
#include <utility>

namespace ortx {

int64_t normalize_index(int64_t index, int64_t size) {
  if (index < -size || index >= size) throw ModelError("index {} is out of range for an axis of size {}", index, size);
  return index < 0 ? index + size : index;
}

void check_element_indices(const Shape& data, const Shape& indices, int64_t axis) {
  axis = normalize_axis(axis, rank_of(data));
  bool fits = indices.size() == data.size();
  for (int64_t other = 0; fits && other < rank_of(data); ++other) fits = other == axis || indices[other] <= data[other];
  if (!fits)
    throw ModelError("the indices {} must have the rank of the data {}, and be no larger except along axis {}",
                     describe(indices), describe(data), axis);
}

Ints element_offsets(const Shape& data, const Tensor& indices, int64_t axis) {
  axis = normalize_axis(axis, rank_of(data));
  Layout others{indices.shape(), Layout::dense(data).strides};
  const int64_t stride = std::exchange(others.strides[axis], 0);
  Ints offsets = indices.to<int64_t>();
  for (int64_t i = 0; i < indices.size(); ++i)
    offsets[i] = others.offset_of(i) + normalize_index(offsets[i], data[axis]) * stride;
  return offsets;
}

Shape picked_slices_shape(const Shape& data, const Shape& indices, int64_t batch_axes) {
  if (indices.empty()) throw ModelError("the indices must have at least one axis");
  if (batch_axes < 0 || batch_axes >= rank_of(indices) || batch_axes > rank_of(data) ||
      !std::equal(data.begin(), data.begin() + batch_axes, indices.begin()))
    throw ModelError("the data {} and the indices {} do not share {} batch axes", describe(data), describe(indices),
                     batch_axes);
  if (indices.back() > rank_of(data) - batch_axes)
    throw ModelError("each index has {} coordinates, but the data {} has only {} axes to index", indices.back(),
                     describe(data), rank_of(data) - batch_axes);
  Shape result(indices.begin(), indices.end() - 1);
  result.insert(result.end(), data.begin() + batch_axes + indices.back(), data.end());
  return result;
}

Ints slice_offsets(const Shape& data, const Tensor& indices, int64_t batch_axes) {
  const int64_t depth = indices.shape().back();
  const int64_t per_batch = element_count(indices.shape(), batch_axes, indices.rank() - 1);
  Ints offsets(element_count(indices.shape(), 0, indices.rank() - 1));
  for (int64_t i = 0; i < std::ssize(offsets); ++i) {
    offsets[i] = i / per_batch;
    for (int64_t k = 0; k < depth; ++k) {
      const int64_t size = data[batch_axes + k];
      offsets[i] = offsets[i] * size + normalize_index(indices.at<int64_t>(i * depth + k), size);
    }
  }
  return offsets;
}

Shapes Gather::shapes(const Inputs& inputs) const {
  Shape result = inputs.shape(0);
  const auto place = result.erase(result.begin() + normalize_axis(axis, rank_of(result)));
  result.insert(place, inputs.shape(1).begin(), inputs.shape(1).end());
  return {result};
}

void Gather::reference(const Inputs& inputs, Outputs& outputs) const {
  if (outputs[0].size() == 0) return;
  const Rows rows = rows_along(inputs.shape(0), axis);
  const Ints indices = inputs[1].to<int64_t>();
  int64_t next = 0;
  for (int64_t outer = 0; outer < rows.outer; ++outer)
    for (const int64_t index : indices) {
      const int64_t source = outer * rows.length + normalize_index(index, rows.length);
      copy_elements(inputs[0], source * rows.inner, outputs[0], next++ * rows.inner, rows.inner);
    }
}

Shapes GatherElements::shapes(const Inputs& inputs) const {
  check_element_indices(inputs.shape(0), inputs.shape(1), axis);
  return {inputs.shape(1)};
}

void GatherElements::reference(const Inputs& inputs, Outputs& outputs) const {
  int64_t next = 0;
  for (const int64_t offset : element_offsets(inputs.shape(0), inputs[1], axis))
    copy_elements(inputs[0], offset, outputs[0], next++);
}

void GatherND::reference(const Inputs& inputs, Outputs& outputs) const {
  if (outputs[0].size() == 0) return;
  const int64_t slice = element_count(inputs.shape(0), batch_axes + inputs.shape(1).back(), inputs[0].rank());
  int64_t next = 0;
  for (const int64_t offset : slice_offsets(inputs.shape(0), inputs[1], batch_axes))
    copy_elements(inputs[0], offset * slice, outputs[0], next++ * slice, slice);
}

ORTX_OP(Gather, "Gather", {1, 11, 13});
ORTX_OP(GatherElements, "GatherElements", {11, 13});
ORTX_OP(GatherND, "GatherND", {11, 12, 13, 29});

}  // namespace ortx
