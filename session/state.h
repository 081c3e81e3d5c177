// Runs a model step by step, with some outputs carried into the next step's inputs. They stay on the device.
#pragma once

#include "session/counters.h"
#include "session/session.h"

namespace ortx {

// One conversation or one stream of sound, or a batch of them. It serves one thread at a time, and keeps an Execution
// of the session, which must outlive it. Many may share a session.
class State {
 public:
  // `model` gives the ports, and the session's graph may have further outputs. KV caches that have a capacity start
  // with room for that many tokens, or for 256 if it is 0. Those of GroupQueryAttention double when they are full.
  State(Session& session, Model model, StateLayout layout, int64_t capacity = 0);
  State(const State&) = delete;
  State& operator=(const State&) = delete;

  // Queues one step. There is a value for each of the model's inputs, in either place, and these may be `none`:
  // - a carried input, which is then the last step's output, or at first zeros or an empty cache;
  // - a decoder's mask, positions, lengths and use_cache_branch, which are then worked out.
  // The results are in either place. Those that are carried are the state itself: the next step may write to them, and
  // a cache may have room to spare. `provide` is asked only for the others. If this throws, the step does not count.
  Values step(Values inputs, const ProvideOutput& provide = nullptr);

  // What an output of the latest step left for the next, or `none` before the first.
  const Value& carried(const Carry& carry) const { return held_[&carry - layout_.carries.data()].value; }
  // Waits for a result of the latest step, and gives it on the host, with no room to spare.
  Value download(size_t output, const Value& result);
  void synchronize();
  void reset();  // Starts again, and keeps the memory of the caches.

  // Those of the latest step, as the model would take them by itself. The carried ones are `none`.
  const Values& latest_inputs() const { return latest_inputs_; }
  // What a carried input starts as, on the host, beside these other inputs.
  Value first_value(const Carry& carry, const Values& inputs) const;
  // Times each launch of a step on these inputs. It does not count, though it may write into caches of a fixed shape.
  std::vector<LaunchInfo> profile(Values inputs);

  const StateLayout& layout() const { return layout_; }
  const Counters& counters() const { return counters_; }
  int64_t capacity() const;                            // Of the caches, in tokens, or 0 if they have none.
  Execution* execution() { return execution_.get(); }  // Null if the session runs the reference.

 private:
  struct Held {
    Value value;
    bool is_ours = false;  // So a step may write to it.
  };
  using Helds = std::vector<Held>;  // One for each carry.

  Values prepare(Values& inputs, Counters& counters, Helds& held);
  void make_room(Helds& held, int64_t length);
  Value padded(const Tensor& total, int64_t capacity) const;
  void keep(const Values& given, const Values& results, Helds& held);
  bool is_roomy(const Carry& carry) const { return execution_ && layout_.sequence && carry.kind == Carry::Kind::roomy; }

  Session& session_;
  Model model_;
  StateLayout layout_;
  int64_t least_capacity_;
  Session::Lease execution_;
  Counters counters_;
  Helds held_;
  Tensors spares_;  // For each carry: the buffer that it had before a reset, if that can serve again.
  Values latest_inputs_;
};

}  // namespace ortx
