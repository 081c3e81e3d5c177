// Enough of libcuda.so.1 to follow contexts, memory and the order of streams, on one thread. Kernels do nothing.
// tests/cli/stand_in_driver.py defines the macros, and adds every other call that ortx opens, each doing nothing.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kInvalidValue = 1, kInvalidImage = 200, kInvalidContext = 201, kNotFound = 500, kCaptureInvalidated = 901 };
enum { kNotReady = 600, kCaptureUnsupported = 900, kDeviceMemory = 2, kRelaxedCapture = 2 };
enum { kMultiprocessors = 16, kMajor = 75, kMinor = 76, kSharedBytes = 97, kHasClusters = 120 };
enum { kMostBlocks = 4096, kMostQueued = 16, kAlignment = 256 };

static const int kArchs[] = {ARCHS};

// What tests read.
long stand_in_copies, stand_in_waits, stand_in_event_waits, stand_in_captures, stand_in_graph_launches;

// NVRTC looks for this, to use the driver's cache.
int cuGetExportTable(void) { return kNotFound; }

int cuDriverGetVersion(int* version) { return *version = VERSION, 0; }
int cuDeviceGetCount(int* count) { return *count = sizeof kArchs / sizeof *kArchs, 0; }
int cuDeviceGet(int* device, int index) { return *device = index, 0; }
int cuDeviceGetName(char* name, int size, int device) { return snprintf(name, size, "Stand-in %d", device), 0; }

int cuDeviceGetAttribute(int* value, int name, int device) {
  switch (name) {
    case kMultiprocessors: return *value = 132, 0;
    case kMajor: return *value = kArchs[device] / 10, 0;
    case kMinor: return *value = kArchs[device] % 10, 0;
    case kSharedBytes: return *value = (kArchs[device] == 90 ? 227 : 99) << 10, 0;
    case kHasClusters: return *value = kArchs[device] >= 90, 0;
    default: return *value = 1, 0;
  }
}
int cuOccupancyMaxPotentialClusterSize(int* size) { return *size = LARGEST_CLUSTER, 0; }
int cuOccupancyMaxActiveClusters(int* count) { return *count = 14, 0; }

// A context is one more than the number of its GPU.
static __thread intptr_t current;
int cuDevicePrimaryCtxRetain(intptr_t* context, int device) { return *context = device + 1, 0; }
int cuCtxCreate_v2(intptr_t* context) { return *context = current = 1000, 0; }
int cuCtxGetCurrent(intptr_t* context) { return *context = current, 0; }
int cuCtxSetCurrent(intptr_t context) { return current = context, 0; }

// A GPU that is newer than NVRTC takes no machine code of it.
int cuModuleLoadData(void** module, const char* image) {
  return kArchs[current - 1] >= 200 && !strstr(image, ".target sm_") ? kInvalidImage : 0;
}

// While the program captures this stream, only a thread in the relaxed mode may allocate.
intptr_t stand_in_captured_stream;
static __thread int capture_mode;
int cuStreamIsCapturing(intptr_t stream, int* status) {
  return *status = stream && stream == stand_in_captured_stream, 0;
}
int cuThreadExchangeStreamCaptureMode(int* mode) {
  const int previous = capture_mode;
  return capture_mode = *mode, *mode = previous, 0;
}

static void* blocks[kMostBlocks];
static void** find_block(const void* address) {
  for (int i = 0; i < kMostBlocks; ++i)
    if (blocks[i] == address) return &blocks[i];
  return NULL;
}
int cuMemHostAlloc(void** address, size_t bytes) {
  if (stand_in_captured_stream && capture_mode != kRelaxedCapture) return kCaptureUnsupported;
  return posix_memalign(address, kAlignment, bytes);
}
int cuMemFreeHost(void* address) { return free(address), 0; }
int cuMemAlloc_v2(void** address, size_t bytes) {
  if (!current) return kInvalidContext;
  if (cuMemHostAlloc(address, bytes) != 0) return kInvalidValue;
  *find_block(NULL) = memset(*address, 0, bytes);
  return 0;
}
int cuMemFree_v2(void* address) { return *find_block(address) = NULL, cuMemFreeHost(address); }
int cuMemGetAddressRange_v2(void** start, size_t* bytes, void* address) { return find_block(address) ? 0 : kNotFound; }
// ortx asks for the kind of memory first. Only the start of a block is known to be the GPU's.
int cuPointerGetAttributes(unsigned count, const int* names, unsigned** values, void* address) {
  if (address && find_block(address)) *values[0] = kDeviceMemory;
  return 0;
}
int cuMemGetInfo_v2(size_t* available, size_t* total) { return *available = *total = (size_t)64 << 30, 0; }

// A host function makes its stream busy. Copies then stay queued until something waits for that stream.
static struct Copy {
  void* to;
  const void* from;
  size_t bytes;
} queued[kMostQueued];
static int queued_count;
static intptr_t busy_stream;

int cuStreamCreate(intptr_t* stream) {
  static intptr_t count = 100;
  return *stream = ++count, 0;
}
int cuLaunchHostFunc(intptr_t stream) { return busy_stream = stream, 0; }
int cuMemcpyAsync(void* to, const void* from, size_t bytes, intptr_t stream) {
  ++stand_in_copies;
  if (stream == busy_stream)
    queued[queued_count++] = (struct Copy){to, from, bytes};
  else
    memcpy(to, from, bytes);
  return 0;
}
static int finish(intptr_t stream) {
  if (stream != busy_stream) return 0;
  for (int i = 0; i < queued_count; ++i) memcpy(queued[i].to, queued[i].from, queued[i].bytes);
  busy_stream = queued_count = 0;
  return 0;
}
int cuStreamSynchronize(intptr_t stream) { return ++stand_in_waits, finish(stream); }
int cuCtxSynchronize(void) { return cuStreamSynchronize(busy_stream); }
int cuStreamQuery(intptr_t stream) { return busy_stream && stream == busy_stream ? kNotReady : 0; }

// A stream is only ever made to wait for the event that was recorded last.
static intptr_t recorded_stream;
int cuEventRecord(intptr_t event, intptr_t stream) { return recorded_stream = stream, 0; }
int cuStreamWaitEvent(void) { return ++stand_in_event_waits, finish(recorded_stream); }

// Every capture ends as if another thread had broken it.
int cuStreamBeginCapture_v2(void) { return ++stand_in_captures, 0; }
int cuStreamEndCapture(intptr_t stream, intptr_t* graph) { return *graph = 0, kCaptureInvalidated; }
int cuGraphCreate(intptr_t* graph) { return *graph = 1, 0; }
int cuGraphLaunch(void) { return ++stand_in_graph_launches, 0; }
int cuEventCreate(intptr_t* event) { return *event = 1, 0; }
