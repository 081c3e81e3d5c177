// The shapes for which a model needed something new, kept in the disk cache for the next process that serves it.
#pragma once

#include "cuda_ops/runtime/digest.h"
#include "engine/plan/compiled_model.h"

namespace ortx {

// They are only hints: a note that is stale, or that belongs to another model, costs a little time.
class ShapeNotes {
 public:
  explicit ShapeNotes(const CompiledModel& model);

  std::vector<Shapes> read() const;  // Each has a shape for each of the model's inputs.
  void write(const std::vector<Shapes>& requests) const;

 private:
  cuda::Digest key_;
  size_t input_count_;
};

}  // namespace ortx
