#include "engine/plan/execution.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "engine/graph/interpret.h"
#include "engine/graph/reference.h"
#include "engine/plan/compiled_model.h"

namespace ortx {
namespace {

template <class Move>
Values move_tensors(const Values& values, const Move& move) {
  Values result;
  for (const Value& value : values) {
    if (value.is_sequence()) {
      Tensors tensors;
      for (const Tensor& tensor : value.sequence()) tensors.push_back(move(tensor));
      result.push_back(Value::sequence_of(std::move(tensors)));
    } else {
      result.push_back(value.is_none() ? value : Value(move(value.tensor())));
    }
  }
  return result;
}

Values pick(const Values& slots, const std::vector<size_t>& indices) {
  Values result;
  result.reserve(indices.size());
  for (const size_t index : indices) result.push_back(slots[index]);
  return result;
}

// For a stage whose outputs fill the slots from `first_slot` on. Only those that are outputs of the graph are provided.
ProvideOutput for_stage(const Specialization& stages, size_t first_slot, const ProvideOutput& provide) {
  if (!provide) return nullptr;
  return [&outputs = stages.outputs, first_slot, &provide](size_t i, const Tensor& placeholder) {
    const size_t slot = first_slot + i;
    const auto found =
        i < outputs.size() && outputs[i] == slot ? outputs.begin() + i : std::ranges::find(outputs, slot);
    return found == outputs.end() ? Tensor{} : provide(found - outputs.begin(), placeholder);
  };
}

// The caller's memory may also be one of its inputs. A segment knows which of its own it may overwrite, but where
// anything reads them after it, such memory is not offered at all.
ProvideOutput sparing_inputs(const Specialization& stages, const Values& inputs, const ProvideOutput& provide) {
  const bool read_later = stages.eager.graph || !stages.rest.empty() ||
                          std::ranges::any_of(stages.outputs, [&](size_t slot) { return slot < inputs.size(); });
  if (!provide || !read_later) return provide;
  std::vector<std::span<const std::byte>> spared;
  move_tensors(inputs, [&](const Tensor& input) {
    if (input.place() == Place::device) spared.emplace_back(input.bytes(), input.byte_size());
    return Tensor{};
  });
  return [spared = std::move(spared), &provide](size_t i, const Tensor& placeholder) {
    Tensor memory = provide(i, placeholder);
    if (memory.place() != Place::device) return memory;
    const std::byte* end = memory.bytes() + memory.byte_size();
    const auto overlaps = [&](const auto& input) {
      return input.data() < end && memory.bytes() < input.data() + input.size();
    };
    return std::ranges::any_of(spared, overlaps) ? Tensor{} : memory;
  };
}

}  // namespace

class Execution::Executor {
 public:
  Executor(std::shared_ptr<CompiledModel> model, NewShapeHook on_new_shape)
      : model_(std::move(model)),
        on_new_shape_(std::move(on_new_shape)),
        stream_(model_->device().open_stream()),
        plans_(model_->cache_capacity()) {}

  Values run_model(const Values& inputs, std::vector<LaunchInfo>* profile, const ProvideOutput& provide = nullptr) {
    stats = {};
    reported_.clear();
    profile_ = profile;
    return run(model_->graph(), inputs, provide);
  }

  Tensor to_host(const Tensor& tensor) {
    if (tensor.on_host()) return tensor;
    return copied(tensor, Tensor(tensor.type(), tensor.shape()));
  }
  Tensor to_device(const Tensor& tensor) {
    if (!tensor.on_host() || tensor.type() == DType::string) return tensor;
    return copied(tensor, stream_->allocate(tensor.type(), tensor.shape()));
  }
  void copy(const Tensor& from, Tensor& to) {
    if (from.place() != to.place()) ++stats.copies;
    stream_->copy(from, to);
  }
  void synchronize() { stream_->synchronize(); }
  Stream& stream() { return *stream_; }

  RunStats stats;
  std::function<void(const SizedPlan&)> visit_plan;

 private:
  class NodeRunner;

  Tensor copied(const Tensor& from, Tensor to) {
    ++stats.copies;
    stream_->copy(from, to);
    return to;
  }

  Values run(const std::shared_ptr<const Graph>& graph, Values slots, const ProvideOutput& provide = nullptr) {
    const std::shared_ptr<SizedPlan> plan = plan_for(graph, slots);
    if (visit_plan) visit_plan(*plan);
    const Specialization& stages = plan->plan->stages;
    const ProvideOutput offer = sparing_inputs(stages, slots, provide);
    const auto add = [&](auto values) { std::ranges::move(values, std::back_inserter(slots)); };
    add(plan->constants);
    if (plan->program) add(run_segment(*plan, slots, for_stage(stages, slots.size(), offer)));
    if (stages.eager.graph) add(run_eagerly(*stages.eager.graph, pick(slots, stages.eager.inputs)));
    if (stages.rest.empty()) return pick(slots, stages.outputs);

    // The rest may be long, so each value is let go as soon as its last reader has it.
    std::vector<size_t> readers(slots.size());
    for (const Stage& part : stages.rest) {
      readers.resize(readers.size() + part.graph->outputs.size());
      for (const size_t slot : part.inputs) ++readers[slot];
    }
    for (const size_t slot : stages.outputs) ++readers[slot];
    for (size_t slot = 0; slot < slots.size(); ++slot)
      if (readers[slot] == 0) slots[slot] = {};
    for (const Stage& part : stages.rest) {
      Values inputs;
      for (const size_t slot : part.inputs)
        inputs.push_back(--readers[slot] == 0 ? std::exchange(slots[slot], {}) : slots[slot]);
      add(run(part.graph, std::move(inputs), for_stage(stages, slots.size(), offer)));
    }
    return pick(slots, stages.outputs);
  }

  std::shared_ptr<SizedPlan> plan_for(const std::shared_ptr<const Graph>& graph, const Values& inputs) {
    std::map<size_t, Tensor> fetched;  // So that nothing is read back twice.
    const FetchInput fetch = [&](size_t i) -> const Tensor& {
      const auto [entry, is_new] = fetched.try_emplace(i);
      if (is_new) entry->second = to_host(inputs[i].tensor());
      return entry->second;
    };
    if (auto known = plans_.use_first(*graph, [&](const SizedPlan& plan) { return plan.serves(inputs, fetch); }))
      return known;

    std::shared_ptr<SizedPlan> sized = model_->size(graph, inputs, fetch, *stream_);
    if (on_new_shape_ && graph == model_->graph()) on_new_shape_(inputs, *sized, *stream_);
    if (sized->program) sized->program->prepare(sized->segment_inputs(inputs));
    plans_.insert(sized);
    return sized;
  }

  Tensors run_segment(const SizedPlan& plan, const Values& slots, const ProvideOutput& provide) {
    Program& program = *plan.program;
    Tensors inputs;
    inputs.reserve(plan.plan->stages.segment.inputs.size());
    for (const size_t slot : plan.plan->stages.segment.inputs) inputs.push_back(to_device(slots[slot].tensor()));
    ++stats.segments;
    stats.launches += program.launch_count();
    if (program.arena_use().bytes > stats.arena.bytes) stats.arena = program.arena_use();
    for (const LaunchInfo& launch : plan.library_launches)
      for (const auto& origin : launch.origins)
        if (reported_.emplace(origin.get(), launch.library).second) stats.libraries[launch.library].push_back(origin);
    if (profile_) std::ranges::move(program.profile(inputs), std::back_inserter(*profile_));
    return provide ? program.run_into(inputs, provide) : program.run(inputs);
  }

  Values run_eagerly(const Graph& graph, Values inputs);

  Values fall_back(const Graph& graph, const Node& node, const Values& inputs) {
    if (!node.origins.empty() && reported_.emplace(node.origins.front().get(), "").second)
      stats.fallbacks.push_back({node.origins.front(), model_->device().covers(graph, node).reason});
    return run_reference(graph, node, move_tensors(inputs, [&](const Tensor& tensor) { return to_host(tensor); }));
  }

  Tensor stack(const Tensors& parts) {
    const DType type = parts.front().type();
    if (is_packed(type) || std::ranges::all_of(parts, &Tensor::on_host)) {
      Tensors on_host;
      for (const Tensor& part : parts) on_host.push_back(to_host(part));
      return stack_on_host(on_host);
    }
    const Tensor result = stream_->allocate(type, stacked_shape(parts));
    for (int64_t i = 0; i < std::ssize(parts); ++i) {
      Tensor row = result.row(i);
      stream_->copy(parts[i], row);
    }
    return result;
  }

  Tensors apply(const OpPtr& op, const Tensors& inputs, size_t output_count, const Origins& origins) {
    Types types;
    Values values;
    for (const Tensor& input : inputs) {
      types.emplace_back(input.type());
      if (input.type() != DType::undefined) values.emplace_back(input);
    }
    if (applied_.size() > model_->cache_capacity()) applied_.clear();
    std::shared_ptr<Graph>& graph = applied_[op.get()];
    if (!graph || graph->types(graph->nodes[0].inputs) != types || graph->outputs.size() != output_count) {
      graph = std::make_shared<Graph>();
      ValueIds ids;
      for (const Type& type : types)
        ids.push_back(type == Type{} ? kNoValue : graph->inputs.emplace_back(graph->add_value(type)));
      graph->nodes.push_back(make_node(*graph, op, ids, output_count));
      graph->nodes[0].origins = origins;
      graph->outputs = graph->nodes[0].outputs;
    }
    Tensors outputs;
    for (const Value& value : run(graph, std::move(values))) outputs.push_back(value.tensor());
    return outputs;
  }

  std::shared_ptr<CompiledModel> model_;
  NewShapeHook on_new_shape_;
  std::unique_ptr<Stream> stream_;
  PlanCache<SizedPlan> plans_;
  std::unordered_map<const Operator*, std::shared_ptr<Graph>> applied_;
  std::set<std::pair<const Origin*, std::string>> reported_;  // As a fallback, or under a library.
  std::vector<LaunchInfo>* profile_ = nullptr;
};

class Execution::Executor::NodeRunner final : public Runner {
 public:
  NodeRunner(Executor& executor, const Node& node, std::span<const Value> captures)
      : executor_(executor), node_(node), captures_(captures) {}

  Values run_subgraph(size_t index, Values inputs) override {
    inputs.insert(inputs.end(), captures_.begin(), captures_.end());
    return executor_.run(node_.subgraphs.at(index), std::move(inputs));
  }
  const Graph& subgraph(size_t index) const override { return *node_.subgraphs.at(index); }
  std::span<const Value> captures() const override { return captures_; }
  Tensor to_host(const Tensor& tensor) override { return executor_.to_host(tensor); }
  Tensor stack(const Tensors& parts) override { return executor_.stack(parts); }
  Tensors apply(const OpPtr& op, const Tensors& inputs, size_t output_count) override {
    return executor_.apply(op, inputs, output_count, node_.origins);
  }

 private:
  Executor& executor_;
  const Node& node_;
  std::span<const Value> captures_;
};

Values Execution::Executor::run_eagerly(const Graph& graph, Values inputs) {
  return interpret(graph, std::move(inputs), [&](const Node& node, const Values& values) {
    if (!runs_as_control(graph, node)) return fall_back(graph, node, values);
    const auto own = std::span(values).first(node.own_inputs());
    NodeRunner runner(*this, node, std::span(values).last(node.captures));
    Values outputs =
        with_context([&] { return describe(node); }, [&] { return node.op->run({own.begin(), own.end()}, runner); });
    outputs.resize(node.outputs.size());
    return outputs;
  });
}

Execution::Execution(std::shared_ptr<const Graph> graph, std::shared_ptr<Device> device, PlanOptions options)
    : Execution(std::make_shared<CompiledModel>(std::move(graph), std::move(device), std::move(options))) {}
Execution::Execution(std::shared_ptr<CompiledModel> model, NewShapeHook on_new_shape)
    : executor_(std::make_unique<Executor>(std::move(model), std::move(on_new_shape))) {}

Execution::~Execution() = default;

Values Execution::upload(const Values& values) {
  return move_tensors(values, [&](const Tensor& tensor) { return executor_->to_device(tensor); });
}

Values Execution::enqueue(const Values& inputs, const ProvideOutput& provide) {
  return executor_->run_model(inputs, nullptr, provide);
}

void Execution::synchronize() { executor_->synchronize(); }

Values Execution::download(const Values& values) {
  synchronize();
  return move_tensors(values, [&](const Tensor& tensor) { return executor_->to_host(tensor); });
}

void Execution::deliver(const Tensor& result, Tensor& to) {
  if (result.bytes() != to.bytes()) executor_->copy(result, to);
}

std::vector<LaunchInfo> Execution::profile(const Values& inputs) {
  std::vector<LaunchInfo> launches;
  executor_->run_model(inputs, &launches);
  synchronize();
  return launches;
}

const RunStats& Execution::stats() const { return executor_->stats; }

Stream& Execution::stream() { return executor_->stream(); }

void Execution::observe_plans(std::function<void(const SizedPlan&)> visit) { executor_->visit_plan = std::move(visit); }

}  // namespace ortx
