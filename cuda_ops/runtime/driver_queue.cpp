// A CUDA stream. Every kernel is launched here.
#include <array>

#include "cuda_ops/runtime/driver.h"
#include "cuda_ops/runtime/staging.h"

namespace ortx::cuda {
namespace {

class GraphReplay final : public Replay {
 public:
  GraphReplay(CUcontext context, CUstream stream, CUgraphExec graph)
      : context_(context), stream_(stream), graph_(graph, driver().cuGraphExecDestroy) {}

  void enqueue() override {
    driver().cuCtxSetCurrent(context_);
    check(driver().cuGraphLaunch(graph_.get(), stream_), "launching a CUDA graph");
  }

 private:
  CUcontext context_;
  CUstream stream_;
  Owned<CUgraphExec> graph_;
};

// In place of a graph that could not be captured.
class PlainReplay final : public Replay {
 public:
  PlainReplay(Queue& queue, std::span<const BoundLaunch> launches)
      : queue_(queue), launches_(launches.begin(), launches.end()) {}

  void enqueue() override { queue_.launch(launches_); }

 private:
  Queue& queue_;
  std::vector<BoundLaunch> launches_;
};

class DriverQueue final : public Queue {
 public:
  DriverQueue(CUcontext context, const Target& target) : context_(context), overlaps_launches_(target.arch >= 90) {
    CUstream stream = nullptr;
    check(current().cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "creating a stream");
    stream_.reset(stream);
    void* flag = nullptr;
    check(api_.cuMemHostAlloc(&flag, sizeof(uint64_t), CU_MEMHOSTALLOC_DEVICEMAP), "allocating pinned memory");
    flag_.reset(flag);
    *fault_flag() = 0;
  }
  ~DriverQueue() override { current().cuStreamSynchronize(stream_.get()); }
  DriverQueue(const DriverQueue&) = delete;
  DriverQueue& operator=(const DriverQueue&) = delete;

  void copy(std::byte* to, Place to_place, const std::byte* from, Place from_place, int64_t bytes) override {
    current();
    if (to_place == Place::host) return staging_.download(to, from, bytes, stream_.get());
    if (from_place == Place::host) return staging_.upload(to, from, bytes, stream_.get());
    queue_copy(to, from, bytes, stream_.get());
  }

  void launch(std::span<const BoundLaunch> launches) override {
    current();
    // The first one waits in full: a kernel may read constants early, and those may have only just been written.
    // So does one that follows a library's work, which need not end in a kernel.
    bool overlaps = false;
    for (const BoundLaunch& one : launches) {
      if (one.call)
        one.call({reinterpret_cast<void* const*>(one.arguments.data()), one.arguments.size() / sizeof(void*)});
      else
        launch(one, overlaps);
      overlaps = overlaps_launches_ && !one.call;
    }
  }

  std::unique_ptr<Replay> capture(std::span<const BoundLaunch> launches) override {
    current();
    const bool calls_library = std::ranges::any_of(launches, [](const BoundLaunch& one) { return bool(one.call); });
    const Owned<CUgraph> graph = calls_library ? capture_stream(launches) : build_graph(launches, overlaps_launches_);
    if (!graph) return std::make_unique<PlainReplay>(*this, launches);
    CUgraphExec executable = nullptr;
    check(api_.cuGraphInstantiate(&executable, graph.get(), 0), "building a CUDA graph");
    return std::make_unique<GraphReplay>(context_, stream_.get(), executable);
  }

  void synchronize() override { check(current().cuStreamSynchronize(stream_.get()), "running kernels"); }
  uint64_t* fault_flag() override { return static_cast<uint64_t*>(flag_.get()); }
  void* native_stream() override { return stream_.get(); }
  bool is_idle(void* stream) override { return current().cuStreamQuery(static_cast<CUstream>(stream)) == CUDA_SUCCESS; }
  void wait_for(void* stream) override { order(static_cast<CUstream>(stream), stream_.get()); }
  void make_wait(void* stream) override { order(stream_.get(), static_cast<CUstream>(stream)); }

 private:
  // A wait is for the event as it was last recorded, so one event serves every time.
  void order(CUstream first, CUstream second) {
    constexpr std::string_view kDoing = "ordering the caller's stream";
    current();
    if (CUevent event = nullptr; !ordering_) {
      check(api_.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING), kDoing);
      ordering_.reset(event);
    }
    check(api_.cuEventRecord(ordering_.get(), first), kDoing);
    check(api_.cuStreamWaitEvent(second, ordering_.get(), 0), kDoing);
  }

  const Driver& current() const {
    api_.cuCtxSetCurrent(context_);
    return api_;
  }

  // Null if another thread broke the capture, as one that synchronises the GPU does. Nothing has run in either case.
  Owned<CUgraph> capture_stream(std::span<const BoundLaunch> launches) {
    constexpr std::string_view kDoing = "capturing a CUDA graph";
    check(api_.cuStreamBeginCapture(stream_.get(), CU_STREAM_CAPTURE_MODE_RELAXED), kDoing);
    std::exception_ptr failure;
    try {
      launch(launches);
    } catch (...) {
      failure = std::current_exception();
    }

    CUgraph graph = nullptr;
    const CUresult result = api_.cuStreamEndCapture(stream_.get(), &graph);
    Owned<CUgraph> owner(graph, api_.cuGraphDestroy);
    if (result == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED) return {nullptr, api_.cuGraphDestroy};
    if (failure) std::rethrow_exception(failure);
    check(result, kDoing);
    return owner;
  }

  void launch(const BoundLaunch& one, bool overlaps) {
    const Grid& grid = one.grid;
    const auto narrow = [](int64_t value) { return static_cast<unsigned>(value); };
    std::array<CUlaunchAttribute, 2> attributes{};
    unsigned count = 0;
    if (overlaps) {
      attributes[count].id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
      attributes[count++].value.programmaticStreamSerializationAllowed = 1;
    }
    if (grid.cluster != std::array{1, 1, 1}) {
      attributes[count].id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
      attributes[count++].value.clusterDim = {narrow(grid.cluster[0]), narrow(grid.cluster[1]),
                                              narrow(grid.cluster[2])};
    }
    const CUlaunchConfig config{narrow(grid.blocks[0]),
                                narrow(grid.blocks[1]),
                                narrow(grid.blocks[2]),
                                narrow(grid.threads),
                                1,
                                1,
                                narrow(grid.shared_bytes),
                                stream_.get(),
                                attributes.data(),
                                count};
    void* arguments = const_cast<std::byte*>(one.arguments.data());
    check(api_.cuLaunchKernelEx(&config, static_cast<CUfunction>(one.kernel), &arguments, nullptr),
          "launching a kernel");
  }

  const Driver& api_ = driver();
  CUcontext context_;
  bool overlaps_launches_;
  Owned<CUstream> stream_{nullptr, api_.cuStreamDestroy};
  Owned<void*> flag_{nullptr, api_.cuMemFreeHost};
  Owned<CUevent> ordering_{nullptr, api_.cuEventDestroy};
  Staging staging_;
};

}  // namespace

std::unique_ptr<Queue> open_driver_queue(CUcontext context, const Target& target) {
  return std::make_unique<DriverQueue>(context, target);
}

}  // namespace ortx::cuda
