#include "cuda_ops/libraries/cudnn_graph.h"

#include <algorithm>

namespace ortx::cuda {
namespace {

constexpr std::string_view kDoing = "building a plan";

// cuDNN's numbers.
enum class Kind {
  convolution = 1,
  engine = 2,
  engine_config = 3,
  heuristics = 4,
  plan = 5,
  forward = 10,
  backward_data = 12,
  graph = 15,
  variant_pack = 16,
  tensor = 17,
  norm = 29
};
enum class Of {
  handle = 0,
  data_type = 1,
  boolean = 2,
  int64 = 3,
  real = 4,
  pointer = 6,
  convolution_mode = 7,
  heuristics_mode = 8,
  note = 11,
  descriptor = 15,
  norm_mode = 27,
  norm_phase = 28
};
enum class Note {
  tensor_core = 0,
  down_converts = 1,
  reduced_precision = 2,
  fft = 3,
  nondeterministic = 4,
  winograd = 5
};

// An attribute's number, and the type of its elements.
struct Field {
  int name;
  Of type;
};
constexpr Field kComputeType{100, Of::data_type}, kConvolutionMode{101, Of::convolution_mode},
    kDilations{102, Of::int64}, kFilterStrides{103, Of::int64}, kPadsEnd{104, Of::int64}, kPadsBegin{105, Of::int64},
    kSpatialRank{106, Of::int64};
constexpr Field kHeuristicsMode{200, Of::heuristics_mode}, kHeuristicsGraph{201, Of::descriptor},
    kHeuristicsResults{202, Of::descriptor};
constexpr Field kConfigEngine{300, Of::descriptor}, kEngineNotes{1303, Of::note};
constexpr Field kPlanHandle{400, Of::handle}, kPlanConfig{401, Of::descriptor}, kPlanWorkspace{402, Of::int64};
constexpr Field kGraphHandle{800, Of::handle}, kGraphOperations{801, Of::descriptor};
constexpr Field kAlignment{900, Of::int64}, kDataType{901, Of::data_type}, kSizes{902, Of::int64},
    kStrides{903, Of::int64}, kId{906, Of::int64}, kByValue{908, Of::boolean};
constexpr Field kPackIds{1000, Of::int64}, kPackPointers{1001, Of::pointer}, kPackWorkspace{1003, Of::pointer};
constexpr Field kNormMode{2000, Of::norm_mode}, kNormPhase{2001, Of::norm_phase}, kNormX{2002, Of::descriptor},
    kNormScale{2005, Of::descriptor}, kNormBias{2006, Of::descriptor}, kNormEpsilon{2007, Of::descriptor},
    kNormY{2013, Of::descriptor};

struct ConvolutionFields {
  Kind kind;
  int alpha, beta, convolution, weights, x, y;
};
constexpr ConvolutionFields kForward{Kind::forward, 700, 701, 702, 703, 704, 705};
constexpr ConvolutionFields kBackwardData{Kind::backward_data, 706, 707, 708, 709, 710, 711};

class Descriptor {
 public:
  explicit Descriptor(Kind kind) {
    void* created = nullptr;
    check_cudnn(cudnn_api().cudnnBackendCreateDescriptor(static_cast<int>(kind), &created), kDoing);
    handle_ = {created, cudnn_api().cudnnBackendDestroyDescriptor};
  }

  template <class T>
  Descriptor& set(Field field, const std::vector<T>& values) {
    check_cudnn(cudnn_api().cudnnBackendSetAttribute(get(), field.name, static_cast<int>(field.type),
                                                     std::ssize(values), static_cast<const void*>(values.data())),
                kDoing);
    return *this;
  }
  template <class T>
  Descriptor& set(Field field, T value) {
    return set(field, std::vector<T>{value});
  }
  Descriptor& set(Field field, const Descriptor& part) {
    parts_.push_back(part.handle_);
    std::ranges::copy(part.parts_, std::back_inserter(parts_));
    return set(field, part.get());
  }
  bool try_finalize() const { return cudnn_api().cudnnBackendFinalize(get()) == 0; }
  Descriptor finalize() const {
    check_cudnn(cudnn_api().cudnnBackendFinalize(get()), kDoing);
    return *this;
  }

  // Gives how many elements it has. Descriptors are filled in, and must already exist.
  int64_t read(Field field, int64_t room, void* elements) const {
    int64_t count = 0;
    check_cudnn(
        cudnn_api().cudnnBackendGetAttribute(get(), field.name, static_cast<int>(field.type), room, &count, elements),
        kDoing);
    return count;
  }
  void* get() const { return handle_.get(); }

 private:
  std::vector<Handle> parts_;  // They must outlive it.
  Handle handle_;
};

Descriptor describe_tensor(int64_t id, DType type, const Layout& layout, bool by_value = false) {
  return Descriptor(Kind::tensor)
      .set(kId, id)
      .set(kDataType, cudnn_type(type))
      .set(kSizes, layout.shape)
      .set(kStrides, layout.strides)
      .set(kAlignment, int64_t{16})
      .set(kByValue, static_cast<char>(by_value))
      .finalize();
}

// Those that cuDNN expects to be fastest come first.
std::vector<Descriptor> find_configs(const Descriptor& graph, int mode) {
  const Descriptor heuristics =
      Descriptor(Kind::heuristics).set(kHeuristicsGraph, graph).set(kHeuristicsMode, mode).finalize();
  std::vector<Descriptor> configs;
  std::vector<void*> addresses(heuristics.read(kHeuristicsResults, 0, nullptr));
  for (void*& address : addresses) address = configs.emplace_back(Kind::engine_config).get();
  const int64_t found = addresses.empty() ? 0
                                          : heuristics.read(kHeuristicsResults, std::ssize(addresses),
                                                            static_cast<void*>(addresses.data()));
  configs.erase(configs.begin() + found, configs.end());
  return configs;
}

// It must be as accurate as ortx's own kernels, and give the same result every time.
bool is_trustworthy(const Descriptor& config, bool may_use_tensor_cores) {
  const Descriptor engine(Kind::engine);
  void* address = engine.get();
  config.read(kConfigEngine, 1, static_cast<void*>(&address));
  std::vector<Note> notes(16);
  notes.resize(engine.read(kEngineNotes, std::ssize(notes), notes.data()));
  return std::ranges::none_of(
      notes, [&](Note note) { return note == Note::tensor_core ? !may_use_tensor_cores : note <= Note::winograd; });
}

// The operation's tensors have the ids 0, 1, 2 and so on. The last of them is `scalar`, if there is one.
LibraryPlan plan_operation(const Handle& cudnn, const Descriptor& operation, const Ints& ids, bool may_use_tensor_cores,
                           std::optional<float> scalar = std::nullopt) {
  constexpr int kModeA = 3;
  constexpr int kFallback = 2;
  const Descriptor graph =
      Descriptor(Kind::graph).set(kGraphOperations, operation).set(kGraphHandle, cudnn.get()).finalize();
  for (const int mode : {kModeA, kFallback})
    for (const Descriptor& config : find_configs(graph, mode)) {
      if (!is_trustworthy(config, may_use_tensor_cores)) continue;
      const Descriptor plan = Descriptor(Kind::plan).set(kPlanHandle, cudnn.get()).set(kPlanConfig, config);
      if (!plan.try_finalize()) continue;
      LibraryPlan result;
      plan.read(kPlanWorkspace, 1, &result.workspace_bytes);
      result.call = [cudnn, graph, plan, ids, scalar](std::span<void* const> addresses) mutable {
        std::vector<void*> pointers;
        for (const int64_t id : ids) pointers.push_back(id + 1 < std::ssize(addresses) ? addresses[id] : &*scalar);
        const Descriptor pack = Descriptor(Kind::variant_pack)
                                    .set(kPackIds, ids)
                                    .set(kPackPointers, pointers)
                                    .set(kPackWorkspace, addresses.back())
                                    .finalize();
        check_cudnn(cudnn_api().cudnnBackendExecute(cudnn.get(), plan.get(), pack.get()), "running a plan");
      };
      return result;
    }
  throw MachineError("cuDNN failed while {}: it has no exact and deterministic engine for the problem", kDoing);
}

}  // namespace

LibraryPlan plan_convolution(const Handle& cudnn, const CudnnConvolution& problem) {
  constexpr int kCrossCorrelation = 1;
  const Descriptor convolution = Descriptor(Kind::convolution)
                                     .set(kComputeType, cudnn_type(DType::f32))
                                     .set(kConvolutionMode, kCrossCorrelation)
                                     .set(kSpatialRank, rank_of(problem.strides))
                                     .set(kFilterStrides, problem.strides)
                                     .set(kDilations, problem.dilations)
                                     .set(kPadsBegin, problem.pads_begin)
                                     .set(kPadsEnd, problem.pads_end)
                                     .finalize();
  const ConvolutionFields& fields = problem.transposed ? kBackwardData : kForward;
  Descriptor operation(fields.kind);
  operation.set({fields.alpha, Of::real}, 1.0F)
      .set({fields.beta, Of::real}, 0.0F)
      .set({fields.convolution, Of::descriptor}, convolution);
  int64_t id = 0;
  for (const auto& [name, array] :
       {std::pair{fields.x, problem.x}, {fields.weights, problem.weights}, {fields.y, problem.y}})
    operation.set({name, Of::descriptor}, describe_tensor(id++, array.type, array.layout));
  return plan_operation(cudnn, operation.finalize(), iota(id), problem.x.type != DType::f32 || !problem.exact);
}

LibraryPlan plan_normalization(const Handle& cudnn, const Array& x, bool centres, float epsilon) {
  constexpr int kLayerNorm = 0;
  constexpr int kRmsNorm = 4;
  constexpr int kInference = 0;
  const Ints order = channels_last_order(4);
  const Layout rows = Layout::dense({x.shape()[0], x.shape()[1], 1, 1}, order);
  const Layout row = Layout::dense({1, x.shape()[1], 1, 1}, order);
  const Descriptor operation = Descriptor(Kind::norm)
                                   .set(kNormMode, centres ? kLayerNorm : kRmsNorm)
                                   .set(kNormPhase, kInference)
                                   .set(kNormX, describe_tensor(0, x.type, rows))
                                   .set(kNormScale, describe_tensor(1, x.type, row))
                                   .set(kNormBias, describe_tensor(2, x.type, row))
                                   .set(kNormY, describe_tensor(3, x.type, rows))
                                   .set(kNormEpsilon, describe_tensor(4, DType::f32, Layout::dense({1, 1, 1, 1}), true))
                                   .finalize();
  return plan_operation(cudnn, operation, iota(5), true, epsilon);
}

}  // namespace ortx::cuda
