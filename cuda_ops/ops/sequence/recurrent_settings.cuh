#pragma once

#include "cuda_ops/device/integers.cuh"

namespace ortx::device {

struct ActivationCall {
  i64 kind;  // An ortx::Activation::Kind.
  double alpha;
  double beta;
};

// The sizes and attributes of a Recurrence.
struct RecurrenceSettings {
  static constexpr const char* kDeviceName = "RecurrenceSettings";
  i64 steps;
  i64 batch;
  i64 hidden;
  i64 directions;
  i64 first_is_reversed;
  i64 input_forget;
  double clip;
  ActivationCall activations[2][3];
};

}  // namespace ortx::device
