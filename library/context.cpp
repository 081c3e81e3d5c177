#include "library/context.h"

#include <cstring>

#include "session/checks.h"
#include "session/host_outputs.h"

namespace ortx::library {
namespace {

bool is_on_gpu(const Value& value) { return value.is_tensor() && !value.tensor().on_host(); }

void copy_on_host(const Tensor& from, Tensor& to) {
  if (from.size() > 0) std::memmove(to.bytes(), from.bytes(), from.byte_size());
}

}  // namespace

// Takes one run's results to the caller. A result may be an input or a constant, so it is never handed out itself.
class Context::Delivery {
 public:
  Delivery(const Context& context, Values& outputs, std::shared_ptr<cuda::Pool> pool)
      : context_(context), outputs_(outputs), pool_(std::move(pool)) {}

  // So that a kernel writes straight to it.
  Tensor offer(size_t output, const Tensor& like) {
    return pool_ || !outputs_[output].is_none() ? destination(output, like) : Tensor{};
  }

  void deliver(const Values& results) {
    std::vector<std::pair<Tensor, Tensor>> copies;
    for (size_t i = 0; i < results.size(); ++i) {
      if (results[i].is_tensor() && !context_.is_state(i))
        copies.emplace_back(results[i].tensor(), destination(i, results[i].tensor()));
      else if (!outputs_[i].is_none())
        throw ModelError("output \"{}\" has no value to write", name_of(i));
    }
    for (auto& [from, to] : copies)
      if (from.on_host() && to.on_host())
        copy_on_host(from, to);
      else
        context_.execution_->deliver(from, to);
  }

 private:
  const std::string& name_of(size_t output) const { return context_.model_->model().outputs[output].name; }

  const Tensor& destination(size_t output, const Tensor& like) {
    Value& memory = outputs_[output];
    if (memory.is_none() && pool_)
      memory = Tensor(like.type(), like.shape(), pool_->allocate(like.byte_size()), Place::device);
    else if (memory.is_none())
      memory = like.on_host() ? Tensor(like.type(), like.shape()) : host_tensor_like(like, *context_.model_->device());
    else if (memory.tensor().shape() != like.shape())
      throw ModelError("output \"{}\" is {}, but was given {}", name_of(output), describe(like),
                       describe(memory.tensor()));
    return memory.tensor();
  }

  const Context& context_;
  Values& outputs_;
  std::shared_ptr<cuda::Pool> pool_;  // Null if new outputs go to the host.
};

Context::Context(std::shared_ptr<LoadedModel> model, const ContextOptions& options)
    : model_(std::move(model)), waits_(options.waits) {
  if (options.has_state) {
    StateLayout layout = find_state(model_->model(), options.carries);
    if (layout.carries.empty())
      throw ModelError("the model has no present* outputs with past* inputs; name what is to be carried");
    execution_ = state_.emplace(model_->session(), model_->model(), std::move(layout), options.capacity).execution();
  } else if (model_->device()) {
    lease_ = model_->session().borrow();
    execution_ = lease_.get();
  }
}

// The execution goes on to another context, which must not inherit a fault.
Context::~Context() { drain(); }

void Context::drain() noexcept {
  try {
    if (execution_) execution_->synchronize();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the work's results are no longer wanted.
  }
}

void Context::check(const Values& inputs, const Values& outputs) const {
  const auto check_place = [&](std::string_view kind, const Port& port, const Tensor& tensor) {
    if (model_->backend() && tensor.size() > 0 && !model_->backend()->can_reach(tensor.bytes(), tensor.place()))
      throw ModelError("{} \"{}\" is said to be on {}, but its address is not", kind, port.name,
                       tensor.on_host() ? "the host" : model_->device()->id());
  };
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Port& port = model_->model().inputs[i];
    if (inputs[i].is_none() && state_) continue;  // The state knows which it can supply.
    check_type(port, inputs[i]);
    if (inputs[i].is_none()) continue;
    check_shape(port, inputs[i].tensor().shape());
    check_place("input", port, inputs[i].tensor());
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].is_none()) continue;
    const Port& port = model_->model().outputs[i];
    if (is_state(i)) throw ModelError("output \"{}\" is carried as state, so it takes no buffer", port.name);
    if (outputs[i].tensor().type() != port.type.element)
      throw ModelError("output \"{}\" is {}, but was given {}", port.name, port.type.element,
                       outputs[i].tensor().type());
    check_place("output", port, outputs[i].tensor());
  }
}

Values Context::enqueue(const Values& inputs, const ProvideOutput& provide) {
  if (!state_ && !execution_) return model_->session().run(inputs);
  // One value may be both an output and state, which must never lie in the caller's memory.
  Values results = state_ ? state_->step(inputs) : execution_->enqueue(inputs, provide);
  if (execution_ && execution_->stats().fallbacks.size() > fallbacks_reported_) {
    for (const auto& [node, reason] : execution_->stats().fallbacks)
      model_->warnings().add(fmt::format("{} ran on the CPU: {}", describe(*node), reason));
    fallbacks_reported_ = execution_->stats().fallbacks.size();
  }
  return results;
}

// A caller that waits for each run mostly has an idle stream, and to ask is quicker than to wait on an event.
void Context::follow(void* stream) {
  cuda::Queue& queue = cuda::queue_of(execution_->stream());
  if (!waits_ || !queue.is_idle(stream)) queue.wait_for(stream);
}

Values Context::run(const Values& inputs, Values outputs, void* stream) {
  const std::scoped_lock lock(mutex_);
  check(inputs, outputs);
  const bool has_gpu_input = std::ranges::any_of(inputs, is_on_gpu);
  const bool uses_stream = has_gpu_input || std::ranges::any_of(outputs, is_on_gpu);
  const uint64_t stream_id = uses_stream ? model_->backend()->stream_id(stream) : 0;
  Delivery delivery(*this, outputs, has_gpu_input ? model_->output_pool(stream_id) : nullptr);

  try {
    if (uses_stream) follow(stream);
    delivery.deliver(enqueue(inputs, std::bind_front(&Delivery::offer, &delivery)));
    const bool ends_on_host = waits_ || !uses_stream || std::ranges::any_of(outputs, [](const Value& output) {
                                return output.is_tensor() && output.tensor().on_host();
                              });
    if (!ends_on_host)
      cuda::queue_of(execution_->stream()).make_wait(stream);
    else if (execution_)
      execution_->synchronize();
  } catch (...) {
    drain();  // The caller may now free what the queued work uses.
    throw;
  }
  return outputs;
}

void Context::wait() {
  const std::scoped_lock lock(mutex_);
  if (execution_) execution_->synchronize();
}

void Context::reset() {
  const std::scoped_lock lock(mutex_);
  drain();
  if (state_) state_->reset();
}

Tensor Context::read_state(size_t output) {
  const std::scoped_lock lock(mutex_);
  if (!is_state(output)) throw ModelError("output {} is not carried as state", output);
  const Value& carried = state_->carried(*state_->layout().carry_from(output));
  if (carried.is_none()) throw ModelError("there is no state before the first run");

  Tensor on_host = state_->download(output, carried).tensor();
  if (on_host.bytes() != carried.tensor().bytes()) return on_host;
  Tensor copy(on_host.type(), on_host.shape());
  copy_on_host(on_host, copy);
  return copy;
}

}  // namespace ortx::library
