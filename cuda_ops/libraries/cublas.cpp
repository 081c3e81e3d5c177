#include "cuda_ops/libraries/cublas.h"

#include "cuda_ops/runtime/shared_library.h"

namespace ortx::cuda {
namespace {

struct Heuristic {
  std::array<uint64_t, 8> algorithm;
  size_t workspace_bytes;
  int status;
  float waves;
  std::array<int, 4> reserved;
};

// Declared here so that the build needs none of its headers. Enumerations are ints, and descriptors are void*.
struct CublasApi {
  using In = const void*;
  SharedLibrary library{"libcublasLt.so.13", "ortx's own kernels run instead; for a second opinion, install cuBLAS 13"};
  ORTX_DECLARE(cublasLtGetVersion, size_t());
  ORTX_DECLARE(cublasLtGetStatusString, const char*(int));
  ORTX_DECLARE(cublasLtCreate, int(void**));
  ORTX_DECLARE(cublasLtDestroy, int(void*));
  ORTX_DECLARE(cublasLtMatmulDescCreate, int(void**, int, int));
  ORTX_DECLARE(cublasLtMatmulDescSetAttribute, int(void*, int, In, size_t));
  ORTX_DECLARE(cublasLtMatmulDescDestroy, int(void*));
  ORTX_DECLARE(cublasLtMatrixLayoutCreate, int(void**, int, uint64_t, uint64_t, int64_t));
  ORTX_DECLARE(cublasLtMatrixLayoutSetAttribute, int(void*, int, In, size_t));
  ORTX_DECLARE(cublasLtMatrixLayoutDestroy, int(void*));
  ORTX_DECLARE(cublasLtMatmulPreferenceCreate, int(void**));
  ORTX_DECLARE(cublasLtMatmulPreferenceSetAttribute, int(void*, int, In, size_t));
  ORTX_DECLARE(cublasLtMatmulPreferenceDestroy, int(void*));
  ORTX_DECLARE(cublasLtMatmulAlgoGetHeuristic,
               int(void*, void*, void*, void*, void*, void*, void*, int, Heuristic*, int*));
  ORTX_DECLARE(cublasLtMatmul,
               int(void*, void*, In, In, void*, In, void*, In, In, void*, void*, void*, In, void*, size_t, void*));
};

const CublasApi& api() {
  static const CublasApi functions;
  return functions;
}

void check(int status, std::string_view doing = "building a plan") {
  if (status != 0) throw MachineError("cuBLASLt failed while {}: {}", doing, api().cublasLtGetStatusString(status));
}

template <class T>
void set(int (*setter)(void*, int, const void*, size_t), const Handle& descriptor, int attribute, T value) {
  check(setter(descriptor.get(), attribute, &value, sizeof value));
}

int cublas_type(DType type) { return type == DType::f32 ? 0 : type == DType::f16 ? 2 : 14; }

// cuBLASLt is column-major, so it sees each matrix transposed.
Handle describe_matrices(const Array& array, int64_t batch) {
  constexpr int kBatchCount = 5;
  constexpr int kBatchStride = 6;
  const Shape& shape = array.shape();
  void* created = nullptr;
  check(api().cublasLtMatrixLayoutCreate(&created, cublas_type(array.type), shape[2], shape[1],
                                         shape[1] > 1 ? array.layout.strides[1] : shape[2]));
  Handle layout(created, api().cublasLtMatrixLayoutDestroy);
  set(api().cublasLtMatrixLayoutSetAttribute, layout, kBatchCount, static_cast<int32_t>(batch));
  set(api().cublasLtMatrixLayoutSetAttribute, layout, kBatchStride,
      shape[0] > 1 ? array.layout.strides[0] : int64_t{0});
  return layout;
}

Handle describe_operation(bool rounds_to_tf32) {
  constexpr int kSumsInFloat32 = 68;
  constexpr int kSumsOfTf32 = 77;
  constexpr int kTransposesFirst = 3;
  void* created = nullptr;
  check(
      api().cublasLtMatmulDescCreate(&created, rounds_to_tf32 ? kSumsOfTf32 : kSumsInFloat32, cublas_type(DType::f32)));
  Handle operation(created, api().cublasLtMatmulDescDestroy);
  set(api().cublasLtMatmulDescSetAttribute, operation, kTransposesFirst, int32_t{1});
  return operation;
}

Handle describe_preference() {
  constexpr int kMostWorkspace = 1;
  constexpr int kReductionSchemes = 3;
  constexpr uint32_t kInComputeType = 2;  // The others round partial sums, or add them in any order.
  constexpr int kAlignmentOfFirst = 5;
  constexpr int kAlignmentOfSecond = 6;
  void* created = nullptr;
  check(api().cublasLtMatmulPreferenceCreate(&created));
  Handle preference(created, api().cublasLtMatmulPreferenceDestroy);
  const auto setter = api().cublasLtMatmulPreferenceSetAttribute;
  set(setter, preference, kMostWorkspace, uint64_t{32} << 20);
  set(setter, preference, kReductionSchemes, kInComputeType);
  for (const int alignment : {kAlignmentOfFirst, kAlignmentOfSecond}) set(setter, preference, alignment, uint32_t{16});
  return preference;
}

}  // namespace

std::string cublas_description() {
  const size_t version = api().cublasLtGetVersion();
  return fmt::format("{}.{}.{} at {}", version / 10000, version % 10000 / 100, version % 100,
                     api().library.path().string());
}

Handle create_cublas_handle() {
  void* handle = nullptr;
  check(api().cublasLtCreate(&handle), "creating a handle");
  return {handle, api().cublasLtDestroy};
}

LibraryPlan plan_gemm(const CublasHandle& cublas, const Array& a, const Array& b, const Array& y, bool exact) {
  const int64_t batch = y.shape()[0];
  const Handle operation = describe_operation(a.type == DType::f32 && !exact);
  const Handle first = describe_matrices(b, batch);
  const Handle second = describe_matrices(a, batch);
  const Handle result = describe_matrices(y, batch);
  Heuristic best{};
  int found = 0;
  check(api().cublasLtMatmulAlgoGetHeuristic(cublas.handle.get(), operation.get(), first.get(), second.get(),
                                             result.get(), result.get(), describe_preference().get(), 1, &best,
                                             &found));
  if (found == 0) throw MachineError("cuBLASLt failed while building a plan: it has no algorithm for the problem");
  const auto multiply = [=](std::span<void* const> at) {
    constexpr float kOne = 1;
    constexpr float kZero = 0;
    check(api().cublasLtMatmul(cublas.handle.get(), operation.get(), &kOne, at[1], first.get(), at[0], second.get(),
                               &kZero, at[2], result.get(), at[2], result.get(), &best.algorithm, at[3],
                               best.workspace_bytes, cublas.stream),
          "multiplying");
  };
  return {multiply, static_cast<int64_t>(best.workspace_bytes)};
}

}  // namespace ortx::cuda
