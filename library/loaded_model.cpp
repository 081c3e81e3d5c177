#include "library/loaded_model.h"

#include <future>

#include "cuda_ops/plan/resources.h"
#include "engine/graph/reference.h"
#include "library/machine.h"
#include "library/status.h"
#include "session/checks.h"

namespace ortx::library {
namespace {

constexpr size_t kMostOutputPools = 64;  // Streams that have ended leave theirs behind.

void require_plain_tensors(std::string_view kind, const std::vector<Port>& ports) {
  for (const Port& port : ports)
    if (port.type.sequence || port.type.element == DType::string)
      throw UnsupportedError("{} \"{}\" is {}, and the library passes only tensors of numbers", kind, port.name,
                             port.type);
}

}  // namespace

void Warnings::add(const std::string& text) {
  const std::scoped_lock lock(mutex_);
  if (const auto [entry, is_new] = all_.insert(text); is_new) waiting_.push_back(entry->c_str());
}

const char* Warnings::next() {
  const std::scoped_lock lock(mutex_);
  if (waiting_.empty()) return nullptr;
  const char* text = waiting_.front();
  waiting_.pop_front();
  return text;
}

LoadedModel::LoadedModel(const std::function<Model()>& import, ModelOptions options) {
  using Where = ModelOptions::Where;
  std::future<std::pair<int, std::shared_ptr<cuda::Backend>>> opening;
  if (options.where != Where::cpu)
    opening = std::async(std::launch::async, [index = options.gpu_index, device = options.device] {
      auto gpu = open_gpu(index);
      cuda::require_compiler(device);
      return gpu;
    });

  model_ = import();
  for (const Node& node : model_.graph->nodes) require_operator(node);
  require_plain_tensors("input", model_.inputs);
  require_plain_tensors("output", model_.outputs);
  try {
    check_node_names(*model_.graph, options.plan.keep_fp32);
  } catch (const ModelError& error) {
    throw BadArgument("option \"keep_fp32\": {}", error.what());
  }

  try {
    if (opening.valid()) std::tie(gpu_index_, backend_) = opening.get();
  } catch (const MachineError& error) {
    if (options.where == Where::gpu || !options.plan.cpu_fallback) throw;
    warnings_->add(fmt::format("no GPU, so the CPU reference runs instead, and is slow: {}", error.what()));
  }
  options.device.warn = std::bind_front(&Warnings::add, warnings_);
  if (backend_) device_ = cuda::make_device(backend_, options.device);
  session_ = std::make_unique<Session>(graph_to_run(model_, options.plan.precision), device_, options.plan,
                                       options.device.kernel_file.empty() ? Traffic::any_shapes : Traffic::few_shapes);
}

std::shared_ptr<cuda::Pool> LoadedModel::output_pool(uint64_t stream_id) {
  const std::scoped_lock lock(mutex_);
  if (const auto found = output_pools_.find(stream_id); found != output_pools_.end()) return found->second;
  if (output_pools_.size() == kMostOutputPools) output_pools_.erase(output_pools_.begin());
  auto pool = std::make_shared<cuda::Pool>(cuda::resources_of(device_.get())->memory, true);
  return output_pools_.emplace(stream_id, std::move(pool)).first->second;
}

}  // namespace ortx::library
