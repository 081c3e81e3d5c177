// A segment as launches whose sizes are traced. It needs a Target, and no GPU.
//
// Each node has one or more forms. A form is what the node's kernel recorded, with the conditions under which it would
// record the same again: this tile, that vector width. Sizing picks for each node the form whose conditions hold, and
// records a new one only if there is none. A form never changes, so a shape always gets the same kernels.
#pragma once

#include "cuda_ops/plan/concat_slots.h"
#include "cuda_ops/plan/lower.h"
#include "cuda_ops/plan/moment_sources.h"
#include "cuda_ops/plan/storage.h"
#include "engine/sizes/trace.h"

namespace ortx::cuda {

using ArrayId = int32_t;  // Stands for an Array, so that forms are quick to match.
inline constexpr ArrayId kNoArray = -1;

struct Form {
  std::vector<ArrayId> inputs;
  ArrayId input_moments = kNoArray;
  Trace::ConditionSet conditions{};
  std::optional<int64_t> stream;  // A library's calls belong to the stream that planned them.

  std::vector<RecordedLaunch> launches;
  std::vector<ArrayId> outputs;
  std::vector<Array> results;  // The same, in full.
  ArrayId output_moments = kNoArray;
  DType rounding = DType::f64;  // The coarsest type that it computes in or stores.
};

// Everything here runs under the plan's trace.
class CompiledSegment {
 public:
  // The graph has been through the passes, and must outlive this.
  CompiledSegment(const Graph& graph, PlanOptions options, const Target& target, DeviceOptions device_options,
                  Chooser chooser);

  struct Stream {
    int64_t id = 0;
    Libraries* libraries = nullptr;
  };
  // For the sizes at hand: the form that brings the inputs in, that of each node, and one whose results are the
  // segment's outputs, each a whole buffer.
  std::vector<const Form*> choose_forms(Stream stream);

  const BufferTable& table() const { return gpu_.table(); }
  const std::vector<std::shared_ptr<const KernelSource>>& kernels() const { return gpu_.kernels(); }
  bool is_stepwise() const { return options_.stepwise; }
  size_t most_forms_of_a_node() const { return most_forms_; }

 private:
  void add_source(ValueId id, const Array& bytes);
  const Form& form_for(size_t place, const ValueIds& inputs, ArrayId moments, Stream stream);
  bool wants_moments(const Node& node) const;
  void record_node(size_t index, Form& form);
  void record_outputs(Form& form);
  std::vector<Array> arrays_for(const ValueIds& values, const Form& form);
  void write_traced_inputs(const ValueIds& values, const std::vector<Array>& arrays, const Origins& origins,
                           Form& form);
  void use_lasting_buffers(size_t index, BufferId first_own_buffer, Form& form);
  Array place_in_concat(ValueId id, const Ints& order);
  ArrayId intern(const Array& array);

  const Graph& graph_;
  PlanOptions options_;
  DeviceOptions device_options_;
  Chooser chooser_;
  StoragePlan storage_;
  std::vector<ConcatSlot> slots_;
  MomentSources moment_sources_;
  Recorder gpu_;

  Form arrival_;
  std::vector<std::vector<std::unique_ptr<const Form>>> forms_;  // Of each node, and then of the outputs.
  size_t most_forms_ = 0;

  std::vector<Array> arrays_;
  std::map<std::vector<Size::Identity>, ArrayId> array_numbers_;
  std::vector<ArrayId> array_of_;                    // For each value, at the sizes at hand.
  std::unordered_map<ValueId, ArrayId> moments_of_;  // The same for the moments of each value that is wanted.
  std::unordered_map<ValueId, Array> packed_;
  std::map<std::tuple<size_t, size_t, Buffer::Role, Size::Identity>, BufferId> lasting_buffers_;
  std::unordered_map<BufferId, const Node*> makers_;
  std::unordered_map<ValueId, const Node*> concats_in_place_;  // By their output.
  std::map<std::pair<ValueId, Ints>, Array> concat_arrays_;    // Of the outermost ones, for each order of axes.
};

}  // namespace ortx::cuda
