// A CUDA graph made straight from its launches. Capturing a stream would do the same, but while that lasts, any thread
// that synchronises the GPU gets an error, and breaks the capture too.
#include "cuda_ops/runtime/driver.h"

namespace ortx::cuda {
namespace {

constexpr std::string_view kDoing = "building a CUDA graph";

CUgraphNode add_kernel(CUgraph graph, const BoundLaunch& launch) {
  const Grid& grid = launch.grid;
  const auto narrow = [](int64_t value) { return static_cast<unsigned>(value); };
  void* arguments = const_cast<std::byte*>(launch.arguments.data());
  const CUDA_KERNEL_NODE_PARAMS parameters{.func = static_cast<CUfunction>(launch.kernel),
                                           .gridDimX = narrow(grid.blocks[0]),
                                           .gridDimY = narrow(grid.blocks[1]),
                                           .gridDimZ = narrow(grid.blocks[2]),
                                           .blockDimX = narrow(grid.threads),
                                           .blockDimY = 1,
                                           .blockDimZ = 1,
                                           .sharedMemBytes = narrow(grid.shared_bytes),
                                           .kernelParams = &arguments};
  CUgraphNode node = nullptr;
  check(driver().cuGraphAddKernelNode(&node, graph, nullptr, 0, &parameters), kDoing);
  if (grid.cluster == std::array{1, 1, 1}) return node;

  CUkernelNodeAttrValue value{};
  value.clusterDim = {narrow(grid.cluster[0]), narrow(grid.cluster[1]), narrow(grid.cluster[2])};
  check(driver().cuGraphKernelNodeSetAttribute(node, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, &value), kDoing);
  return node;
}

}  // namespace

Owned<CUgraph> build_graph(std::span<const BoundLaunch> launches, bool overlaps) {
  CUgraph graph = nullptr;
  check(driver().cuGraphCreate(&graph, 0), kDoing);
  Owned<CUgraph> owner(graph, driver().cuGraphDestroy);
  const CUgraphEdgeData programmatic{.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
                                     .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
  CUgraphNode previous = nullptr;
  for (const BoundLaunch& launch : launches) {
    CUgraphNode node = add_kernel(graph, launch);
    if (previous)
      check(driver().cuGraphAddDependencies(graph, &previous, &node, overlaps ? &programmatic : nullptr, 1), kDoing);
    previous = node;
  }
  return owner;
}

}  // namespace ortx::cuda
