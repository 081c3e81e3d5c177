#include "cuda_ops/plan/recording.h"

#include <algorithm>
#include <map>
#include <mutex>

namespace ortx::cuda {
namespace {

// Small blocks spread a small job over more multiprocessors.
Grid grid_for_each(int64_t count) {
  const int threads = count <= (1 << 14) ? 64 : count <= (1 << 17) ? 128 : 256;
  return {.blocks = {std::min<int64_t>(ceil_div(count, threads), INT32_MAX), 1, 1}, .threads = threads};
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
                           std::optional<int64_t> count) {
  RecordedLaunch launch{.grid = count ? grid_for_each(*count) : grid};
  launch.arguments.append(uint64_t{0});
  launch.arguments.append(count.value_or(0));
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
  launch.source.name = "ortx_" + function.name.substr(0, function.name.find('<'));
  std::ranges::replace(launch.source.name, ':', '_');
  launch.source.text = fmt::format(
      R"(#include "cuda_ops/device/entry.cuh"
#include "cuda_ops/{}"
namespace ortx::device {{
{}
struct Arguments {{ u64* clock; i64 count;{} }};
extern "C" __global__ void __launch_bounds__({}, {}) {}(const __grid_constant__ Arguments a) {{
  {}{}
  note_end(a.clock);
}}
}}
)",
      function.header, function.definitions, members, count ? 256 : grid.threads, grid.blocks_per_multiprocessor,
      launch.source.name, grid.waits_itself ? "" : "wait_for_producers();\n  ", call);
  launch.info.kernel = function.name;
  return launch;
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
