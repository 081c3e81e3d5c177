#include "cuda_ops/plan/sized_segment.h"

#include "engine/plan/memory_plan.h"

namespace ortx::cuda {
namespace {

using Home = SizedSegment::Home;

Home home_of(const Buffer& buffer) {
  if (buffer.is_resident()) return Home::resident;
  return buffer.role == Buffer::Role::input   ? Home::input
         : buffer.role == Buffer::Role::fault ? Home::fault
                                              : Home::arena;
}

class Placer {
 public:
  Placer(SizedSegment& sized, const BufferTable& table) : sized_(sized), table_(table) {
    sized.place_of.assign(table.buffers.size(), -1);
  }

  void add_output(BufferId id, size_t index) {
    SizedSegment::Place& place = sized_.places[find(id)];
    place.home = Home::output;
    place.offset = static_cast<int64_t>(index);
  }

  void add_launch(const RecordedLaunch& launch) {
    for (const auto* buffers : {&launch.reads, &launch.writes})
      for (const BufferId id : *buffers) {
        const size_t index = find(id);
        lifetimes_[index].last_launch = launch_count_;
        if (launch.variability == Variability::per_run) keep_between_runs(sized_.places[index]);
      }
    ++launch_count_;
  }

  // So that a check can read a node's result back.
  void keep_result(const Array& result) {
    if (result && table_.buffers[result.buffer].role == Buffer::Role::per_shape)
      keep_between_runs(sized_.places[find(result.buffer)]);
  }

  // An input may be overwritten by the one launch that reads it.
  void find_in_place_outputs() {
    sized_.in_place_inputs.assign(sized_.outputs.size(), -1);
    for (const RecordedLaunch* launch : sized_.launches)
      for (const auto& [read, written] : launch->in_place) {
        const size_t input = find(read);
        const SizedSegment::Place& output = sized_.places[find(written)];
        if (sized_.places[input].home == Home::input && output.home == Home::output &&
            lifetimes_[input].first_launch == lifetimes_[input].last_launch)
          sized_.in_place_inputs[output.offset] = sized_.places[input].offset;
      }
  }

  void plan_arena() {
    std::vector<Lifetime> blocks;
    for (size_t i = 0; i < sized_.places.size(); ++i)
      if (sized_.places[i].home == Home::arena) blocks.push_back(lifetimes_[i]);
    const MemoryPlan plan = plan_memory(blocks, kBufferAlignment);
    sized_.arena = {plan.bytes, peak_live_bytes(blocks)};
    auto offset = plan.offsets.begin();
    for (SizedSegment::Place& place : sized_.places)
      if (place.home == Home::arena) place.offset = *offset++;
  }

 private:
  size_t find(BufferId id) {
    int32_t& index = sized_.place_of[id];
    if (index >= 0) return index;
    const Buffer& buffer = table_.buffers[id];
    const int64_t bytes = sized_.sizes(buffer.bytes);
    index = static_cast<int32_t>(sized_.places.size());
    sized_.places.push_back({id, home_of(buffer), &buffer, bytes, static_cast<int64_t>(buffer.index)});
    lifetimes_.push_back({bytes, launch_count_, launch_count_});
    return index;
  }

  void keep_between_runs(SizedSegment::Place& place) {
    if (place.home != Home::arena || place.buffer->role != Buffer::Role::per_shape) return;
    place.home = Home::per_shape;
    place.offset = std::exchange(sized_.per_shape_bytes,
                                 checked_add(sized_.per_shape_bytes, round_up(place.bytes, kBufferAlignment)));
  }

  SizedSegment& sized_;
  const BufferTable& table_;
  std::vector<Lifetime> lifetimes_;
  size_t launch_count_ = 0;
};

}  // namespace

SizedSegment size_segment(CompiledSegment& segment, const Graph& graph, CompiledSegment::Stream stream) {
  SizedSegment sized{.forms = segment.choose_forms(stream)};
  sized.sizes = Trace::current().values();
  for (const Form* form : sized.forms)
    for (const RecordedLaunch& launch : form->launches)
      (launch.variability == Variability::per_run ? sized.launches : sized.per_shape_launches).push_back(&launch);

  Placer placer(sized, segment.table());
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    const Tensor& output = graph.tensor(graph.outputs[i]);
    sized.outputs.push_back(Tensor::placeholder(output.type(), output.shape().peek()));
    placer.add_output(sized.forms.back()->results[i].buffer, i);
  }
  for (const auto* launches : {&sized.per_shape_launches, &sized.launches})
    for (const RecordedLaunch* launch : *launches) placer.add_launch(*launch);
  if (segment.is_stepwise())
    for (const Form* form : sized.forms)
      for (const Array& result : form->results) placer.keep_result(result);
  placer.find_in_place_outputs();
  placer.plan_arena();
  return sized;
}

}  // namespace ortx::cuda
