#include "cuda_ops/plan/precompiled.h"

#include "cuda_ops/runtime/compiler.h"
#include "engine/files/mapped_file.h"

namespace ortx::cuda {
namespace {

KernelSet set_for(const Target& target, std::vector<KernelSet> sets) {
  Strings names;
  for (KernelSet& set : sets) {
    if (set.is_for(target)) return std::move(set);
    names.push_back(target_name(set.arch, set.multiprocessors));
  }
  throw ModelError("it is for {}, and this GPU needs the target {}", fmt::join(names, " and "),
                   target_name(target.arch, target.multiprocessors));
}

// Returns the warning to give.
template <class Failure>
std::string fall_back_to_nvrtc(const DeviceOptions& options, std::string_view why) {
  try {
    compiler_version();
  } catch (const MachineError& error) {
    throw Failure("{}: {}. Write it again with ortx compile, since nothing can be compiled here: {}",
                  options.kernel_file, why, error.what());
  }
  return fmt::format("{}: {}, so NVRTC compiles kernels instead", options.kernel_file, why);
}

}  // namespace

std::unique_ptr<const Precompiled> Precompiled::open(const DeviceOptions& options, const Target& target) {
  if (options.kernel_file.empty()) return nullptr;
  const MappedFile file =
      with_context([&] { return options.kernel_file; }, [&] { return MappedFile(options.kernel_file); });
  try {
    return std::make_unique<Precompiled>(set_for(target, decode_kernel_file(file.text())), options);
  } catch (const ModelError& error) {
    options.warn(fall_back_to_nvrtc<ModelError>(options, error.what()));
    return nullptr;
  }
}

Target Precompiled::as_planned(Target target) const {
  target.clusters_at_once = set_.clusters_at_once;
  return target;
}

KernelHandle Precompiled::load(const KernelSource& source, Backend& backend) const {
  if (const auto code = set_.code.find(source.digest); code != set_.code.end())
    return backend.load_code(source, code->second);

  const std::string warning = fall_back_to_nvrtc<MachineError>(
      options_, fmt::format("it is for {}, and lacks a kernel that this run needs ({})", set_.made_for, source.name));
  if (!warned_.test_and_set()) options_.warn(warning);
  return backend.load(source);
}

}  // namespace ortx::cuda
