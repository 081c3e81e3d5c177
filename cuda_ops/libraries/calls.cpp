#include "cuda_ops/libraries/calls.h"

namespace ortx::cuda {

Verdict sizes_suit_libraries(const Problem& problem) {
  for (const Operands* operands : {&problem.inputs(), &problem.outputs()})
    for (const Tensor& tensor : operands->all())
      if (is_float(tensor.type()) && (tensor.size() == 0 || tensor.size() > INT32_MAX))
        return no("an operand is {}", describe(tensor));
  for (size_t i = 1; i < problem.outputs().size(); ++i)
    if (problem.outputs().has(i)) return no("it gives only the first output");
  return yes();
}

void call_plan(Launcher& gpu, std::string_view library, std::string_view function, const LibraryPlan& plan,
               std::vector<Array> arrays) {
  arrays.push_back(plan.workspace_bytes > 0 ? gpu.scratch(DType::u8, Shape{plan.workspace_bytes}) : Array{});
  gpu.call(library, function, arrays, plan.call);
}

void finish_output(Launcher& gpu, const Array& result, const Expression& epilogue) {
  if (epilogue.statements.empty() && result.type == gpu.stored_output_type(0)) return gpu.set_output(0, result);
  const Ints order = gpu.wants_row_major(0) ? iota(result.rank()) : result.layout.order();
  launch_expression(epilogue.applied_to({result}), gpu.stored_output(0, order), gpu);
}

Ints image_order(const Array& image) {
  return image.layout.strides[1] == 1 && image.shape()[1] > 1 ? channels_last_order(image.rank()) : iota(image.rank());
}

Array with_two_spatial_axes(const Array& image, const Ints& order) {
  if (image.rank() > 3) return image;
  const Shape& shape = image.shape();
  Layout layout = Layout::dense({shape[0], shape[1], 1, shape[2]}, order == iota(3) ? iota(4) : channels_last_order(4));
  layout.offset = image.layout.offset;
  return image.with(layout);
}

Ints with_two_spatial_axes(Ints values, int64_t filler) {
  if (values.size() == 1) values.insert(values.begin(), filler);
  return values;
}

}  // namespace ortx::cuda
