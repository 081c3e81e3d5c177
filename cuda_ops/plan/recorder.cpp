#include "cuda_ops/plan/recorder.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <utility>

#include "engine/sizes/trace.h"

namespace ortx::cuda {
namespace {

// Folding makes small constants anew for each plan, so they are known by content. Weights are known by address.
constexpr int64_t kLargestHashedConstant = 1 << 19;

// A setup is the same for every shape. Its arrays are constants, but its other arguments might have been traced.
void pin_sizes(RecordedLaunch& launch) {
  const auto pin = [](Size& size) { size = static_cast<int64_t>(size); };
  Argument& arguments = launch.arguments;
  for (const auto& [position, encoding, value] : std::exchange(arguments.sizes, {}))
    write_size(encoding, value, &arguments.bytes[position]);
  for (Argument::Pointer& pointer : arguments.pointers) pin(pointer.byte_offset);
  std::ranges::for_each(launch.grid.blocks, pin);
  pin(launch.grid.shared_bytes);
  if (launch.count) pin(*launch.count);
  for (auto& [position, map] : launch.tensor_maps) {
    pin(map.array.layout.offset);
    for (Shape* sizes : {&map.array.layout.shape, &map.array.layout.strides, &map.lower_corner, &map.upper_corner})
      std::ranges::for_each(*sizes, pin);
  }
}

}  // namespace

void Recorder::begin(Libraries* libraries) {
  libraries_ = libraries;
  asked_for_libraries_ = false;
  first_own_buffer_ = static_cast<BufferId>(table_.buffers.size());
  launches_.clear();
  setup_ = {};
}

std::vector<Recorder::Result> Recorder::record_work(Work work, const std::function<void()>& launch) {
  work_ = std::move(work);
  choice_.clear();
  launch();
  seal_setup();
  return std::move(work_.results);
}

Verdict Recorder::attempt(const std::function<void()>& launch) {
  seal_setup();
  const size_t launches = launches_.size();
  try {
    launch();
    return yes();
  } catch (const MachineError& error) {
    launches_.resize(launches);
    setup_ = {};
    return no("{}", error.what());
  }
}

Libraries& Recorder::libraries() {
  asked_for_libraries_ = true;
  if (!libraries_) throw MachineError("a library needs a stream");
  return *libraries_;
}

// A derived buffer's key covers every launch that could have written it, and all that those read.
void Recorder::seal_setup() {
  if (setup_.derived.empty() && setup_.launches.empty()) return;
  std::deque<Buffer>& buffers = table_.buffers;
  for (int64_t i = 0; i < std::ssize(setup_.derived); ++i)
    buffers[setup_.derived[i]].key.add(i).add(buffers[setup_.derived[i]].bytes);

  Digest key;
  for (const RecordedLaunch& launch : setup_.launches) {
    key.add(launch.source->digest).add(launch.arguments.bytes);
    for (const int64_t blocks : launch.grid.blocks) key.add(blocks);
    for (const Argument::Pointer& pointer : launch.arguments.pointers)
      key.add(buffers[pointer.buffer].key).add(pointer.byte_offset);
    for (const auto& [position, map] : launch.tensor_maps)
      for (const Ints& field : std::initializer_list<Ints>{map.array.shape(), map.array.layout.strides,
                                                           map.lower_corner, map.window_strides})
        key.add(std::as_bytes(std::span(field)));
  }
  for (const BufferId id : setup_.derived) buffers[id].key.add(key);
  table_.setups.push_back(std::make_shared<const Setup>(std::exchange(setup_, {})));
}

Array Recorder::add_buffer(Buffer buffer, DType type, const Layout& layout) {
  buffer.bytes = extent_in_bytes(layout, type).resolved();
  table_.buffers.push_back(std::move(buffer));
  return {static_cast<BufferId>(table_.buffers.size() - 1), type, layout};
}

Variability Recorder::variability(const Array& array) const {
  const Variability of_buffer = table_.buffers.at(array.buffer).variability();
  return of_buffer == Variability::constant && !array.layout.is_fixed() ? Variability::per_shape : of_buffer;
}

Array Recorder::allocate(DType type, const Layout& layout, Variability variability) {
  if (variability == Variability::per_run) return add_buffer({.role = Buffer::Role::arena}, type, layout);
  if (variability == Variability::per_shape || !layout.is_fixed())
    return add_buffer({.role = Buffer::Role::per_shape}, type, layout);
  Array array = add_buffer({.role = Buffer::Role::derived, .index = table_.setups.size()}, type, layout);
  setup_.derived.push_back(array.buffer);
  return array;
}

// Weights that are prepacked in two steps get a setup for each. Then a tile that needs only the first step shares its
// result, and one that needs both need not go back to the host.
Array Recorder::derived(const Array& source, DType type, const Layout& layout) {
  if (work_.variability == Variability::per_run && std::ranges::count(setup_.derived, source.buffer) > 0) seal_setup();
  return allocate(type, layout, variability(source));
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
  return i < work_.arrays.size() ? work_.arrays[i] : omitted;
}

Array Recorder::stored_output(size_t i, const Ints& order) {
  if (!outputs().has(i)) return {};
  const auto& place = work_.results[i].place;
  Array array = place ? place(order) : Array{};
  if (!array) array = scratch(stored_output_type(i), Layout::dense(outputs().shape(i), order));
  set_output(i, array);
  return array;
}

void Recorder::set_output(size_t i, const Array& array) {
  if (!outputs().has(i)) return;
  ensure(array.shape() == outputs().shape(i), "an output has the wrong shape");
  work_.results[i].array = array;
  work_.results[i].array.layout.shape = outputs().shape(i);  // Traced, even if the kernel pinned its own.
}

Array Recorder::packed_input(size_t i) {
  if (!inputs().has(i)) return {};
  return work_.packed.at(i) ? work_.packed[i] : pack(stored_input(i));
}

Array Recorder::output_moments(Size parts, Size rows) {
  if (!work_.moments || !work_.moments->are_wanted) return {};
  return work_.moments->of_output = scratch(DType::f32, Shape{parts, rows, 2});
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
  if (values.is_traced()) return constant(values.pinned());
  const Array bytes = constant_bytes(values);
  return is_packed(values.type()) ? unpack(bytes, values.type(), values.shape()) : bytes;
}

Array Recorder::state(const Tensor& values) {
  static std::atomic<int64_t> count = 0;
  return add_buffer({.role = Buffer::Role::state, .values = values, .key = Digest{}.add("state").add(count++)},
                    values.type(), Layout::dense(values.shape()));
}

Argument Recorder::fault(std::string_view message) {
  Argument result(add_buffer({.role = Buffer::Role::fault}, DType::u64, Layout::dense({})));
  result.type = "Fault";
  result.append(fault_code(work_.origins.empty() ? std::string(message)
                                                 : fmt::format("{}: {}", describe(*work_.origins.front()), message)));
  return result;
}

void Recorder::record_for_each(Size count, const Function& function, std::vector<Argument> arguments) {
  if (count > 0) add_launch(make_launch(function, std::move(arguments), {}, count));
}

void Recorder::record(const Grid& grid, const Function& function, std::vector<Argument> arguments) {
  ensure(grid.blocks[0] <= INT32_MAX && grid.blocks[1] <= UINT16_MAX && grid.blocks[2] <= UINT16_MAX,
         "a grid is too large");
  ensure(grid.shared_bytes <= target_.shared_bytes, "a block needs too much shared memory");
  if (grid.blocks[0] > 0 && grid.blocks[1] > 0 && grid.blocks[2] > 0)
    add_launch(make_launch(function, std::move(arguments), grid));
}

void Recorder::call(std::string_view library, std::string_view function, const std::vector<Array>& arrays,
                    LibraryCall work) {
  add_launch({.arguments = struct_of("", {arrays.begin(), arrays.end()}),
              .call = std::move(work),
              .info = {.kernel = std::string(function), .library = std::string(library)}});
}

void Recorder::add_launch(RecordedLaunch launch) {
  launch.info.origins = work_.origins;
  launch.choice = choice_;
  if (launch.source) {
    const auto [entry, is_new] = kernel_numbers_.try_emplace(launch.source->digest, kernels_.size());
    if (is_new) kernels_.push_back(launch.source);
    launch.source = kernels_[entry->second];
  }

  // A node writes only to the memory that it has asked for.
  const auto is_placed = [&](BufferId id) {
    return std::ranges::any_of(work_.results, [&](const Result& one) { return one.place && one.array.buffer == id; });
  };
  launch.variability = Variability::constant;
  for (Argument::Pointer& pointer : launch.arguments.pointers) {
    const Buffer& buffer = table_.buffers[pointer.buffer];
    launch.variability = std::max(launch.variability, buffer.variability());
    pointer.bytes = smaller(pointer.bytes, buffer.bytes);
  }
  for (const Argument::Pointer& pointer : launch.arguments.pointers) {
    const Buffer& buffer = table_.buffers[pointer.buffer];
    const bool is_own = (pointer.buffer >= first_own_buffer_ || is_placed(pointer.buffer)) &&
                        buffer.role != Buffer::Role::constant && buffer.role != Buffer::Role::input;
    std::vector<BufferId>& list = is_own && buffer.variability() == launch.variability ? launch.writes : launch.reads;
    if (std::ranges::count(list, pointer.buffer) == 0) list.push_back(pointer.buffer);
  }

  latest_launch_is_setup_ = launch.variability == Variability::constant;
  if (latest_launch_is_setup_) pin_sizes(launch);
  (latest_launch_is_setup_ ? setup_.launches : launches_).push_back(std::move(launch));
}

std::any Recorder::choose_variant(const std::string& problem, const Shape& sizes, const RankVariants& rank) {
  const Chooser chooser = work_.variability == Variability::per_run ? chooser_ : nullptr;
  const auto answer = [problem, rank, chooser, chosen = chosen_](const Ints& values) {
    const std::vector<Variant> variants = rank(values);
    size_t index = 0;
    if (chooser && variants.size() > 1) {
      Choice choice{.problem = with_values(problem, values)};
      for (const Variant& variant : variants) choice.variants.push_back(variant.name);
      index = chooser(choice);
    }
    const auto number = static_cast<int64_t>(Digest{}.add(problem).add(variants[index].name).low);
    chosen->try_emplace(number, variants[index].config);
    return number;
  };
  if (chooser) choice_ = with_values(problem, sizes.peek());
  return chosen_->at(Trace::decide(chooser ? problem : problem + " untuned", sizes, answer));
}

void Recorder::count_multiply_adds(Size results, Size terms) {
  if (latest_launch_is_setup_ || launches_.empty()) return;
  launches_.back().results = results;
  launches_.back().terms = terms;
}

}  // namespace ortx::cuda
