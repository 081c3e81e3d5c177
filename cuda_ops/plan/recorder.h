#pragma once

#include "cuda_ops/fusion/expression.h"
#include "cuda_ops/plan/choice.h"
#include "cuda_ops/plan/recording.h"

namespace ortx::cuda {

// The Launcher: it records one step after another.
class Recorder final : public Launcher {
 public:
  struct Result {
    DType stored_type = DType::undefined;
    bool row_major = false;
    Array array;  // Set by the kernel.
  };
  // The work of one node, or of moving one value into or out of the plan.
  struct Step {
    Origins origins;
    bool constant = false;
    Inputs inputs;
    Outputs outputs;
    std::vector<Array> arrays;  // For each input.
    std::vector<Array> packed;  // For each input that arrived packed.
    std::vector<Result> results;
    Expression epilogue;
    Precision precision = Precision::model;
  };

  Recorder(const Target& target, Libraries& libraries, Chooser chooser)
      : target_(target), libraries_(libraries), chooser_(std::move(chooser)) {}

  // Calls `work`, and returns the step's results.
  std::vector<Result> record_step(Step step, const std::function<void()>& work);
  // Calls `work` within a step, and takes back all that it recorded if it throws MachineError.
  Verdict attempt(const std::function<void()>& work);
  const Step& step() const { return step_; }
  Array add_buffer(Buffer buffer, DType type, const Layout& layout);
  Recording& recording() { return recording_; }

  // Between a flat array of ONNX's packed bytes and an array of one element to a byte.
  Array unpack(const Array& bytes, DType type, const Shape& shape);
  Array pack(const Array& elements);

  const Target& target() const override { return target_; }
  Precision precision() const override { return step_.precision; }
  const Inputs& inputs() const override { return step_.inputs; }
  const Outputs& outputs() const override { return step_.outputs; }
  const Array& stored_input(size_t i) const override;
  DType stored_output_type(size_t i) const override { return step_.results.at(i).stored_type; }
  bool is_constant(const Array& array) const override { return recording_.buffers.at(array.buffer).is_constant(); }
  const Expression& epilogue() const override { return step_.epilogue; }
  bool wants_row_major(size_t i) const override { return step_.results.at(i).row_major; }

  Array stored_output(size_t i, const Ints& order) override;
  void set_output(size_t i, const Array& array) override;
  Array packed_input(size_t i) override;
  using Launcher::scratch;
  Array scratch(DType type, const Layout& layout) override { return allocate(type, layout, step_.constant); }
  Array derived(const Array& source, DType type, const Layout& layout) override {
    return allocate(type, layout, is_constant(source));
  }
  Array constant(const Tensor& values) override;
  Array state(const Tensor& values) override;
  Argument fault(std::string_view message) override;
  void record_for_each(int64_t count, const Function& function, std::vector<Argument> arguments) override;
  void record(const Grid& grid, const Function& function, std::vector<Argument> arguments) override;
  Libraries& libraries() override { return libraries_; }
  void call(std::string_view library, std::string_view function, const std::vector<Array>& arrays,
            LibraryCall work) override;
  size_t choose(const std::string& problem, const Strings& variants) override;
  void count_flops(double flops) override;

  // The bytes of a constant as they are: packed, for a type narrower than a byte.
  Array constant_bytes(const Tensor& values);

 private:
  Array allocate(DType type, const Layout& layout, bool constant);
  void add_launch(RecordedLaunch launch);
  void seal_setup();

  const Target& target_;
  Libraries& libraries_;
  Chooser chooser_;
  Recording recording_;
  Step step_;
  Setup setup_;
  std::string choice_;
  bool latest_launch_is_setup_ = false;
};

}  // namespace ortx::cuda
