// ONNX Runtime's C interface, with exceptions on our side of it and statuses on the other.
#pragma once

#include <onnxruntime_c_api.h>

#include <functional>
#include <vector>

#include "engine/support/error.h"
#include "engine/values/tensor.h"

namespace ortx::plugin {

// False if this ONNX Runtime is older than the headers. Nothing else here may then be used.
bool connect(const OrtApiBase& base, const OrtLogger* logger);
const OrtApi& api();
const OrtEpApi& ep_api();
bool is_at_least(int minor, int patch = 0);  // Whether this ONNX Runtime is 1.minor.patch or later.

void warn(const std::string& message);
void check(OrtStatus* status);  // Throws ModelError.

struct Terminated : Error {
  Terminated() : Error("Exiting due to terminate flag being set to true.") {}  // ONNX Runtime's own words.
};

// Every function that ONNX Runtime calls does its work through this. It leaves the caller's GPU current.
OrtStatus* guarded(const std::function<void()>& work) noexcept;

// The result of a getter whose last argument receives it.
template <class Result, class Object>
Result get(OrtStatus* (*getter)(Object, Result*) noexcept, std::type_identity_t<Object> object) {
  Result result{};
  check(getter(object, &result));
  return result;
}

template <class Item, class Object>
std::vector<const Item*> list(OrtStatus* (*count)(const Object*, size_t*) noexcept,
                              OrtStatus* (*fill)(const Object*, const Item**, size_t) noexcept, const Object* object) {
  std::vector<const Item*> items(get(count, object));
  if (!items.empty()) check(fill(object, items.data(), items.size()));
  return items;
}

DType dtype_of(ONNXTensorElementDataType type);  // Throws ModelError for one that ortx lacks.

// The value's own elements, wherever they are. It must outlive the tensor.
Tensor borrow(const OrtValue* value);
Tensor copy_on_host(const Tensor& tensor);  // Of one that is there too.

}  // namespace ortx::plugin
