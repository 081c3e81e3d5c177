#include "library/handles.h"

ortx_tensor::ortx_tensor(ortx::Tensor tensor, int32_t device)
    : tensor(std::move(tensor)),
      shape(this->tensor.shape()),
      info{.data = this->tensor.bytes(),
           .bytes = static_cast<size_t>(this->tensor.byte_size()),
           .device = device,
           .type = static_cast<int32_t>(this->tensor.type()),
           .rank = static_cast<int32_t>(shape.size()),
           .shape = shape.data()} {}

ortx_model::ortx_model(std::shared_ptr<ortx::library::LoadedModel> loaded) : loaded(std::move(loaded)) {
  const ortx::Model& model = this->loaded->model();
  for (const auto* declared_ports : {&model.inputs, &model.outputs})
    for (const ortx::Port& declared : *declared_ports) {
      Port& ours = ports.emplace_back();
      for (size_t axis = 0; declared.shape && axis < declared.shape->size(); ++axis) {
        ours.shape.push_back((*declared.shape)[axis].size.value_or(-1));
        ours.axis_names.push_back((*declared.shape)[axis].name.c_str());
      }
      ours.port = {.name = declared.name.c_str(),
                   .type = static_cast<int32_t>(declared.type.element),
                   .rank = declared.shape ? static_cast<int32_t>(ours.shape.size()) : -1,
                   .shape = ours.shape.data(),
                   .axis_names = ours.axis_names.data()};
      port_addresses.push_back(&ours.port);
    }

  info = {.device = this->loaded->gpu_index().value_or(ORTX_HOST),
          .input_count = model.inputs.size(),
          .inputs = port_addresses.data(),
          .output_count = model.outputs.size(),
          .outputs = port_addresses.data() + model.inputs.size()};
}
