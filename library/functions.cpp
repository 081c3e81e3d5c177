// The functions of ortx.h. Each checks its arguments, and sets its results only once nothing more can fail.
#include <cstring>

#include "engine/onnx/import.h"
#include "engine/support/limits.h"
#include "library/handles.h"
#include "library/status.h"
#include "registry/op.h"

namespace ortx::library {
namespace {

constexpr int32_t kMostAxes = 1024;

template <class T>
T& required(T* pointer, std::string_view name) {
  if (pointer == nullptr) throw BadArgument("`{}` is NULL", name);
  return *pointer;
}

template <class Handle>
bool has_tag(const Handle* handle) {
  return std::memcmp(static_cast<const void*>(handle), &Handle::kTag, sizeof Handle::kTag) == 0;
}

template <class Handle>
Handle& opened(Handle* handle, std::string_view name) {
  if (!has_tag(&required(handle, name))) throw BadArgument("`{}` is not an {}", name, Handle::kName);
  return *handle;
}

template <class Handle>
void free_handle(Handle* handle) {
  const cuda::CallersContext callers;
  if (handle != nullptr && has_tag(handle)) delete handle;
}

Tensor declare(int32_t type, int32_t rank, const int64_t* shape) {
  if (dtype_from_onnx(type) == DType::string) throw BadArgument("the library has no tensors of strings");
  if (rank < 0 || rank > kMostAxes) throw BadArgument("`rank` is {}, but must be from 0 to {}", rank, kMostAxes);
  if (rank > 0) required(shape, "shape");
  return Tensor::placeholder(dtype_from_onnx(type), Ints(shape, shape + rank));
}

Tensor allocate_pinned(cuda::Backend& backend, const Tensor& declared) {
  // Pinning more than the machine has would stall it before the driver gave up.
  const int64_t bytes = declared.byte_size();
  const cuda::Allocation memory = bytes <= limits().tensor_bytes ? backend.allocate_pinned(bytes) : nullptr;
  if (!memory) throw cuda::OutOfMemory("out of pinned host memory for a {} tensor", describe(declared));
  std::memset(memory.get(), 0, bytes);
  return {declared.type(), declared.shape(), memory};
}

ortx_status load(const char* const* options, ortx_model** model, const std::function<Model()>& import) {
  ModelOptions parsed;
  if (const ortx_status status = guarded([&] { parsed = read_model_options(options); }); status != ORTX_OK)
    return status;
  return guarded(
      [&] {
        ortx_model*& result = required(model, "model");
        result = new ortx_model(std::make_shared<LoadedModel>(import, std::move(parsed)));
      },
      ORTX_BAD_FILE);
}

Values values_of(std::string_view kind, ortx_tensor* const* tensors, size_t count, const std::vector<Port>& ports,
                 std::optional<int> gpu) {
  if (count != ports.size()) throw BadArgument("the model has {} {}s, but was given {}", ports.size(), kind, count);
  if (count > 0 && tensors == nullptr) throw BadArgument("`{}s` is NULL", kind);
  Values values(count);
  for (size_t i = 0; i < count; ++i) {
    if (tensors[i] == nullptr) continue;
    if (!has_tag(tensors[i])) throw BadArgument("{} \"{}\" is not an ortx_tensor", kind, ports[i].name);
    if (const int32_t device = tensors[i]->info.device; device != ORTX_HOST && device != gpu)
      throw BadArgument("{} \"{}\" is on cuda:{}, but the model runs on {}", kind, ports[i].name, device,
                        gpu ? fmt::format("cuda:{}", *gpu) : "the CPU");
    values[i] = tensors[i]->tensor;
  }
  return values;
}

}  // namespace
}  // namespace ortx::library

using namespace ortx;
using namespace ortx::library;

const char* ortx_version() { return ORTX_VERSION; }

ortx_status ortx_tensor_wrap(void* data, size_t bytes, int32_t device, int32_t type, int32_t rank, const int64_t* shape,
                             ortx_tensor** tensor) {
  return guarded([&] {
    ortx_tensor*& result = required(tensor, "tensor");
    const Tensor declared = declare(type, rank, shape);
    if (device < ORTX_HOST) throw BadArgument("`device` is {}, which is neither ORTX_HOST nor a GPU", device);
    if (std::cmp_less(bytes, declared.byte_size()))
      throw BadArgument("{} takes {} bytes, but was given {}", describe(declared), declared.byte_size(), bytes);
    if (data == nullptr && declared.size() > 0) throw BadArgument("`data` is NULL");

    const std::shared_ptr<std::byte> borrowed(std::shared_ptr<void>(), static_cast<std::byte*>(data));
    const Place place = device == ORTX_HOST ? Place::host : Place::device;
    result = new ortx_tensor({declared.type(), declared.shape(), borrowed, place}, device);
  });
}

ortx_status ortx_tensor_allocate(ortx_model* model, int32_t type, int32_t rank, const int64_t* shape,
                                 ortx_tensor** tensor) {
  return guarded([&] {
    ortx_tensor*& result = required(tensor, "tensor");
    cuda::Backend* backend = opened(model, "model").loaded->backend();
    const Tensor declared = declare(type, rank, shape);
    result = new ortx_tensor(backend ? allocate_pinned(*backend, declared) : Tensor(declared.type(), declared.shape()),
                             ORTX_HOST);
  });
}

ortx_status ortx_tensor_describe(const ortx_tensor* tensor, const ortx_tensor_info** info) {
  return guarded([&] { required(info, "info") = &opened(tensor, "tensor").info; });
}

void ortx_tensor_free(ortx_tensor* tensor) { free_handle(tensor); }

ortx_status ortx_model_load(const char* path, const char* const* options, ortx_model** model) {
  if (path == nullptr) return guarded([&] { required(path, "path"); });
  return load(options, model, [path] { return import_model(path, operator_table()); });
}

ortx_status ortx_model_load_bytes(const void* data, size_t bytes, const char* const* options, ortx_model** model) {
  const auto* text = static_cast<const char*>(data);
  if (text == nullptr) return guarded([&] { required(text, "data"); });
  return load(options, model, [text, bytes] { return import_model_bytes({text, bytes}, operator_table()); });
}

ortx_status ortx_model_describe(const ortx_model* model, const ortx_model_info** info) {
  return guarded([&] { required(info, "info") = &opened(model, "model").info; });
}

ortx_status ortx_model_next_warning(ortx_model* model, const char** warning) {
  return guarded([&] {
    const char*& result = required(warning, "warning");
    result = opened(model, "model").loaded->warnings().next();
  });
}

void ortx_model_free(ortx_model* model) { free_handle(model); }

ortx_status ortx_context_create(ortx_model* model, const char* const* options, ortx_context** context) {
  return guarded([&] {
    ortx_context*& result = required(context, "context");
    const std::shared_ptr<LoadedModel>& loaded = opened(model, "model").loaded;
    result = new ortx_context{.context{loaded, read_context_options(options, loaded->model())}};
  });
}

ortx_status ortx_context_reset(ortx_context* context) {
  return guarded([&] { opened(context, "context").context.reset(); });
}

ortx_status ortx_context_read_state(ortx_context* context, size_t output, ortx_tensor** tensor) {
  return guarded([&] {
    ortx_tensor*& result = required(tensor, "tensor");
    result = new ortx_tensor(opened(context, "context").context.read_state(output), ORTX_HOST);
  });
}

void ortx_context_free(ortx_context* context) { free_handle(context); }

ortx_status ortx_run(ortx_context* context, ortx_tensor* const* inputs, size_t input_count, ortx_tensor** outputs,
                     size_t output_count, void* stream) {
  return guarded([&] {
    Context& runner = opened(context, "context").context;
    const Model& model = runner.model().model();
    const std::optional<int> gpu = runner.model().gpu_index();
    const Values given = values_of("input", inputs, input_count, model.inputs, gpu);
    const Values results = runner.run(given, values_of("output", outputs, output_count, model.outputs, gpu), stream);

    std::vector<std::unique_ptr<ortx_tensor>> made(output_count);
    for (size_t i = 0; i < output_count; ++i)
      if (outputs[i] == nullptr && results[i].is_tensor())
        made[i] = std::make_unique<ortx_tensor>(results[i].tensor(), results[i].tensor().on_host() ? ORTX_HOST : *gpu);
    for (size_t i = 0; i < output_count; ++i)
      if (made[i]) outputs[i] = made[i].release();
  });
}

ortx_status ortx_wait(ortx_context* context) {
  return guarded([&] { opened(context, "context").context.wait(); });
}
