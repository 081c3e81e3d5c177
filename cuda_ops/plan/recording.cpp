#include "cuda_ops/plan/recording.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>

#include "cuda_ops/device/prefetch.cuh"

namespace ortx::cuda {
namespace {

constexpr device::Prefetch kNoPrefetch{};

// Small blocks spread a small job over more multiprocessors.
Grid grid_for_each(int64_t count) {
  const int threads = count <= (1 << 14) ? 64 : count <= (1 << 17) ? 128 : 256;
  return {.blocks = {std::min<int64_t>(ceil_div(count, threads), INT32_MAX), 1, 1}, .threads = threads};
}

void evaluate(Shape& shape, const SizeValues& sizes) {
  for (Size& size : shape) size = sizes(size);
}

struct Faults {
  std::mutex mutex;
  std::map<uint64_t, std::string> messages;
};

Faults& faults() {
  static Faults table;
  return table;
}

}  // namespace

RecordedLaunch make_launch(const Function& function, std::vector<Argument> arguments, Grid grid,
                           std::optional<Size> count) {
  RecordedLaunch launch{.grid = grid, .count = count};
  launch.arguments.append(uint64_t{0});
  launch.arguments.append(Argument("Prefetch", &kNoPrefetch, sizeof kNoPrefetch, alignof(device::Prefetch)));
  launch.arguments.append(count.value_or(Size(0)));
  std::string members;
  Strings passed(count ? 1 : 0, "i");
  for (size_t i = 0; i < arguments.size(); ++i) {
    const size_t position = launch.arguments.append(arguments[i]);
    if (const auto& map = arguments[i].tensor_map) launch.tensor_maps.emplace_back(position, *map);
    members += fmt::format(" {} a{};", arguments[i].type, i);
    passed.push_back(fmt::format("a.a{}", i));
  }
  std::vector<std::byte>& bytes = launch.arguments.bytes;
  bytes.resize(round_up(std::ssize(bytes), static_cast<int64_t>(launch.arguments.alignment)));

  std::string call = fmt::format("{}({});", function.name, fmt::join(passed, ", "));
  if (count) call = fmt::format("for_each_index(a.count, [&](i64 i) {{ {} }});", call);
  KernelSource source;
  source.name = "ortx_" + function.name.substr(0, function.name.find('<'));
  std::ranges::replace(source.name, ':', '_');
  source.text = fmt::format(
      R"(#include "cuda_ops/device/entry.cuh"
#include "cuda_ops/{}"
namespace ortx::device {{
{}
struct Arguments {{ u64* clock; Prefetch prefetch; i64 count;{} }};
static_assert(sizeof(Arguments) == {}, "the host lays the arguments out differently");
extern "C" __global__ void __launch_bounds__({}, {}) {}(const __grid_constant__ Arguments a) {{
  prefetch_share(a.prefetch);
  {}{}
  note_end(a.clock);
}}
}}
)",
      function.header, function.definitions, members, bytes.size(), count ? 256 : grid.threads,
      grid.blocks_per_multiprocessor, source.name, grid.waits_itself ? "" : "wait_for_producers();\n  ", call);
  source.digest.add(source.text);
  launch.source = std::make_shared<const KernelSource>(std::move(source));
  launch.info.kernel = function.name;
  return launch;
}

BoundLaunch bind_launch(const RecordedLaunch& launch, KernelHandle kernel, const SizeValues& sizes,
                        const AddressOf& address_of, Backend& backend) {
  BoundLaunch bound{kernel, launch.count ? grid_for_each(sizes(*launch.count)) : launch.grid, launch.arguments.bytes,
                    launch.call};
  for (Size& blocks : bound.grid.blocks) blocks = sizes(blocks);
  bound.grid.shared_bytes = sizes(bound.grid.shared_bytes);
  for (const auto& [position, encoding, value] : launch.arguments.sizes)
    write_size(encoding, sizes(value), &bound.arguments[position]);

  for (const Argument::Pointer& pointer : launch.arguments.pointers) {
    std::byte* address = address_of(pointer.buffer) + sizes(pointer.byte_offset);
    std::byte* field = &bound.arguments[pointer.position];
    std::memcpy(field, static_cast<const void*>(&address), sizeof address);
    for (const auto& [position, recorded] : launch.tensor_maps) {
      if (position != pointer.position) continue;
      TensorMap map = recorded;
      map.array = with_sizes(std::move(map.array), sizes);
      evaluate(map.lower_corner, sizes);
      evaluate(map.upper_corner, sizes);
      backend.encode(map, address, field);
    }
  }
  return bound;
}

void request_prefetch(BoundLaunch& launch, const std::byte* address, int64_t bytes) {
  constexpr int64_t kMostBlocks = 128;  // So they are all among the first to start.
  const int64_t blocks = std::min<int64_t>(launch.grid.blocks[0] * launch.grid.blocks[1], kMostBlocks);
  const device::Prefetch prefetch{.address = address,
                                  .bytes = static_cast<int>(bytes / 16 * 16),
                                  .share = static_cast<int>(round_up(ceil_div(bytes, blocks), 128))};
  std::memcpy(&launch.arguments[sizeof(uint64_t)], &prefetch, sizeof prefetch);
}

LaunchInfo describe_launch(const RecordedLaunch& launch, const SizeValues& sizes, const Target& target) {
  LaunchInfo info = launch.info;
  info.flops = 2 * static_cast<double>(sizes(launch.results)) * static_cast<double>(sizes(launch.terms));
  std::map<BufferId, int64_t> touched;
  for (const Argument::Pointer& pointer : launch.arguments.pointers)
    touched[pointer.buffer] = std::max(touched[pointer.buffer], sizes(pointer.bytes));
  for (const auto& [buffer, bytes] : touched) info.bytes += static_cast<double>(bytes);

  const auto time = [](double amount, double peak) { return peak > 0 ? amount / peak : 0; };
  info.least_microseconds = std::max(time(info.bytes, target.peak_bytes), time(info.flops, target.peak_flops));
  return info;
}

Array with_sizes(Array array, const SizeValues& sizes) {
  evaluate(array.layout.shape, sizes);
  evaluate(array.layout.strides, sizes);
  array.layout.offset = sizes(array.layout.offset);
  return array;
}

uint64_t fault_code(const std::string& message) {
  const uint64_t code = Digest{}.add(message).low | 1U;
  const std::scoped_lock lock(faults().mutex);
  faults().messages.try_emplace(code, message);
  return code;
}

std::string fault_message(uint64_t code) {
  const std::scoped_lock lock(faults().mutex);
  return faults().messages.at(code);
}

}  // namespace ortx::cuda
