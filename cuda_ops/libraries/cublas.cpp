#include "cuda_ops/libraries/cublas.h"

#include <cublasLt.h>

#include "cuda_ops/runtime/shared_library.h"
#include "registry/op.h"

namespace ortx::cuda {
namespace {

static_assert(CUBLAS_VER_MAJOR == 13, "the headers must be those of the library that is opened");

struct CublasApi {
  SharedLibrary library{"libcublasLt.so.13", "ortx's own kernels run instead; for a second opinion, install cuBLAS 13"};
  ORTX_IMPORT(cublasLtGetVersion);
  ORTX_IMPORT(cublasLtGetStatusString);
  ORTX_IMPORT(cublasLtCreate);
  ORTX_IMPORT(cublasLtDestroy);
  ORTX_IMPORT(cublasLtMatmulDescCreate);
  ORTX_IMPORT(cublasLtMatmulDescSetAttribute);
  ORTX_IMPORT(cublasLtMatmulDescDestroy);
  ORTX_IMPORT(cublasLtMatrixLayoutCreate);
  ORTX_IMPORT(cublasLtMatrixLayoutSetAttribute);
  ORTX_IMPORT(cublasLtMatrixLayoutDestroy);
  ORTX_IMPORT(cublasLtMatmulPreferenceCreate);
  ORTX_IMPORT(cublasLtMatmulPreferenceSetAttribute);
  ORTX_IMPORT(cublasLtMatmulPreferenceDestroy);
  ORTX_IMPORT(cublasLtMatmulAlgoGetHeuristic);
  ORTX_IMPORT(cublasLtMatmul);
};

const CublasApi& api() {
  static const CublasApi functions;
  return functions;
}

void check(cublasStatus_t status, std::string_view doing = "building a plan") {
  if (status != CUBLAS_STATUS_SUCCESS)
    throw MachineError("cuBLASLt failed while {}: {}", doing, api().cublasLtGetStatusString(status));
}

template <class Setter, class Descriptor, class Attribute, class T>
void set(Setter setter, const Descriptor& descriptor, Attribute attribute, T value) {
  check(setter(descriptor.get(), attribute, &value, sizeof value));
}

cudaDataType cublas_type(DType type) {
  return type == DType::f32 ? CUDA_R_32F : type == DType::f16 ? CUDA_R_16F : CUDA_R_16BF;
}

// cuBLASLt is column-major, so it sees each matrix transposed.
Shared<cublasLtMatrixLayout_t> describe_matrices(const Array& array, int64_t batch) {
  const int64_t rows = array.shape()[1];
  const int64_t columns = array.shape()[2];
  const int64_t row_stride = array.layout.strides[1];
  const int64_t batch_stride = array.layout.strides[0];
  cublasLtMatrixLayout_t created = nullptr;
  check(api().cublasLtMatrixLayoutCreate(&created, cublas_type(array.type), columns, rows,
                                         rows > 1 ? row_stride : columns));
  Shared<cublasLtMatrixLayout_t> layout(created, api().cublasLtMatrixLayoutDestroy);

  const auto setter = api().cublasLtMatrixLayoutSetAttribute;
  set(setter, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<int32_t>(batch));
  set(setter, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, array.shape()[0] > 1 ? batch_stride : int64_t{0});
  return layout;
}

Shared<cublasLtMatmulDesc_t> describe_operation(bool rounds_to_tf32) {
  cublasLtMatmulDesc_t created = nullptr;
  check(api().cublasLtMatmulDescCreate(&created, rounds_to_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F,
                                       CUDA_R_32F));
  Shared<cublasLtMatmulDesc_t> operation(created, api().cublasLtMatmulDescDestroy);
  set(api().cublasLtMatmulDescSetAttribute, operation, CUBLASLT_MATMUL_DESC_TRANSA, int32_t{CUBLAS_OP_T});
  return operation;
}

Shared<cublasLtMatmulPreference_t> describe_preference() {
  cublasLtMatmulPreference_t created = nullptr;
  check(api().cublasLtMatmulPreferenceCreate(&created));
  Shared<cublasLtMatmulPreference_t> preference(created, api().cublasLtMatmulPreferenceDestroy);

  const auto setter = api().cublasLtMatmulPreferenceSetAttribute;
  set(setter, preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t{32} << 20);
  // The other schemes of split-K round partial sums, or add them in any order.
  set(setter, preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  set(setter, preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, uint32_t{16});
  set(setter, preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, uint32_t{16});
  return preference;
}

// Its calls name their stream.
Handle create_handle(void* /*stream*/) {
  cublasLtHandle_t handle = nullptr;
  check(api().cublasLtCreate(&handle), "creating a handle");
  return Shared<cublasLtHandle_t>(handle, api().cublasLtDestroy);
}

std::string describe_cublas(Libraries* libraries) {
  const size_t version = api().cublasLtGetVersion();
  const Array matrix{0, DType::f32, Layout::dense({1, 8, 8})};
  if (libraries) plan_gemm(libraries->cublas(), matrix, matrix, matrix, true);
  return fmt::format("{}.{}.{} at {}", version / 10000, version % 10000 / 100, version % 100,
                     api().library.path().string());
}

ORTX_AT_START(register_adapter(kCublas, {.create_handle = create_handle, .describe = describe_cublas}));

}  // namespace

LibraryPlan plan_gemm(const CublasHandle& cublas, const Array& a, const Array& b, const Array& y, bool exact) {
  const auto handle = std::static_pointer_cast<cublasLtContext>(cublas.handle);
  const int64_t batch = y.shape()[0];
  const auto operation = describe_operation(a.type == DType::f32 && !exact);
  const auto first = describe_matrices(b, batch);
  const auto second = describe_matrices(a, batch);
  const auto result = describe_matrices(y, batch);

  cublasLtMatmulHeuristicResult_t best{};
  int found = 0;
  check(api().cublasLtMatmulAlgoGetHeuristic(handle.get(), operation.get(), first.get(), second.get(), result.get(),
                                             result.get(), describe_preference().get(), 1, &best, &found));
  if (found == 0) throw MachineError("cuBLASLt failed while building a plan: it has no algorithm for the problem");

  const auto multiply = [=, stream = static_cast<cudaStream_t>(cublas.stream)](std::span<void* const> at) {
    constexpr float kOne = 1;
    constexpr float kZero = 0;
    check(api().cublasLtMatmul(handle.get(), operation.get(), &kOne, at[1], first.get(), at[0], second.get(), &kZero,
                               at[2], result.get(), at[2], result.get(), &best.algo, at[3], best.workspaceSize, stream),
          "multiplying");
  };
  return {multiply, static_cast<int64_t>(best.workspaceSize)};
}

}  // namespace ortx::cuda
