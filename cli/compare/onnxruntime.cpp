#include "cli/compare/onnxruntime.h"

#include <onnxruntime/core/session/onnxruntime_c_api.h>

#include <algorithm>
#include <cstring>

#include "cli/common/load_model.h"
#include "cli/compare/find_onnxruntime.h"
#include "cuda_ops/runtime/shared_library.h"
#include "engine/files/mapped_file.h"
#include "engine/onnx/extra_outputs.h"
#include "engine/support/log.h"

namespace ortx::cli {
namespace {

namespace fs = std::filesystem;

constexpr uint32_t kApiVersion = 14;  // The oldest with all that is called here, so that old releases serve too.

template <class Object>
using Owned = std::shared_ptr<Object>;

std::vector<const char*> c_strings(const Strings& texts) {
  std::vector<const char*> pointers;
  for (const std::string& text : texts) pointers.push_back(text.c_str());
  return pointers;
}

}  // namespace

struct OnnxRuntime::Library {
  const OrtApi* api = nullptr;
  std::string version;
  Owned<OrtEnv> environment;
  OrtAllocator* allocator = nullptr;

  void check(OrtStatus* status) const {
    if (!status) return;
    const Owned<OrtStatus> owned(status, api->ReleaseStatus);
    const std::string_view message = api->GetErrorMessage(status);
    if (api->GetErrorCode(status) == ORT_NOT_IMPLEMENTED)
      throw UnsupportedError("onnxruntime {}: {}", version, message);
    throw ModelError("onnxruntime {}: {}", version, message.substr(0, message.find_last_not_of('\n') + 1));
  }

  // Calls a function whose last argument receives its result.
  template <class Result, class Function, class... Args>
  Result get(Function function, Args... args) const {
    Result result{};
    check(function(args..., &result));
    return result;
  }

  Owned<OrtValue> own(OrtValue* value) const { return {value, api->ReleaseValue}; }

  Owned<OrtValue> send(const Tensor& tensor) const {
    const Ints shape(tensor.shape().begin(), tensor.shape().end());
    Owned<OrtValue> value = own(get<OrtValue*>(api->CreateTensorAsOrtValue, allocator, shape.data(), shape.size(),
                                               static_cast<ONNXTensorElementDataType>(tensor.type())));
    if (tensor.type() == DType::string) {
      for (int64_t i = 0; i < tensor.size(); ++i)
        check(api->FillStringTensorElement(value.get(), tensor.strings()[i].c_str(), i));
    } else if (tensor.size() > 0) {
      std::memcpy(get<void*>(api->GetTensorMutableData, value.get()), tensor.bytes(), tensor.byte_size());
    }
    return value;
  }

  Owned<OrtValue> send_sequence(std::span<const Tensor> tensors) const {
    std::vector<Owned<OrtValue>> items;
    std::vector<const OrtValue*> pointers;
    for (const Tensor& tensor : tensors) pointers.push_back(items.emplace_back(send(tensor)).get());
    return own(get<OrtValue*>(api->CreateValue, pointers.data(), pointers.size(), ONNX_TYPE_SEQUENCE));
  }

  Tensor receive_tensor(OrtValue* value) const {
    const Owned<OrtTensorTypeAndShapeInfo> form(get<OrtTensorTypeAndShapeInfo*>(api->GetTensorTypeAndShape, value),
                                                api->ReleaseTensorTypeAndShapeInfo);
    Ints sizes(get<size_t>(api->GetDimensionsCount, form.get()));
    check(api->GetDimensions(form.get(), sizes.data(), sizes.size()));
    Tensor tensor(dtype_from_onnx(get<ONNXTensorElementDataType>(api->GetTensorElementType, form.get())),
                  Shape(sizes.begin(), sizes.end()));
    if (tensor.type() == DType::string) {
      for (int64_t i = 0; i < tensor.size(); ++i) {
        std::string& text = tensor.strings()[i];
        text.resize(get<size_t>(api->GetStringTensorElementLength, value, static_cast<size_t>(i)));
        check(api->GetStringTensorElement(value, text.size(), i, text.data()));
      }
    } else if (tensor.size() > 0) {
      std::memcpy(tensor.bytes(), get<void*>(api->GetTensorMutableData, value), tensor.byte_size());
    }
    return tensor;
  }

  Value receive(OrtValue* value) const {
    if (!value || get<int>(api->HasValue, value) == 0) return {};
    if (get<int>(api->IsTensor, value) != 0) return receive_tensor(value);
    Tensors items;
    for (int i = 0; std::cmp_less(i, get<size_t>(api->GetValueCount, value)); ++i)
      items.push_back(receive_tensor(own(get<OrtValue*>(api->GetValue, value, i, allocator)).get()));
    return Value::sequence_of(std::move(items));
  }
};

OnnxRuntime::OnnxRuntime(const std::string& library) : library_(std::make_shared<Library>()) {
  setenv("ORT_DISABLE_TELEMETRY", "1", 0);
  const cuda::SharedLibrary file(find_onnxruntime(library),
                                 "pip install onnxruntime, or give --against onnxruntime=LIBRARY");
  log_info("ONNX Runtime is {}", file.path().string());
  const OrtApiBase& base = *file.function<decltype(OrtGetApiBase)>("OrtGetApiBase")();
  Library& ort = *library_;
  ort.version = base.GetVersionString();
  ort.api = base.GetApi(kApiVersion);
  if (!ort.api) throw MachineError("onnxruntime {} is too old: 1.{} or later is needed", ort.version, kApiVersion);

  ort.environment = {ort.get<OrtEnv*>(ort.api->CreateEnv, ORT_LOGGING_LEVEL_FATAL, "ortx"), ort.api->ReleaseEnv};
  ort.check(ort.api->DisableTelemetryEvents(ort.environment.get()));
  ort.allocator = ort.get<OrtAllocator*>(ort.api->GetAllocatorWithDefaultOptions);
}

std::string OnnxRuntime::name() const { return "onnxruntime " + library_->version; }

struct OnnxRuntime::Session::State {
  std::shared_ptr<Library> library;
  Owned<OrtSession> session;
  Strings inputs;
  Strings outputs;
};

OnnxRuntime::Session::Session(const OnnxRuntime& runtime, const fs::path& path, const Model& model, Strings outputs)
    : state_(std::make_shared<State>(runtime.library_, nullptr, names_of(model.inputs), std::move(outputs))) {
  const Library& ort = *runtime.library_;
  const OrtApi& api = *ort.api;
  const Owned<OrtSessionOptions> options(ort.get<OrtSessionOptions*>(api.CreateSessionOptions),
                                         api.ReleaseSessionOptions);
  // Its idle threads would spin while ortx has its turn.
  ort.check(api.AddSessionConfigEntry(options.get(), "session.intra_op.allow_spinning", "0"));

  Strings inner = state_->outputs;
  std::erase_if(inner, [&](const std::string& name) { return std::ranges::count(model.outputs, name, &Port::name); });
  if (inner.empty()) {
    state_->session = {ort.get<OrtSession*>(api.CreateSession, ort.environment.get(), path.c_str(), options.get()),
                       api.ReleaseSession};
    return;
  }
  const std::string bytes = std::string(MappedFile(path).text()) + extra_outputs(inner);
  ort.check(api.AddSessionConfigEntry(options.get(), "session.model_external_initializers_file_folder_path",
                                      fs::absolute(path).parent_path().c_str()));
  state_->session = {ort.get<OrtSession*>(api.CreateSessionFromArray, ort.environment.get(), bytes.data(), bytes.size(),
                                          options.get()),
                     api.ReleaseSession};
}

Values OnnxRuntime::Session::run(const Values& inputs) const {
  const Library& ort = *state_->library;
  std::vector<Owned<OrtValue>> owned;
  std::vector<const OrtValue*> sent;
  std::vector<const char*> names;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].is_none()) continue;
    owned.push_back(inputs[i].is_tensor() ? ort.send(inputs[i].tensor()) : ort.send_sequence(inputs[i].sequence()));
    sent.push_back(owned.back().get());
    names.push_back(state_->inputs[i].c_str());
  }

  std::vector<OrtValue*> results(state_->outputs.size());
  ort.check(ort.api->Run(state_->session.get(), nullptr, names.data(), sent.data(), sent.size(),
                         c_strings(state_->outputs).data(), results.size(), results.data()));
  for (OrtValue* result : results) owned.push_back(ort.own(result));
  Values values;
  for (OrtValue* result : results) values.push_back(ort.receive(result));
  return values;
}

}  // namespace ortx::cli
