#include "cuda_ops/libraries/cudnn_graph.h"

#include <algorithm>

namespace ortx::cuda {
namespace {

constexpr std::string_view kDoing = "building a plan";

// An attribute, and the type of its elements.
struct Field {
  cudnnBackendAttributeName_t name;
  cudnnBackendAttributeType_t type;
};
constexpr Field kComputeType{CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE};
constexpr Field kConvolutionMode{CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE};
constexpr Field kDilations{CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64};
constexpr Field kFilterStrides{CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64};
constexpr Field kPadsEnd{CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64};
constexpr Field kPadsBegin{CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64};
constexpr Field kSpatialRank{CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64};
constexpr Field kHeuristicsMode{CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE};
constexpr Field kHeuristicsGraph{CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, CUDNN_TYPE_BACKEND_DESCRIPTOR};
constexpr Field kHeuristicsResults{CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR};
constexpr Field kConfigEngine{CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR};
constexpr Field kEngineNotes{CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE};
constexpr Field kPlanHandle{CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE};
constexpr Field kPlanConfig{CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, CUDNN_TYPE_BACKEND_DESCRIPTOR};
constexpr Field kPlanWorkspace{CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64};
constexpr Field kGraphHandle{CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE};
constexpr Field kGraphOperations{CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR};
constexpr Field kAlignment{CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64};
constexpr Field kDataType{CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE};
constexpr Field kSizes{CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64};
constexpr Field kStrides{CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64};
constexpr Field kId{CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64};
constexpr Field kByValue{CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN};
constexpr Field kPackIds{CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64};
constexpr Field kPackPointers{CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR};
constexpr Field kPackWorkspace{CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR};
constexpr Field kNormMode{CUDNN_ATTR_OPERATION_NORM_FWD_MODE, CUDNN_TYPE_NORM_MODE};
constexpr Field kNormPhase{CUDNN_ATTR_OPERATION_NORM_FWD_PHASE, CUDNN_TYPE_NORM_FWD_PHASE};
constexpr Field kNormX{CUDNN_ATTR_OPERATION_NORM_FWD_XDESC, CUDNN_TYPE_BACKEND_DESCRIPTOR};
constexpr Field kNormScale{CUDNN_ATTR_OPERATION_NORM_FWD_SCALE_DESC, CUDNN_TYPE_BACKEND_DESCRIPTOR};
constexpr Field kNormBias{CUDNN_ATTR_OPERATION_NORM_FWD_BIAS_DESC, CUDNN_TYPE_BACKEND_DESCRIPTOR};
constexpr Field kNormEpsilon{CUDNN_ATTR_OPERATION_NORM_FWD_EPSILON_DESC, CUDNN_TYPE_BACKEND_DESCRIPTOR};
constexpr Field kNormY{CUDNN_ATTR_OPERATION_NORM_FWD_YDESC, CUDNN_TYPE_BACKEND_DESCRIPTOR};

struct ConvolutionFields {
  cudnnBackendDescriptorType_t kind;
  cudnnBackendAttributeName_t alpha, beta, convolution, weights, x, y;
};
constexpr ConvolutionFields kForward{.kind = CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
                                     .alpha = CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
                                     .beta = CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA,
                                     .convolution = CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
                                     .weights = CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
                                     .x = CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
                                     .y = CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y};
constexpr ConvolutionFields kBackwardData{.kind = CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
                                          .alpha = CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
                                          .beta = CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA,
                                          .convolution = CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
                                          .weights = CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
                                          .x = CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
                                          .y = CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY};

class Descriptor {
 public:
  explicit Descriptor(cudnnBackendDescriptorType_t kind) {
    cudnnBackendDescriptor_t created = nullptr;
    check_cudnn(cudnn_api().cudnnBackendCreateDescriptor(kind, &created), kDoing);
    handle_ = {created, cudnn_api().cudnnBackendDestroyDescriptor};
  }

  template <class T>
  Descriptor& set(Field field, const std::vector<T>& values) {
    static_assert(std::is_scalar_v<T>, "cuDNN reads them as plain memory");
    check_cudnn(cudnn_api().cudnnBackendSetAttribute(get(), field.name, field.type, std::ssize(values),
                                                     static_cast<const void*>(values.data())),
                kDoing);
    return *this;
  }
  Descriptor& set(Field field, const Shape& sizes) { return set(field, Ints(sizes.begin(), sizes.end())); }
  template <class T>
    requires std::is_scalar_v<T>
  Descriptor& set(Field field, T value) {
    return set(field, std::vector<T>{value});
  }
  Descriptor& set(Field field, const Descriptor& part) {
    parts_.push_back(part.handle_);
    std::ranges::copy(part.parts_, std::back_inserter(parts_));
    return set(field, part.get());
  }
  bool try_finalize() const { return cudnn_api().cudnnBackendFinalize(get()) == CUDNN_STATUS_SUCCESS; }
  Descriptor finalize() const {
    check_cudnn(cudnn_api().cudnnBackendFinalize(get()), kDoing);
    return *this;
  }

  // Gives how many elements it has. Descriptors are filled in, and must already exist.
  int64_t read(Field field, int64_t room, void* elements) const {
    int64_t count = 0;
    check_cudnn(cudnn_api().cudnnBackendGetAttribute(get(), field.name, field.type, room, &count, elements), kDoing);
    return count;
  }
  cudnnBackendDescriptor_t get() const { return handle_.get(); }

 private:
  std::vector<Shared<cudnnBackendDescriptor_t>> parts_;  // They must outlive it.
  Shared<cudnnBackendDescriptor_t> handle_;
};

Descriptor describe_tensor(int64_t id, DType type, const Layout& layout, bool by_value = false) {
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(kId, id)
      .set(kDataType, cudnn_type(type))
      .set(kSizes, layout.shape)
      .set(kStrides, layout.strides)
      .set(kAlignment, int64_t{16})
      .set(kByValue, static_cast<char>(by_value))
      .finalize();
}

// Those that cuDNN expects to be fastest come first.
std::vector<Descriptor> find_configs(const Descriptor& graph, cudnnBackendHeurMode_t mode) {
  const Descriptor heuristics = Descriptor(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
                                    .set(kHeuristicsGraph, graph)
                                    .set(kHeuristicsMode, mode)
                                    .finalize();
  std::vector<Descriptor> configs;
  std::vector<cudnnBackendDescriptor_t> addresses(heuristics.read(kHeuristicsResults, 0, nullptr));
  for (cudnnBackendDescriptor_t& address : addresses)
    address = configs.emplace_back(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR).get();
  const int64_t found = addresses.empty() ? 0
                                          : heuristics.read(kHeuristicsResults, std::ssize(addresses),
                                                            static_cast<void*>(addresses.data()));
  configs.erase(configs.begin() + found, configs.end());
  return configs;
}

// It must be as accurate as ortx's own kernels, and give the same result every time.
bool is_trustworthy(const Descriptor& config, bool may_use_tensor_cores) {
  const Descriptor engine(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  cudnnBackendDescriptor_t address = engine.get();
  config.read(kConfigEngine, 1, static_cast<void*>(&address));
  std::vector<cudnnBackendNumericalNote_t> notes(16);
  notes.resize(engine.read(kEngineNotes, std::ssize(notes), notes.data()));
  return std::ranges::all_of(notes, [&](cudnnBackendNumericalNote_t note) {
    switch (note) {
      case CUDNN_NUMERICAL_NOTE_TENSOR_CORE: return may_use_tensor_cores;
      case CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS:
      case CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION:
      case CUDNN_NUMERICAL_NOTE_FFT:
      case CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC:
      case CUDNN_NUMERICAL_NOTE_WINOGRAD: return false;
      default: return true;
    }
  });
}

// The operation's tensors have the ids 0, 1, 2 and so on. The last of them is `scalar`, if there is one.
LibraryPlan plan_operation(const Handle& cudnn, const Descriptor& operation, const Ints& ids, bool may_use_tensor_cores,
                           std::optional<float> scalar = std::nullopt) {
  const Descriptor graph = Descriptor(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
                               .set(kGraphOperations, operation)
                               .set(kGraphHandle, cudnn_handle(cudnn))
                               .finalize();
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK})
    for (const Descriptor& config : find_configs(graph, mode)) {
      if (!is_trustworthy(config, may_use_tensor_cores)) continue;
      const Descriptor plan = Descriptor(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
                                  .set(kPlanHandle, cudnn_handle(cudnn))
                                  .set(kPlanConfig, config);
      if (!plan.try_finalize()) continue;
      LibraryPlan result;
      plan.read(kPlanWorkspace, 1, &result.workspace_bytes);
      result.call = [cudnn, graph, plan, ids, scalar](std::span<void* const> addresses) mutable {
        std::vector<void*> pointers;
        for (const int64_t id : ids) pointers.push_back(id + 1 < std::ssize(addresses) ? addresses[id] : &*scalar);
        const Descriptor pack = Descriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
                                    .set(kPackIds, ids)
                                    .set(kPackPointers, pointers)
                                    .set(kPackWorkspace, addresses.back())
                                    .finalize();
        check_cudnn(cudnn_api().cudnnBackendExecute(cudnn_handle(cudnn), plan.get(), pack.get()), "running a plan");
      };
      return result;
    }
  throw MachineError("cuDNN failed while {}: it has no exact and deterministic engine for the problem", kDoing);
}

}  // namespace

LibraryPlan plan_convolution(const Handle& cudnn, const CudnnConvolution& problem) {
  const Descriptor convolution = Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
                                     .set(kComputeType, cudnn_type(DType::f32))
                                     .set(kConvolutionMode, CUDNN_CROSS_CORRELATION)
                                     .set(kSpatialRank, rank_of(problem.strides))
                                     .set(kFilterStrides, problem.strides)
                                     .set(kDilations, problem.dilations)
                                     .set(kPadsBegin, problem.pads_begin)
                                     .set(kPadsEnd, problem.pads_end)
                                     .finalize();
  const ConvolutionFields& fields = problem.transposed ? kBackwardData : kForward;
  Descriptor operation(fields.kind);
  operation.set({fields.alpha, CUDNN_TYPE_FLOAT}, 1.0F)
      .set({fields.beta, CUDNN_TYPE_FLOAT}, 0.0F)
      .set({fields.convolution, CUDNN_TYPE_BACKEND_DESCRIPTOR}, convolution);
  int64_t id = 0;
  for (const auto& [name, array] :
       {std::pair{fields.x, problem.x}, {fields.weights, problem.weights}, {fields.y, problem.y}})
    operation.set({name, CUDNN_TYPE_BACKEND_DESCRIPTOR}, describe_tensor(id++, array.type, array.layout));
  return plan_operation(cudnn, operation.finalize(), iota(id), problem.x.type != DType::f32 || !problem.exact);
}

LibraryPlan plan_normalization(const Handle& cudnn, const Array& x, bool centres, float epsilon) {
  const Ints order = channels_last_order(4);
  const Layout rows = Layout::dense({x.shape()[0], x.shape()[1], 1, 1}, order);
  const Layout row = Layout::dense({1, x.shape()[1], 1, 1}, order);
  const Descriptor operation = Descriptor(CUDNN_BACKEND_OPERATION_NORM_FORWARD_DESCRIPTOR)
                                   .set(kNormMode, centres ? CUDNN_LAYER_NORM : CUDNN_RMS_NORM)
                                   .set(kNormPhase, CUDNN_NORM_FWD_INFERENCE)
                                   .set(kNormX, describe_tensor(0, x.type, rows))
                                   .set(kNormScale, describe_tensor(1, x.type, row))
                                   .set(kNormBias, describe_tensor(2, x.type, row))
                                   .set(kNormY, describe_tensor(3, x.type, rows))
                                   .set(kNormEpsilon, describe_tensor(4, DType::f32, Layout::dense({1, 1, 1, 1}), true))
                                   .finalize();
  return plan_operation(cudnn, operation, iota(5), true, epsilon);
}

}  // namespace ortx::cuda
