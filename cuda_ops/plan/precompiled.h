// A device's use of a kernel file, and what happens where that falls short: NVRTC with a warning, or else an error.
#pragma once

#include <atomic>

#include "cuda_ops/cuda_device.h"
#include "cuda_ops/runtime/kernel_file.h"

namespace ortx::cuda {

class Precompiled {
 public:
  // Null if the options name no file, or NVRTC has to stand in for all of it. Throws ModelError if the file cannot be
  // read, or is of no use and NVRTC is missing.
  static std::unique_ptr<const Precompiled> open(const DeviceOptions& options, const Target& target);
  Precompiled(KernelSet set, const DeviceOptions& options) : set_(std::move(set)), options_(options) {}

  Target as_planned(Target target) const;
  bool has(const KernelSource& source) const { return set_.code.contains(source.digest); }
  KernelHandle load(const KernelSource& source,
                    Backend& backend) const;  // Throws MachineError if nothing can supply it.
  const std::map<std::string, std::string>& choices() const { return set_.choices; }

 private:
  KernelSet set_;
  const DeviceOptions& options_;
  mutable std::atomic_flag warned_;
};

}  // namespace ortx::cuda
