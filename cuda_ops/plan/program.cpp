#include "cuda_ops/plan/program.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "cuda_ops/plan/read_back.h"
#include "engine/support/log.h"

namespace ortx::cuda {
namespace {

using Home = SizedSegment::Home;

constexpr size_t kMostBindings = 4;
// Building a CUDA graph takes as long as launching its kernels several times. So among changing shapes, one gets a
// graph only when it comes twice in a row, or this often.
constexpr int kUsesWorthAGraph = 16;
constexpr size_t kProfiledRuns = 15;
// In bytes. More would crowd the activations out of the L2 cache.
constexpr int64_t kFewestPrefetched = 64 << 10;
constexpr int64_t kMostPrefetched = 10 << 20;

bool is_aligned(const Tensor& tensor) {
  return std::bit_cast<uintptr_t>(tensor.bytes()) % 16 == 0 || tensor.size() == 0;
}

}  // namespace

SizedProgram::SizedProgram(std::shared_ptr<DeviceSegment> segment, std::shared_ptr<StreamResources> stream)
    : segment_(std::move(segment)),
      stream_(std::move(stream)),
      sized_(segment_->size(*stream_)),
      id_(++stream_->programs_sized),
      per_shape_(stream_->per_shape_block(segment_.get())),
      addresses_(sized_.places.size()),
      has_weights_(segment_->find_weights(sized_, addresses_)) {
  if (segment_->is_stepwise()) graph_ = at_current_sizes(segment_->graph());
}

Program::Lack SizedProgram::lack() const {
  return !stream_->device->has_kernels(kernels_of(sized_)) ? Lack::kernels
         : has_weights_                                    ? Lack::nothing
                                                           : Lack::weights;
}

void SizedProgram::prepare(const Tensors& inputs) {
  const MemoryNeeds needs = needs_beside_weights(inputs);
  if (has_weights_) {
    stream_->pool->require_room(needs);
    stream_->device->load_kernels(kernels_of(sized_));
  } else {
    segment_->load_weights(sized_, *stream_, needs);
    has_weights_ = segment_->find_weights(sized_, addresses_);
    for (const RecordedLaunch* launch : sized_.launches) log_detail("launch {}", launch->info.kernel);
    log_info("planned {} launches with an arena of {} bytes", sized_.launches.size(), sized_.arena.bytes);
  }

  if (!stream_->device->options.separate_buffers) return;
  separate_blocks_.resize(sized_.places.size());
  for (size_t i = 0; i < sized_.places.size(); ++i)
    if (const SizedSegment::Place& place = sized_.places[i]; place.home == Home::arena || place.home == Home::per_shape)
      separate_blocks_[i] = stream_->pool->allocate_apart(place.bytes);
  sized_.arena = {};
  sized_.per_shape_bytes = 0;
}

MemoryNeeds SizedProgram::needs_beside_weights(const Tensors& inputs) const {
  MemoryNeeds needs{.arena = std::max<int64_t>(sized_.arena.bytes - stream_->arena_bytes, 0)};
  if (sized_.per_shape_bytes > per_shape_->bytes) needs.arena += stream_->pool->bytes_taken_by(sized_.per_shape_bytes);
  for (const Tensor& input : inputs)
    if (input.on_host()) needs.inputs_and_outputs += stream_->pool->bytes_taken_by(input.byte_size());
  for (const Tensor& output : sized_.outputs)
    needs.inputs_and_outputs += stream_->pool->bytes_taken_by(output.byte_size());
  return needs;
}

std::vector<LaunchInfo> SizedProgram::describe(const Launches& launches) const {
  std::vector<LaunchInfo> infos;
  for (const RecordedLaunch* launch : launches)
    infos.push_back(describe_launch(*launch, sized_.sizes, stream_->device->backend->target()));
  return infos;
}

std::vector<LaunchInfo> SizedProgram::library_launches() const {
  Launches calls;
  std::ranges::copy_if(sized_.launches, std::back_inserter(calls),
                       [](const RecordedLaunch* launch) { return launch->call != nullptr; });
  return describe(calls);
}

// Kernels were planned for aligned buffers, which a row cut from a larger tensor may not be.
Tensors SizedProgram::aligned(Tensors inputs) const {
  for (Tensor& input : inputs) {
    if (is_aligned(input)) continue;
    const Tensor copy(input.type(), input.shape(), stream_->pool->allocate(input.byte_size()), Place::device);
    stream_->queue->copy(copy.bytes(), Place::device, input.bytes(), Place::device, input.byte_size());
    input = copy;
  }
  return inputs;
}

bool SizedProgram::can_write_to(const Tensor& memory, size_t output, const Tensors& inputs,
                                const Ints& input_bytes) const {
  if (memory.place() != Place::device || memory.size() == 0 || !is_aligned(memory)) return false;
  std::byte* end = memory.bytes() + memory.byte_size();
  for (int64_t i = 0; i < std::ssize(inputs); ++i) {
    const Tensor& input = inputs[i];
    if (std::max(input.bytes(), memory.bytes()) >= std::min(input.bytes() + input_bytes[i], end)) continue;
    if (i != sized_.in_place_inputs[output] || input.bytes() != memory.bytes() || input.shape() != memory.shape())
      return false;
  }
  return true;
}

Tensors SizedProgram::allocate_outputs(const Tensors& inputs, const ProvideOutput& provide) {
  stream_->reserve_arena(sized_.arena.bytes);
  if (sized_.per_shape_bytes > per_shape_->bytes)
    *per_shape_ = {.memory = stream_->pool->allocate(sized_.per_shape_bytes),
                   .bytes = stream_->pool->bytes_taken_by(sized_.per_shape_bytes)};
  Ints input_bytes;
  input_bytes.reserve(inputs.size());
  for (const Tensor& input : inputs) input_bytes.push_back(input.byte_size());

  Tensors outputs;
  outputs.reserve(sized_.outputs.size());
  for (const Tensor& output : sized_.outputs) {
    Tensor memory = provide ? provide(outputs.size(), output) : Tensor{};
    if (!can_write_to(memory, outputs.size(), inputs, input_bytes))
      memory = {output.type(), output.shape(), stream_->pool->allocate(output.byte_size()), Place::device};
    outputs.push_back(std::move(memory));
  }
  return outputs;
}

void SizedProgram::set_addresses(const Tensors& inputs, const Tensors& outputs) {
  for (size_t i = 0; i < sized_.places.size(); ++i) {
    const SizedSegment::Place& place = sized_.places[i];
    const auto within = [&](const Allocation& block) {
      return separate_blocks_.empty() ? block.get() + place.offset : separate_blocks_[i].get();
    };
    switch (place.home) {
      case Home::arena: addresses_[i] = within(stream_->arena); break;
      case Home::per_shape: addresses_[i] = within(per_shape_->memory); break;
      case Home::input: addresses_[i] = inputs.at(place.offset).bytes(); break;
      case Home::output: addresses_[i] = outputs[place.offset].bytes(); break;
      case Home::fault: addresses_[i] = stream_->fault_address(); break;
      case Home::resident: break;
    }
  }
}

std::vector<BoundLaunch> SizedProgram::bind(const Launches& launches) const {
  DeviceResources& device = *stream_->device;
  const AddressOf address_of = [this](BufferId id) { return addresses_[sized_.place_of[id]]; };
  std::vector<BoundLaunch> bound;
  bound.reserve(launches.size());
  for (const RecordedLaunch* launch : launches)
    bound.push_back(bind_launch(*launch, launch->source ? device.kernel(*launch->source) : nullptr, sized_.sizes,
                                address_of, *device.backend));
  return bound;
}

// A small product would spend much of its time waiting for its weights, while memory is idle during the launch before
// it. So that one brings them into the L2 cache.
std::vector<BoundLaunch> SizedProgram::bind_run() const {
  std::vector<BoundLaunch> bound = bind(sized_.launches);
  for (size_t i = 1; i < bound.size(); ++i) {
    const RecordedLaunch& launch = *sized_.launches[i];
    if (!launch.grid.wants_weights_in_l2 || bound[i - 1].call) continue;
    const SizedSegment::Place* weights = nullptr;
    for (const BufferId id : launch.reads)
      if (const SizedSegment::Place& place = sized_.places[sized_.place_of[id]];
          place.buffer->is_constant() && (!weights || place.bytes > weights->bytes))
        weights = &place;
    if (weights && weights->bytes >= kFewestPrefetched && weights->bytes <= kMostPrefetched)
      request_prefetch(bound[i - 1], addresses_[sized_.place_of[weights->id]], weights->bytes);
  }
  return bound;
}

void SizedProgram::write_per_shape_buffers() {
  if (!sized_.per_shape_launches.empty()) stream_->queue->launch(bind(sized_.per_shape_launches));
  per_shape_->program = id_;
  per_shape_->faults = stream_->faults_thrown;
}

Tensors SizedProgram::run_into(const Tensors& inputs, const ProvideOutput& provide) {
  const Tensors copies = std::ranges::all_of(inputs, is_aligned) ? Tensors{} : aligned(inputs);
  const Tensors& sources = copies.empty() ? inputs : copies;
  Tensors outputs = allocate_outputs(sources, provide);
  // A fault may have come from the per-shape launches, and then every run must raise it.
  const bool repeats = per_shape_->program == id_ && per_shape_->faults == stream_->faults_thrown;

  std::vector<std::byte*> key{stream_->arena.get(), per_shape_->memory.get()};
  for (const Tensor& tensor : sources) key.push_back(tensor.bytes());
  for (const Tensor& tensor : outputs) key.push_back(tensor.bytes());
  const auto known = std::ranges::find(bindings_, key, &Binding::key);
  if (!repeats || known == bindings_.end()) set_addresses(sources, outputs);
  if (!repeats) write_per_shape_buffers();

  if (known == bindings_.end()) {
    bindings_.push_front({std::move(key), bind_run()});
    if (bindings_.size() > kMostBindings) bindings_.pop_back();
  } else {
    bindings_.splice(bindings_.begin(), bindings_, known);
    if (!known->replay && sized_.launches.size() > 1 && (repeats || ++known->uses >= kUsesWorthAGraph))
      known->replay = stream_->queue->capture(known->launches);
  }

  if (const Binding& binding = bindings_.front(); binding.replay)
    binding.replay->enqueue();
  else
    stream_->queue->launch(binding.launches);
  return outputs;
}

Tensors SizedProgram::run_in_steps(const Tensors& inputs, const std::function<void(const Step&)>& observe) {
  const Tensors sources = aligned(inputs);
  Tensors outputs = allocate_outputs(sources);
  set_addresses(sources, outputs);
  write_per_shape_buffers();

  for (size_t i = 0; i < sized_.forms.size(); ++i) {
    const Form& form = *sized_.forms[i];
    Step step{.rounding = form.rounding};
    Launches launches;
    for (const RecordedLaunch& launch : form.launches) {
      step.kernels.push_back(launch.info.kernel);
      if (launch.variability == Variability::per_run) launches.push_back(&launch);
    }
    stream_->queue->launch(bind(launches));
    stream_->synchronize();
    if (i == 0 || i + 1 == sized_.forms.size()) continue;

    const Node& node = graph_.nodes[i - 1];
    if (node.op->traits().is_view && launches.empty()) step.kernels.clear();
    for (size_t k = 0; k < form.results.size() && !step.kernels.empty(); ++k) {
      const Array& result = form.results[k];
      const int32_t place = result ? sized_.place_of[result.buffer] : -1;
      step.outputs.push_back(result
                                 ? read_back(with_sizes(result, sized_.sizes), place < 0 ? nullptr : addresses_[place],
                                             graph_.type(node.outputs[k]).element, *stream_->queue)
                                 : Tensor{});
    }
    observe(step);
  }
  return outputs;
}

// Times the kernels as they really run, overlapped in a CUDA graph: each notes when it ends.
std::vector<LaunchInfo> SizedProgram::profile(const Tensors& inputs) {
  const Tensors sources = aligned(inputs);
  // A cache that the last run updated in place is not copied here either.
  const Tensors outputs = allocate_outputs(sources, [&](size_t output, const Tensor&) {
    const int64_t input = sized_.in_place_inputs[output];
    if (input < 0 || bindings_.empty()) return Tensor{};
    const std::byte* written = std::span(bindings_.front().key).last(sized_.outputs.size())[output];
    return written == sources[input].bytes() ? sources[input] : Tensor{};
  });
  set_addresses(sources, outputs);
  write_per_shape_buffers();

  const RecordedLaunch nothing = make_launch({"device/entry.cuh", "do_nothing"}, {}, {}, Size(1));
  const BoundLaunch marker =
      bind_launch(nothing, stream_->device->kernel(*nothing.source), SizeValues(), nullptr, *stream_->device->backend);
  std::vector<BoundLaunch> launches{marker};
  for (BoundLaunch& launch : bind_run())
    if (launches.emplace_back(std::move(launch)).call) launches.push_back(marker);  // It cannot note its own end.

  Ints ends(sized_.launches.size() + 1);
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
  std::vector<Ints> nanoseconds(sized_.launches.size());
  for (size_t run = 0; run < kProfiledRuns; ++run) {
    replay->enqueue();
    stream_->queue->copy(on_host, Place::host, clocks.get(), Place::device, bytes);
    for (size_t i = 0; i < sized_.launches.size(); ++i)
      nanoseconds[i].push_back(std::max<int64_t>(ends[i + 1] - ends[i], 0));
  }
  std::vector<LaunchInfo> timed = describe(sized_.launches);
  for (size_t i = 0; i < timed.size(); ++i) {
    std::ranges::sort(nanoseconds[i]);
    timed[i].microseconds = 1e-3 * static_cast<double>(nanoseconds[i][kProfiledRuns / 2]);
  }
  return timed;
}

}  // namespace ortx::cuda
