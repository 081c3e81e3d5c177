#include "binding/tensor.h"

#include <dlpack/dlpack.h>

#include <algorithm>
#include <array>
#include <bit>

namespace ortx::python {
namespace {

struct ElementType {
  int32_t onnx;
  uint8_t code;
  uint8_t bits;
};

constexpr std::array<ElementType, 20> kElementTypes{{
    {ORTX_FLOAT32, kDLFloat, 32},   {ORTX_FLOAT16, kDLFloat, 16}, {ORTX_FLOAT64, kDLFloat, 64},
    {ORTX_BFLOAT16, kDLBfloat, 16}, {ORTX_INT8, kDLInt, 8},       {ORTX_INT16, kDLInt, 16},
    {ORTX_INT32, kDLInt, 32},       {ORTX_INT64, kDLInt, 64},     {ORTX_UINT8, kDLUInt, 8},
    {ORTX_UINT16, kDLUInt, 16},     {ORTX_UINT32, kDLUInt, 32},   {ORTX_UINT64, kDLUInt, 64},
    {ORTX_BOOL, kDLBool, 8},        {14, kDLComplex, 64},         {15, kDLComplex, 128},
    {17, kDLFloat8_e4m3fn, 8},      {18, kDLFloat8_e4m3fnuz, 8},  {19, kDLFloat8_e5m2, 8},
    {20, kDLFloat8_e5m2fnuz, 8},    {24, kDLFloat8_e8m0fnu, 8},
}};

// DLPack has two layouts of one thing. A consumer renames the capsule as it takes the tensor over.
template <class Managed>
constexpr bool kIsVersioned = std::same_as<Managed, DLManagedTensorVersioned>;
template <class Managed>
constexpr const char* kCapsuleName = kIsVersioned<Managed> ? "dltensor_versioned" : "dltensor";

const DLPackExchangeAPI* exchange_api(nb::handle object) {
  static const nb::handle name = nb::steal(PyUnicode_InternFromString("__dlpack_c_exchange_api__")).release();
  constexpr const char* kName = "dlpack_exchange_api";
  const nb::object capsule = nb::getattr(object.type(), name, nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), kName) == 0) return nullptr;
  const auto* header = static_cast<const DLPackExchangeAPIHeader*>(PyCapsule_GetPointer(capsule.ptr(), kName));
  while (header != nullptr && header->version.major != DLPACK_MAJOR_VERSION) header = header->prev_api;
  return reinterpret_cast<const DLPackExchangeAPI*>(header);
}

bool is_row_major(const DLTensor& tensor) {
  if (tensor.strides == nullptr || std::count(tensor.shape, tensor.shape + tensor.ndim, 0) > 0) return true;
  int64_t stride = 1;
  for (int32_t axis = tensor.ndim; axis-- > 0; stride *= tensor.shape[axis])
    if (tensor.shape[axis] != 1 && tensor.strides[axis] != stride) return false;
  return true;
}

std::optional<Tensor> borrow(const DLTensor& tensor, nb::handle owner) {
  const auto* type = std::ranges::find_if(kElementTypes, [&](const ElementType& known) {
    return known.code == tensor.dtype.code && known.bits == tensor.dtype.bits && tensor.dtype.lanes == 1;
  });
  if (type == kElementTypes.end()) throw nb::type_error("ortx does not take its element type");
  const DLDeviceType kind = tensor.device.device_type;
  const bool on_host = kind == kDLCPU || kind == kDLCUDAHost;
  if (!on_host && kind != kDLCUDA && kind != kDLCUDAManaged)
    throw nb::type_error("it is neither on the host nor on an NVIDIA GPU");
  if (!is_row_major(tensor)) return std::nullopt;

  // DLPack does not say how large the memory is, only that the tensor fits.
  return Tensor::wrap(reinterpret_cast<uintptr_t>(tensor.data) + tensor.byte_offset, SIZE_MAX,
                      on_host ? ORTX_HOST : tensor.device.device_id, type->onnx,
                      {tensor.shape, tensor.shape + tensor.ndim}, nb::borrow(owner));
}

template <class Managed>
struct Export {
  // The caller owns the result, until its deleter is called.
  static Managed* of(std::shared_ptr<ortx_tensor> handle, const ortx_tensor_info& info) {
    const auto* type = std::ranges::find(kElementTypes, info.type, &ElementType::onnx);
    if (type == kElementTypes.end()) throw nb::buffer_error("DLPack has no such element type");
    std::vector<int64_t> strides(info.rank, 1);
    for (int32_t axis = info.rank; axis-- > 1;) strides[axis - 1] = strides[axis] * info.shape[axis];

    // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): the device is set just below.
    auto* self = new Export{{}, std::move(handle), std::move(strides)};
    self->managed.dl_tensor = {
        .data = info.data,
        .device = info.device == ORTX_HOST ? DLDevice{kDLCPU, 0} : DLDevice{kDLCUDA, info.device},
        .ndim = info.rank,
        .dtype = {type->code, type->bits, 1},
        .shape = const_cast<int64_t*>(info.shape),
        .strides = self->strides.data()};
    self->managed.manager_ctx = self;
    self->managed.deleter = [](Managed* managed) { delete static_cast<Export*>(managed->manager_ctx); };
    if constexpr (kIsVersioned<Managed>) self->managed.version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
    return &self->managed;
  }

  Managed managed;
  std::shared_ptr<ortx_tensor> handle;
  std::vector<int64_t> strides;
};

template <class Managed>
nb::object capsule_of(Managed* managed) {
  PyObject* capsule = PyCapsule_New(managed, kCapsuleName<Managed>, [](PyObject* self) {
    if (PyCapsule_IsValid(self, kCapsuleName<Managed>) == 0) return;
    auto* untaken = static_cast<Managed*>(PyCapsule_GetPointer(self, kCapsuleName<Managed>));
    if (untaken->deleter != nullptr) untaken->deleter(untaken);
  });
  if (capsule != nullptr) return nb::steal(capsule);
  if (managed->deleter != nullptr) managed->deleter(managed);
  throw nb::python_error();
}

template <class Managed>
const Managed* content_of(nb::handle capsule) {
  const bool holds_one = PyCapsule_IsValid(capsule.ptr(), kCapsuleName<Managed>) != 0;
  return holds_one ? static_cast<const Managed*>(PyCapsule_GetPointer(capsule.ptr(), kCapsuleName<Managed>)) : nullptr;
}

}  // namespace

Tensor::Tensor(ortx_tensor* handle, nb::object owner) : handle_(handle, ortx_tensor_free), owner_(std::move(owner)) {
  check(ortx_tensor_describe(handle, &info_));
}

Tensor Tensor::wrap(uintptr_t address, size_t bytes, int32_t device, int32_t type, const std::vector<int64_t>& shape,
                    nb::object owner) {
  ortx_tensor* handle = nullptr;
  check(ortx_tensor_wrap(std::bit_cast<void*>(address), bytes, device, type, static_cast<int32_t>(shape.size()),
                         shape.data(), &handle));
  return Tensor(handle, std::move(owner));
}

std::optional<Tensor> Tensor::from_exchange(nb::handle object) {
  const DLPackExchangeAPI* api = exchange_api(object);
  if (api == nullptr) return std::nullopt;
  DLManagedTensorVersioned* managed = nullptr;
  if (api->managed_tensor_from_py_object_no_sync(object.ptr(), &managed) != 0) throw nb::python_error();
  const nb::object capsule = capsule_of(managed);
  // PyTorch may only have marked one as conjugate, which __dlpack__ checks and this does not.
  if (managed->dl_tensor.dtype.code == kDLComplex) return std::nullopt;

  std::optional<Tensor> tensor = borrow(managed->dl_tensor, capsule);
  if (const DLDevice device = managed->dl_tensor.device; tensor && tensor->info().device != ORTX_HOST) {
    void* stream = nullptr;
    if (api->current_work_stream(device.device_type, device.device_id, &stream) != 0) throw nb::python_error();
    tensor->stream_ = reinterpret_cast<uintptr_t>(stream);
  }
  return tensor;
}

// The capsule is kept and not renamed, so its own destructor ends the loan.
std::optional<Tensor> Tensor::from_capsule(nb::handle capsule) {
  if (const auto* managed = content_of<DLManagedTensor>(capsule)) return borrow(managed->dl_tensor, capsule);
  const auto* managed = content_of<DLManagedTensorVersioned>(capsule);
  if (managed == nullptr || managed->version.major != DLPACK_MAJOR_VERSION)
    throw nb::type_error("its __dlpack__ gave no capsule of DLPack 0 or 1");
  return borrow(managed->dl_tensor, capsule);
}

nb::object Tensor::to_exchange(nb::handle like) const {
  const DLPackExchangeAPI* api = exchange_api(like);
  if (api == nullptr) return nb::none();
  void* result = nullptr;
  if (api->managed_tensor_to_py_object_no_sync(Export<DLManagedTensorVersioned>::of(handle_, *info_), &result) != 0)
    throw nb::python_error();
  return nb::steal(static_cast<PyObject*>(result));
}

nb::object Tensor::to_capsule(bool versioned) const {
  return versioned ? capsule_of(Export<DLManagedTensorVersioned>::of(handle_, *info_))
                   : capsule_of(Export<DLManagedTensor>::of(handle_, *info_));
}

}  // namespace ortx::python
