#include "plugin/termination.h"

namespace ortx::plugin {
namespace {

// The C interface can set the flag, but not read it. So this watches which byte of some options of its own follows it.
std::optional<size_t> find_flag() {
  constexpr size_t kFurthest = 64;  // In every release it comes after two integers and a string.
  OrtRunOptions* options = nullptr;
  check(api().CreateRunOptions(&options));
  const std::unique_ptr<OrtRunOptions, decltype(api().ReleaseRunOptions)> owner(options, api().ReleaseRunOptions);
  const auto* bytes = reinterpret_cast<const volatile uint8_t*>(options);
  for (size_t offset = 0; offset < kFurthest; ++offset) {
    check(api().RunOptionsSetTerminate(options));
    const uint8_t when_set = bytes[offset];
    check(api().RunOptionsUnsetTerminate(options));
    if (when_set == 1 && bytes[offset] == 0) return offset;
  }
  warn("with this ONNX Runtime, RunOptions.terminate cannot stop a Loop that runs on ortx");
  return std::nullopt;
}

bool is_terminated(const OrtRunOptions* options) {
  static const std::optional<size_t> offset = find_flag();
  return options && offset && reinterpret_cast<const volatile uint8_t*>(options)[*offset] != 0;
}

}  // namespace

void ActiveRuns::start(const OrtRunOptions* options) {
  const std::scoped_lock lock(mutex_);
  runs_.emplace_back(std::this_thread::get_id(), options);
}

void ActiveRuns::end() {
  const std::scoped_lock lock(mutex_);
  std::erase_if(runs_, [](const auto& run) { return run.first == std::this_thread::get_id(); });
}

// In ONNX Runtime's parallel mode a node may be on another thread than its run. It then stops once every run is to.
void ActiveRuns::throw_if_terminated() const {
  const std::scoped_lock lock(mutex_);
  bool all = !runs_.empty();
  for (const auto& [thread, options] : runs_) {
    if (thread != std::this_thread::get_id()) {
      all &= is_terminated(options);
      continue;
    }
    all = is_terminated(options);
    break;
  }
  if (all) throw Terminated();
}

}  // namespace ortx::plugin
