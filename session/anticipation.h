// Getting ready for shapes that have not come yet.
//
// Sizing is quick, but a shape may call for a tile whose kernel is not compiled. Left alone, a server would pause
// dozens of times as it meets them one by one. So when a request lacks a kernel, this sizes a few hundred made-up
// requests around those seen so far, and all the kernels that they call for are compiled together. A later process
// starts from notes of what this one met. None of this changes which kernels a shape gets.
#pragma once

#include "session/shape_notes.h"

namespace ortx {

class Anticipation {
 public:
  explicit Anticipation(std::shared_ptr<CompiledModel> model) : model_(std::move(model)), notes_(*model_) {}

  void on_new_shape(const Values& inputs, const SizedPlan& sized, Stream& stream);  // A NewShapeHook.

 private:
  void start_from_notes(const Values& inputs, const SizedPlan& first, Stream& stream);
  bool remember(const Shapes& shapes);
  void explore(const Values& inputs);

  std::shared_ptr<CompiledModel> model_;
  ShapeNotes notes_;
  std::atomic<bool> started_ = false;
  std::atomic<int64_t> plans_seen_ = 0;
  std::mutex mutex_;
  std::vector<Shapes> notable_;  // The first request, and those that lacked something.
};

// A request like `inputs`, but of other shapes. An input whose shape has changed has no values.
Values with_shapes(const Values& inputs, const Shapes& shapes);

}  // namespace ortx
