#include "plugin/ort_api.h"

#include "cuda_ops/runtime/callers_context.h"
#include "engine/support/log.h"
#include "engine/support/parse.h"

namespace ortx::plugin {
namespace {

struct Connection {
  const OrtApi* api = nullptr;
  const OrtEpApi* ep_api = nullptr;
  const OrtLogger* logger = nullptr;
  Ints version;
} connection;

void log(OrtLoggingLevel level, const std::string& message) {
  api().ReleaseStatus(api().Logger_LogMessage(connection.logger, level, message.c_str(), "ortx", 0, "plugin"));
}

}  // namespace

bool connect(const OrtApiBase& base, const OrtLogger* logger) {
  const OrtApi* functions = base.GetApi(ORT_API_VERSION);
  if (!functions) return false;
  Ints version;
  for (const std::string& part : split_list(base.GetVersionString(), "."))
    version.push_back(to_number<int64_t>(part).value_or(0));
  connection = {functions, functions->GetEpApi(), logger, std::move(version)};
  return true;
}

const OrtApi& api() { return *connection.api; }
const OrtEpApi& ep_api() { return *connection.ep_api; }
bool is_at_least(int minor, int patch) { return connection.version >= Ints{1, minor, patch}; }

void warn(const std::string& message) { log(ORT_LOGGING_LEVEL_WARNING, message); }

void check(OrtStatus* status) {
  if (!status) return;
  const std::unique_ptr<OrtStatus, decltype(api().ReleaseStatus)> owner(status, api().ReleaseStatus);
  throw ModelError("{}", api().GetErrorMessage(status));
}

OrtStatus* guarded(const std::function<void()>& work) noexcept {
  const cuda::CallersContext callers;
  try {
    work();
    return nullptr;
  } catch (const Terminated& error) {
    return api().CreateStatus(ORT_FAIL, error.what());
  } catch (const ModelError& error) {
    return api().CreateStatus(ORT_INVALID_ARGUMENT, error.what());
  } catch (const UnsupportedError& error) {
    return api().CreateStatus(ORT_NOT_IMPLEMENTED, error.what());
  } catch (const std::exception& error) {
    return api().CreateStatus(ORT_EP_FAIL, error.what());
  }
}

// ONNX Runtime took up three types in another order than ONNX, and so numbers them differently.
DType dtype_of(ONNXTensorElementDataType type) {
  constexpr int kFloat8E8M0 = ONNX_TENSOR_ELEMENT_DATA_TYPE_INT2 + 1;
  switch (static_cast<int>(type)) {
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2: return DType::u2;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT2: return DType::i2;
    case kFloat8E8M0: return DType::f8e8m0;
    default: return dtype_from_onnx(type);
  }
}

Tensor borrow(const OrtValue* value) {
  ONNXTensorElementDataType type{};
  const int64_t* sizes = nullptr;
  size_t rank = 0;
  check(api().GetTensorElementTypeAndShapeDataReference(value, &type, &sizes, &rank));
  if (type == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING) throw UnsupportedError("strings stay on the CPU");
  auto* data = static_cast<std::byte*>(const_cast<void*>(get(api().GetTensorData, value)));
  const bool on_host =
      ep_api().MemoryDevice_GetDeviceType(ep_api().Value_GetMemoryDevice(value)) == OrtMemoryInfoDeviceType_CPU;
  Shape shape(sizes, sizes + rank);
  if (!data && element_count(shape) > 0)
    throw MachineError("out of GPU memory for a tensor of shape {}", describe(shape));
  return {dtype_of(type), std::move(shape), {std::shared_ptr<void>(), data}, on_host ? Place::host : Place::device};
}

Tensor copy_on_host(const Tensor& tensor) {
  Tensor copy(tensor.type(), tensor.shape());
  std::copy_n(tensor.bytes(), tensor.byte_size(), copy.bytes());
  return copy;
}

}  // namespace ortx::plugin

// The engine logs to ONNX Runtime's default logger.
void ortx::write_log(LogLevel level, fmt::string_view format, fmt::format_args args) {
  const OrtLoggingLevel severity = level == LogLevel::info ? ORT_LOGGING_LEVEL_INFO : ORT_LOGGING_LEVEL_VERBOSE;
  if (severity >= plugin::get(plugin::api().Logger_GetLoggingSeverityLevel, plugin::connection.logger))
    plugin::log(severity, fmt::vformat(format, args));
}
