#include "cuda_ops/plan/recorder.h"

#include <algorithm>
#include <bit>
#include <map>
#include <utility>

namespace ortx::cuda {
namespace {

// Folding makes small constants anew for each plan, so they are known by content. Weights are known by address.
constexpr int64_t kLargestHashedConstant = 1 << 19;

int64_t extent_in_bytes(const Layout& layout, DType type) {
  if (layout.size() == 0) return 0;
  int64_t elements = layout.offset + 1;
  for (int64_t axis = 0; axis < layout.rank(); ++axis) elements += (layout.shape[axis] - 1) * layout.strides[axis];
  return checked_multiply(elements, ceil_div(bits_of(type), 8));
}

}  // namespace

std::vector<Recorder::Result> Recorder::record_step(Step step, const std::function<void()>& work) {
  step_ = std::move(step);
  choice_.clear();
  work();
  seal_setup();
  return std::move(step_.results);
}

Verdict Recorder::attempt(const std::function<void()>& work) {
  const size_t launches = recording_.launches.size();
  const Setup setup = setup_;
  try {
    work();
    return yes();
  } catch (const MachineError& error) {
    recording_.launches.resize(launches);
    setup_ = setup;
    return no("{}", error.what());
  }
}

// A derived buffer's key covers every launch that could have written it, and all that those read.
void Recorder::seal_setup() {
  if (setup_.derived.empty() && setup_.launches.empty()) return;
  std::vector<Buffer>& buffers = recording_.buffers;
  for (int64_t i = 0; i < std::ssize(setup_.derived); ++i)
    buffers[setup_.derived[i]].key.add(i).add(buffers[setup_.derived[i]].bytes);
  Digest key;
  for (const RecordedLaunch& launch : setup_.launches) {
    key.add(launch.source.text).add(launch.arguments.bytes).add(std::as_bytes(std::span(launch.grid.blocks)));
    for (const Argument::Pointer& pointer : launch.arguments.pointers)
      key.add(buffers[pointer.buffer].key).add(pointer.byte_offset);
    for (const auto& [position, map] : launch.tensor_maps)
      for (const Ints& field : {map.array.shape(), map.array.layout.strides, map.lower_corner, map.window_strides})
        key.add(std::as_bytes(std::span(field)));
  }
  for (const BufferId id : setup_.derived) buffers[id].key.add(key);
  recording_.setups.push_back(std::exchange(setup_, {}));
}

Array Recorder::add_buffer(Buffer buffer, DType type, const Layout& layout) {
  buffer.bytes = extent_in_bytes(layout, type);
  recording_.buffers.push_back(std::move(buffer));
  return {static_cast<BufferId>(recording_.buffers.size() - 1), type, layout};
}

Array Recorder::allocate(DType type, const Layout& layout, bool constant) {
  if (!constant) return add_buffer({}, type, layout);
  Array array = add_buffer({.role = Buffer::Role::derived, .index = recording_.setups.size()}, type, layout);
  setup_.derived.push_back(array.buffer);
  return array;
}

Array Recorder::unpack(const Array& bytes, DType type, const Shape& shape) {
  Array elements = derived(bytes, type, Layout::dense(shape));
  for_each(elements.size(), {"device/entry.cuh", fmt::format("unpack_element<{}>", bits_of(type))}, bytes,
           elements.as_bits());
  return elements;
}

Array Recorder::pack(const Array& elements) {
  const int bits = bits_of(elements.type);
  Array bytes = derived(elements, DType::u8, Layout::dense({ceil_div(elements.size() * bits, 8)}));
  for_each(bytes.size(), {"device/entry.cuh", fmt::format("pack_byte<{}>", bits)}, dense(elements).as_bits(),
           elements.size(), bytes);
  return bytes;
}

const Array& Recorder::stored_input(size_t i) const {
  static const Array omitted;
  return i < step_.arrays.size() ? step_.arrays[i] : omitted;
}

Array Recorder::stored_output(size_t i, const Ints& order) {
  if (!outputs().has(i)) return {};
  Array array = scratch(stored_output_type(i), Layout::dense(outputs().shape(i), order));
  set_output(i, array);
  return array;
}

void Recorder::set_output(size_t i, const Array& array) {
  if (!outputs().has(i)) return;
  ensure(array.shape() == outputs().shape(i), "an output has the wrong shape");
  step_.results[i].array = array;
}

Array Recorder::packed_input(size_t i) {
  if (!inputs().has(i)) return {};
  return step_.packed.at(i) ? step_.packed[i] : pack(stored_input(i));
}

Array Recorder::constant_bytes(const Tensor& values) {
  Buffer buffer{.role = Buffer::Role::constant, .values = values};
  buffer.known_by_address = values.byte_size() > kLargestHashedConstant;
  if (!buffer.known_by_address)
    buffer.key.add(std::span(values.bytes(), values.byte_size()));
  else
    buffer.key.add(std::bit_cast<int64_t>(values.bytes())).add(values.byte_size());
  return is_packed(values.type()) ? add_buffer(buffer, DType::u8, Layout::dense({values.byte_size()}))
                                  : add_buffer(buffer, values.type(), Layout::dense(values.shape()));
}

Array Recorder::constant(const Tensor& values) {
  const Array bytes = constant_bytes(values);
  return is_packed(values.type()) ? unpack(bytes, values.type(), values.shape()) : bytes;
}

Array Recorder::state(const Tensor& values) {
  return add_buffer({.role = Buffer::Role::state, .values = values}, values.type(), Layout::dense(values.shape()));
}

Argument Recorder::fault(std::string_view message) {
  Argument result(add_buffer({.role = Buffer::Role::fault}, DType::u64, Layout::dense({})));
  result.type = "Fault";
  result.append(fault_code(step_.origins.empty() ? std::string(message)
                                                 : fmt::format("{}: {}", describe(*step_.origins.front()), message)));
  return result;
}

void Recorder::record_for_each(int64_t count, const Function& function, std::vector<Argument> arguments) {
  if (count > 0) add_launch(make_launch(function, std::move(arguments), {}, count));
}

void Recorder::record(const Grid& grid, const Function& function, std::vector<Argument> arguments) {
  ensure(grid.blocks[0] <= INT32_MAX && grid.blocks[1] <= UINT16_MAX && grid.blocks[2] <= UINT16_MAX,
         "a grid is too large");
  ensure(grid.shared_bytes <= target_.shared_bytes, "a block needs too much shared memory");
  if (element_count(grid.blocks) > 0) add_launch(make_launch(function, std::move(arguments), grid));
}

void Recorder::call(std::string_view library, std::string_view function, const std::vector<Array>& arrays,
                    LibraryCall work) {
  add_launch({.arguments = struct_of("", {arrays.begin(), arrays.end()}),
              .info = {.kernel = std::string(function), .library = std::string(library)},
              .call = std::move(work)});
}

void Recorder::add_launch(RecordedLaunch launch) {
  launch.info.origins = step_.origins;
  launch.choice = choice_;
  std::map<BufferId, int64_t> touched;
  for (const Argument::Pointer& pointer : launch.arguments.pointers)
    touched[pointer.buffer] = std::max(touched[pointer.buffer], pointer.bytes);
  latest_launch_is_setup_ = true;
  for (const auto& [id, bytes] : touched) {
    const Buffer& buffer = recording_.buffers[id];
    launch.info.bytes += static_cast<double>(std::min(bytes, buffer.bytes));
    latest_launch_is_setup_ &= buffer.is_constant() || buffer.role == Buffer::Role::fault;
  }
  (latest_launch_is_setup_ ? setup_.launches : recording_.launches).push_back(std::move(launch));
}

size_t Recorder::choose(const std::string& problem, const Strings& variants) {
  if (step_.constant || variants.size() == 1) return 0;
  choice_ = problem;
  return chooser_({Choice::Kind::tiles, problem, variants});
}

void Recorder::count_flops(double flops) {
  if (!latest_launch_is_setup_ && !recording_.launches.empty()) recording_.launches.back().info.flops = flops;
}

}  // namespace ortx::cuda
