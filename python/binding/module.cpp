// ortx._native: the C library, handle for handle. ortx/_native.pyi has the types.
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <bit>

#include "binding/tensor.h"

namespace ortx::python {
namespace {

using Options = std::vector<nb::bytes>;

const char* c_string(const nb::bytes& bytes) {
  if (std::strlen(bytes.c_str()) != bytes.size()) throw nb::value_error("a path or an option holds a null character");
  return bytes.c_str();
}

std::vector<const char*> c_list(const Options& options) {
  std::vector<const char*> list;
  for (const nb::bytes& option : options) list.push_back(c_string(option));
  list.push_back(nullptr);
  return list;
}

nb::list describe_ports(const ortx_port* const* ports, size_t count) {
  nb::list result;
  for (size_t i = 0; i < count; ++i) {
    const ortx_port& port = *ports[i];
    nb::list axes;
    for (int32_t axis = 0; axis < port.rank; ++axis) {
      const char* name = port.axis_names[axis];
      axes.append(port.shape[axis] >= 0 ? nb::cast(port.shape[axis]) : *name != '\0' ? text(name) : nb::none());
    }
    result.append(nb::make_tuple(text(port.name), port.type, port.rank < 0 ? nb::none() : nb::object(nb::tuple(axes))));
  }
  return result;
}

struct Model {
  Model(const nb::bytes& source, bool is_path, const Options& options) {
    const std::vector<const char*> list = c_list(options);
    const char* data = is_path ? c_string(source) : source.c_str();
    const size_t bytes = source.size();
    ortx_model* loaded = nullptr;
    check_without_gil([&] {
      return is_path ? ortx_model_load(data, list.data(), &loaded)
                     : ortx_model_load_bytes(data, bytes, list.data(), &loaded);
    });
    handle.reset(loaded);
    check(ortx_model_describe(loaded, &info));
  }

  nb::object next_warning() const {
    const char* warning = nullptr;
    check(ortx_model_next_warning(handle.get(), &warning));
    return warning != nullptr ? text(warning) : nb::none();
  }

  Tensor allocate(int32_t type, const std::vector<int64_t>& shape) const {
    ortx_tensor* tensor = nullptr;
    const auto rank = static_cast<int32_t>(shape.size());
    check_without_gil([&] { return ortx_tensor_allocate(handle.get(), type, rank, shape.data(), &tensor); });
    return Tensor(tensor);
  }

  std::unique_ptr<ortx_model, void (*)(ortx_model*)> handle{nullptr, ortx_model_free};
  const ortx_model_info* info = nullptr;
};

std::vector<ortx_tensor*> handles_of(const nb::list& tensors) {
  std::vector<ortx_tensor*> handles;
  handles.reserve(tensors.size());
  for (const nb::handle tensor : tensors)
    handles.push_back(tensor.is_none() ? nullptr : nb::cast<const Tensor&>(tensor).handle());
  return handles;
}

struct Context {
  Context(const Model& model, const Options& options) {
    std::vector<const char*> list = c_list(options);
    list.insert(list.begin(), "wait=1");
    ortx_context* made = nullptr;
    check_without_gil([&] { return ortx_context_create(model.handle.get(), list.data(), &made); });
    handle.reset(made);
  }

  // It waits, so that a fault is raised by the call that caused it, and the inputs need be kept no longer.
  nb::list run(const nb::list& inputs, const nb::list& outputs, uintptr_t stream) const {
    const std::vector<ortx_tensor*> sources = handles_of(inputs);
    const std::vector<ortx_tensor*> given = handles_of(outputs);
    std::vector<ortx_tensor*> targets = given;
    check_without_gil([&] {
      return ortx_run(handle.get(), sources.data(), sources.size(), targets.data(), targets.size(),
                      std::bit_cast<void*>(stream));
    });

    nb::list made;
    for (size_t i = 0; i < targets.size(); ++i)
      made.append(targets[i] == given[i] ? nb::none() : nb::cast(Tensor(targets[i])));
    return made;
  }

  void reset() const {
    check_without_gil([&] { return ortx_context_reset(handle.get()); });
  }

  Tensor read_state(size_t output) const {
    ortx_tensor* tensor = nullptr;
    check_without_gil([&] { return ortx_context_read_state(handle.get(), output, &tensor); });
    return Tensor(tensor);
  }

  std::unique_ptr<ortx_context, void (*)(ortx_context*)> handle{nullptr, ortx_context_free};
};

void bind_tensor(nb::module_& module) {
  nb::class_<Tensor>(module, "Tensor")
      .def_static("wrap", &Tensor::wrap)
      .def_static("from_exchange", &Tensor::from_exchange)
      .def_static("from_capsule", &Tensor::from_capsule)
      .def("to_exchange", &Tensor::to_exchange)
      .def("to_capsule", &Tensor::to_capsule)
      .def_prop_ro("stream", &Tensor::stream)
      .def_prop_ro("address", [](const Tensor& self) { return reinterpret_cast<uintptr_t>(self.info().data); })
      .def_prop_ro("bytes", [](const Tensor& self) { return self.info().bytes; })
      .def_prop_ro("device", [](const Tensor& self) { return self.info().device; })
      .def_prop_ro("type", [](const Tensor& self) { return self.info().type; })
      .def_prop_ro("shape", [](const Tensor& self) {
        return std::vector<int64_t>(self.info().shape, self.info().shape + self.info().rank);
      });
}

void bind(nb::module_& module) {
  nb::set_leak_warnings(false);  // They would print at exit, for any model that a global still holds.
  bind_tensor(module);
  nb::class_<Model>(module, "Model")
      .def(nb::init<const nb::bytes&, bool, const Options&>())
      .def("next_warning", &Model::next_warning)
      .def("allocate", &Model::allocate)
      .def_prop_ro("device", [](const Model& self) { return self.info->device; })
      .def_prop_ro("inputs",
                   [](const Model& self) { return describe_ports(self.info->inputs, self.info->input_count); })
      .def_prop_ro("outputs",
                   [](const Model& self) { return describe_ports(self.info->outputs, self.info->output_count); });
  nb::class_<Context>(module, "Context")
      .def(nb::init<const Model&, const Options&>())
      .def("run", &Context::run)
      .def("reset", &Context::reset)
      .def("read_state", &Context::read_state);
}

}  // namespace
}  // namespace ortx::python

NB_MODULE(_native, module) { ortx::python::bind(module); }
