#include "cuda_ops/plan/program.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "cuda_ops/plan/constants.h"
#include "cuda_ops/plan/read_back.h"
#include "engine/support/log.h"

namespace ortx::cuda {
namespace {

constexpr size_t kMostBindings = 4;
constexpr size_t kProfiledRuns = 15;

LaunchInfo with_limit(LaunchInfo launch, const Target& target) {
  const auto time = [](double amount, double peak) { return peak > 0 ? amount / peak : 0; };
  launch.least_microseconds = std::max(time(launch.bytes, target.peak_bytes), time(launch.flops, target.peak_flops));
  return launch;
}

}  // namespace

RecordedProgram::RecordedProgram(Recording recording, std::shared_ptr<StreamResources> stream, const Tensors& inputs)
    : stream_(std::move(stream)), recording_(std::move(recording)) {
  plan_arena();
  blocks_ = prepare_constants(recording_, *stream_, needs_beside_weights(inputs));
  for (RecordedLaunch& launch : recording_.launches) {
    kernels_.push_back(launch.call ? nullptr : stream_->device->kernel(launch.source));
    infos_.push_back(with_limit(launch.info, stream_->device->backend->target()));
    launch.source = {};
    log_detail("launch {} on {} blocks", launch.info.kernel, element_count(launch.grid.blocks));
  }
  recording_.setups.clear();
  for (size_t id = 0; id < blocks_.size(); ++id) {
    Buffer& buffer = recording_.buffers[id];
    buffer.values = {};
    if (buffer.role == Buffer::Role::arena && stream_->device->options.separate_buffers)
      blocks_[id] = stream_->pool->allocate_apart(buffer.bytes);
  }
  log_info("planned {} launches with an arena of {} bytes", infos_.size(), arena_.bytes);
}

void RecordedProgram::plan_arena() {
  if (stream_->device->options.separate_buffers) return;
  std::vector<Lifetime> lifetimes;
  Ints block_of(recording_.buffers.size(), -1);
  for (size_t step = 0; step < recording_.launches.size(); ++step)
    for (const Argument::Pointer& pointer : recording_.launches[step].arguments.pointers) {
      const Buffer& buffer = recording_.buffers[pointer.buffer];
      if (buffer.role != Buffer::Role::arena) continue;
      if (block_of[pointer.buffer] < 0) {
        block_of[pointer.buffer] = std::ssize(lifetimes);
        lifetimes.push_back({buffer.bytes, step});
      }
      lifetimes[block_of[pointer.buffer]].last_launch = step;
    }
  const MemoryPlan plan = plan_memory(lifetimes, kBufferAlignment);
  arena_ = {plan.bytes, peak_live_bytes(lifetimes)};
  for (const int64_t block : block_of) arena_offsets_.push_back(block < 0 ? 0 : plan.offsets[block]);
}

MemoryNeeds RecordedProgram::needs_beside_weights(const Tensors& inputs) const {
  MemoryNeeds needs{.arena = std::max<int64_t>(arena_.bytes - stream_->arena_bytes, 0)};
  for (const Tensor& input : inputs)
    if (input.on_host()) needs.inputs_and_outputs += stream_->pool->bytes_taken_by(input.byte_size());
  for (const Tensor& output : recording_.outputs)
    needs.inputs_and_outputs += stream_->pool->bytes_taken_by(output.byte_size());
  return needs;
}

// Kernels were planned for aligned buffers, which a row cut from a larger tensor may not be.
Tensors RecordedProgram::aligned(Tensors inputs) const {
  for (Tensor& input : inputs) {
    if (std::bit_cast<uintptr_t>(input.bytes()) % 16 == 0 || input.size() == 0) continue;
    const Tensor copy(input.type(), input.shape(), stream_->pool->allocate(input.byte_size()), Place::device);
    stream_->queue->copy(copy.bytes(), Place::device, input.bytes(), Place::device, input.byte_size());
    input = copy;
  }
  return inputs;
}

Tensors RecordedProgram::allocate_outputs() const {
  stream_->reserve_arena(arena_.bytes);
  Tensors outputs;
  for (const Tensor& output : recording_.outputs)
    outputs.emplace_back(output.type(), output.shape(), stream_->pool->allocate(output.byte_size()), Place::device);
  return outputs;
}

std::vector<std::byte*> RecordedProgram::addresses_for(const Tensors& inputs, const Tensors& outputs) const {
  std::vector<std::byte*> addresses;
  for (size_t id = 0; id < blocks_.size(); ++id) {
    const Buffer& buffer = recording_.buffers[id];
    using enum Buffer::Role;
    addresses.push_back(buffer.role == input                   ? inputs.at(buffer.index).bytes()
                        : buffer.role == output                ? outputs[buffer.index].bytes()
                        : buffer.role == fault                 ? stream_->fault_address()
                        : buffer.role == arena && !blocks_[id] ? stream_->arena.get() + arena_offsets_[id]
                                                               : blocks_[id].get());
  }
  return addresses;
}

std::vector<BoundLaunch> RecordedProgram::bind(std::span<std::byte* const> addresses) const {
  std::vector<BoundLaunch> launches;
  for (size_t i = 0; i < kernels_.size(); ++i)
    launches.push_back(bind_launch(recording_.launches[i], kernels_[i], addresses, *stream_));
  return launches;
}

Tensors RecordedProgram::run(const Tensors& inputs) {
  const Tensors sources = aligned(inputs);
  Tensors outputs = allocate_outputs();
  std::vector<std::byte*> key{stream_->arena.get()};
  for (const Tensor& tensor : sources) key.push_back(tensor.bytes());
  for (const Tensor& tensor : outputs) key.push_back(tensor.bytes());

  const auto known = std::ranges::find(bindings_, key, &Binding::key);
  if (known == bindings_.end()) {
    bindings_.push_front({std::move(key), bind(addresses_for(sources, outputs))});
    if (bindings_.size() > kMostBindings) bindings_.pop_back();
  } else {
    bindings_.splice(bindings_.begin(), bindings_, known);
    if (!known->replay && kernels_.size() > 1) known->replay = stream_->queue->capture(known->launches);
  }
  if (const Binding& binding = bindings_.front(); binding.replay)
    binding.replay->enqueue();
  else
    stream_->queue->launch(binding.launches);
  return outputs;
}

Tensors RecordedProgram::run_in_steps(const Tensors& inputs, const std::function<void(const Step&)>& observe) {
  const Tensors sources = aligned(inputs);
  Tensors outputs = allocate_outputs();
  const std::vector<std::byte*> addresses = addresses_for(sources, outputs);
  const std::vector<BoundLaunch> launches = bind(addresses);
  size_t launched = 0;
  const auto launch_until = [&](size_t end) {
    stream_->queue->launch(std::span(launches).subspan(launched, end - launched));
    stream_->synchronize();
    launched = end;
  };
  for (size_t i = 0; i < recording_.steps.size(); ++i) {
    const RecordedStep& recorded = recording_.steps[i];
    launch_until(recorded.end_launch);
    Step step{.rounding = recorded.rounding};
    for (size_t k = recorded.first_launch; k < recorded.end_launch; ++k) step.kernels.push_back(infos_[k].kernel);
    for (size_t k = 0; k < recorded.results.size() && !step.kernels.empty(); ++k) {
      const Array& result = recorded.results[k];
      const DType declared = graph().type(graph().nodes[i].outputs[k]).element;
      step.outputs.push_back(result ? read_back(result, addresses[result.buffer], declared, *stream_->queue)
                                    : Tensor{});
    }
    observe(step);
  }
  launch_until(launches.size());
  return outputs;
}

// Times the kernels as they really run, overlapped in a CUDA graph: each notes when it ends.
std::vector<LaunchInfo> RecordedProgram::profile(const Tensors& inputs) {
  const Tensors sources = aligned(inputs);
  const Tensors outputs = allocate_outputs();
  const RecordedLaunch nothing = make_launch({"device/entry.cuh", "do_nothing"}, {}, {}, 1);
  const BoundLaunch marker = bind_launch(nothing, stream_->device->kernel(nothing.source), {}, *stream_);
  std::vector<BoundLaunch> launches{marker};
  for (BoundLaunch& launch : bind(addresses_for(sources, outputs)))
    if (launches.emplace_back(std::move(launch)).call) launches.push_back(marker);  // It cannot note its own end.

  Ints ends(infos_.size() + 1);
  auto* on_host = reinterpret_cast<std::byte*>(ends.data());
  const auto bytes = static_cast<int64_t>(std::span(ends).size_bytes());
  const Allocation clocks = stream_->pool->allocate(bytes);
  stream_->queue->copy(clocks.get(), Place::device, on_host, Place::host, bytes);
  const std::byte* clock = clocks.get();
  for (BoundLaunch& launch : launches) {
    if (launch.call) continue;
    std::memcpy(launch.arguments.data(), static_cast<const void*>(&clock), sizeof clock);
    clock += sizeof(int64_t);
  }
  stream_->queue->launch(launches);  // A library may set itself up on its first call, which cannot be captured.

  const std::unique_ptr<Replay> replay = stream_->queue->capture(launches);
  std::vector<Ints> nanoseconds(infos_.size());
  for (size_t run = 0; run < kProfiledRuns; ++run) {
    replay->enqueue();
    stream_->queue->copy(on_host, Place::host, clocks.get(), Place::device, bytes);
    for (size_t i = 0; i < infos_.size(); ++i) nanoseconds[i].push_back(std::max<int64_t>(ends[i + 1] - ends[i], 0));
  }
  std::vector<LaunchInfo> timed = infos_;
  for (size_t i = 0; i < timed.size(); ++i) {
    std::ranges::sort(nanoseconds[i]);
    timed[i].microseconds = 1e-3 * static_cast<double>(nanoseconds[i][kProfiledRuns / 2]);
  }
  return timed;
}

}  // namespace ortx::cuda
