#pragma once

#include <map>

#include "cuda_ops/fusion/expression.h"
#include "cuda_ops/plan/choice.h"
#include "cuda_ops/plan/recording.h"

namespace ortx::cuda {

// The Launcher: it records one piece of work after another.
class Recorder final : public Launcher {
 public:
  struct Result {
    DType stored_type = DType::undefined;
    bool row_major = false;
    Array array;  // Set by the kernel.
    // If set, it may offer memory that is shared with a Concat, given the kernel's order of axes.
    std::function<Array(const Ints& order)> place;
  };

  // Moments of rows, on their way into and out of a node.
  struct Moments {
    Array of_input;
    bool are_wanted = false;
    Array of_output;
  };

  // That of one node, or of moving a value into or out of the segment.
  struct Work {
    Origins origins;
    Variability variability = Variability::per_run;
    Inputs inputs;
    Outputs outputs;
    std::vector<Array> arrays;  // For each input.
    std::vector<Array> packed;  // For each input that arrived packed.
    std::vector<Result> results;
    Expression epilogue;
    Precision precision = Precision::model;
    Moments* moments = nullptr;
  };

  Recorder(const Target& target, Chooser chooser, bool under_test)
      : target_(target), chooser_(std::move(chooser)), under_test_(under_test) {}

  // Forgets the launches so far. Without `libraries`, a kernel that asks for them throws MachineError.
  void begin(Libraries* libraries);
  // Calls `launch`, and returns the results.
  std::vector<Result> record_work(Work work, const std::function<void()>& launch);
  // Calls `launch` within a piece of work, and takes back all that it recorded if it throws MachineError.
  Verdict attempt(const std::function<void()>& launch);
  const Work& work() const { return work_; }
  std::vector<RecordedLaunch>& launches() { return launches_; }  // Since `begin`.
  bool asked_for_libraries() const { return asked_for_libraries_; }

  Array add_buffer(Buffer buffer, DType type, const Layout& layout);
  const BufferTable& table() const { return table_; }
  const std::vector<std::shared_ptr<const KernelSource>>& kernels() const { return kernels_; }
  // A view of a constant may still have sizes that change.
  Variability variability(const Array& array) const override;

  // Between a flat array of ONNX's packed bytes and an array of one element to a byte.
  Array unpack(const Array& bytes, DType type, const Shape& shape);
  Array pack(const Array& elements);

  const Target& target() const override { return target_; }
  Precision precision() const override { return work_.precision; }
  const Inputs& inputs() const override { return work_.inputs; }
  const Outputs& outputs() const override { return work_.outputs; }
  const Array& stored_input(size_t i) const override;
  DType stored_output_type(size_t i) const override { return work_.results.at(i).stored_type; }
  const Expression& epilogue() const override { return work_.epilogue; }
  bool wants_row_major(size_t i) const override { return work_.results.at(i).row_major; }

  Array stored_output(size_t i, const Ints& order) override;
  void set_output(size_t i, const Array& array) override;
  void allow_in_place(const Array& input, const Array& output) override {
    launches_.back().in_place.emplace_back(input.buffer, output.buffer);
  }
  Array packed_input(size_t i) override;
  Array input_moments() const override { return work_.moments ? work_.moments->of_input : Array{}; }
  Array output_moments(Size parts, Size rows) override;
  using Launcher::scratch;
  Array scratch(DType type, const Layout& layout) override { return allocate(type, layout, work_.variability); }
  Array derived(const Array& source, DType type, const Layout& layout) override;
  Array constant(const Tensor& values) override;
  Array state(const Tensor& values) override;
  Argument fault(std::string_view message) override;
  void record_for_each(Size count, const Function& function, std::vector<Argument> arguments) override;
  void record(const Grid& grid, const Function& function, std::vector<Argument> arguments) override;
  bool is_under_test() const override { return under_test_; }
  Libraries& libraries() override;
  void call(std::string_view library, std::string_view function, const std::vector<Array>& arrays,
            LibraryCall work) override;
  void count_multiply_adds(Size results, Size terms) override;

  // The bytes of a constant as they are: packed, for a type narrower than a byte.
  Array constant_bytes(const Tensor& values);

 private:
  std::any choose_variant(const std::string& problem, const Shape& sizes, const RankVariants& rank) override;
  Array allocate(DType type, const Layout& layout, Variability variability);
  void add_launch(RecordedLaunch launch);
  void seal_setup();

  Target target_;
  Chooser chooser_;
  bool under_test_;
  BufferTable table_;
  std::vector<std::shared_ptr<const KernelSource>> kernels_;  // In the order in which they were first needed.
  std::map<Digest, size_t> kernel_numbers_;
  // Each variant that a choice has come to, by the answer that stands for it.
  std::shared_ptr<std::map<int64_t, std::any>> chosen_ = std::make_shared<std::map<int64_t, std::any>>();

  Libraries* libraries_ = nullptr;
  bool asked_for_libraries_ = false;
  BufferId first_own_buffer_ = 0;
  std::vector<RecordedLaunch> launches_;

  Work work_;
  Setup setup_;
  std::string choice_;
  bool latest_launch_is_setup_ = false;
};

}  // namespace ortx::cuda
