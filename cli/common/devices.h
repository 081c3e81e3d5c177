// Where a model runs: the device that the flags name, or the CPU reference.
#pragma once

#include <functional>

#include "cuda_ops/cuda_device.h"
#include "session/session.h"

namespace ortx::cli {

struct DeviceFlags {
  std::string name = "auto";
  cuda::DeviceOptions device;
  PlanOptions plan;
};

// Adds a choice to --device. Call it before main.
using DeviceFactory = std::function<std::shared_ptr<Device>(const cuda::DeviceOptions&)>;
bool register_device(std::string name, DeviceFactory factory);

// Null stands for the CPU reference. `auto` says why if it takes that.
std::shared_ptr<Device> choose_device(const DeviceFlags& flags);

std::string device_id(const Device* device);        // cuda:0
std::string describe_device(const Device* device);  // cuda:0 (NVIDIA H100 80GB HBM3)

// The precision that a run really has: the reference never lowers it.
Precision precision_on(const Device* device, const PlanOptions& options);
std::string_view name_of(Precision precision);

// Warns of each node that ran on the CPU, and if --prefer-cudnn had no effect.
void warn_of_placement(const RunStats& stats, const DeviceFlags& flags);

}  // namespace ortx::cli
