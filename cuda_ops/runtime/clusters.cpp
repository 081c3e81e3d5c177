// How large a cluster may be depends on how the multiprocessors are grouped, which only the driver knows.
#include "cuda_ops/runtime/driver.h"
#include "engine/support/log.h"

namespace ortx::cuda {
namespace {

constexpr int kPortableCluster = 8;
constexpr int kThreads = 256;

// The driver answers only for a given kernel. This one is PTX, so that asking needs no NVRTC.
constexpr const char* kEmptyKernel =
    ".version 7.8\n.target sm_90\n.address_size 64\n.visible .entry empty() { ret; }\n";

void ask_driver(Target& target) {
  constexpr std::string_view kDoing = "asking for the sizes of clusters";
  const Driver& api = driver();
  CUmodule module = nullptr;
  check(api.cuModuleLoadData(&module, kEmptyKernel), kDoing);
  const Owned<CUmodule> owner(module, api.cuModuleUnload);
  CUfunction kernel = nullptr;
  check(api.cuModuleGetFunction(&kernel, module, "empty"), kDoing);

  // With all the shared memory, each block takes a whole multiprocessor, so the answer holds for any kernel.
  const auto shared_bytes = static_cast<int>(target.shared_bytes);
  check(api.cuFuncSetAttribute(kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, shared_bytes), kDoing);
  CUlaunchConfig config{kPortableCluster, 1, 1, kThreads, 1, 1, static_cast<unsigned>(shared_bytes)};
  int largest = 1;
  check(api.cuOccupancyMaxPotentialClusterSize(&largest, kernel, &config), kDoing);
  const unsigned size = std::bit_floor(static_cast<unsigned>(std::clamp(largest, 1, kPortableCluster)));

  CUlaunchAttribute cluster{.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION};
  cluster.value.clusterDim = {size, 1, 1};
  config.attrs = &cluster;
  config.numAttrs = 1;
  int at_once = 1;
  check(api.cuOccupancyMaxActiveClusters(&at_once, kernel, &config), kDoing);
  target.largest_cluster = static_cast<int>(size);
  target.clusters_at_once = std::max(at_once, 1);
}

}  // namespace

void find_cluster_sizes(Target& target) {
  try {
    ask_driver(target);
  } catch (const MachineError& error) {
    log_info("no kernel will use clusters: {}", error.what());
  }
}

}  // namespace ortx::cuda
