// The CUDA calls whose results ONNX Runtime looks at while it opens a session. gpu_build.py adds every other call that
// the build needs, each doing nothing. That is enough to read the kernel table and placements; no kernel can run.
#include <stdlib.h>
#include <string.h>

// Byte offsets within CUDA 13's cudaDeviceProp, and its size.
enum { kWarpSize = 308, kMaxThreadsPerBlock = 320, kMajor = 360, kMultiProcessorCount = 384, kPropertiesSize = 1008 };
enum { kAlignment = 256 };

int cudaGetDeviceProperties(int* properties, int device) {
  memset(properties, 0, kPropertiesSize);
  properties[kWarpSize / sizeof(int)] = 32;
  properties[kMaxThreadsPerBlock / sizeof(int)] = 1024;
  properties[kMajor / sizeof(int)] = 9;
  properties[kMultiProcessorCount / sizeof(int)] = 132;
  return 0;
}

// CUDA 12's form has one more field before the count of multiprocessors.
int cudaGetDeviceProperties_v2(int* properties, int device) {
  cudaGetDeviceProperties(properties, device);
  properties[kMultiProcessorCount / sizeof(int) + 1] = 132;
  return 0;
}

int cudaGetDeviceCount(int* count) {
  *count = 1;
  return 0;
}

int cudaGetDevice(int* device) {
  *device = 0;
  return 0;
}

int cudaMemGetInfo(size_t* available, size_t* total) {
  *available = *total = (size_t)64 << 30;
  return 0;
}

int cudaMallocHost(void** memory, size_t size) { return posix_memalign(memory, kAlignment, size); }

int cudaFreeHost(void* memory) {
  free(memory);
  return 0;
}

int cudaMalloc(void** memory, size_t size) { return cudaMallocHost(memory, size); }
int cudaFree(void* memory) { return cudaFreeHost(memory); }

int cudnnCreate(void** handle) {
  static char unused;
  *handle = &unused;
  return 0;
}
