// Where a runtime would run each node of a model, and what the gaps cost.
#pragma once

#include <set>

#include "registry/coverage/runtime.h"

namespace ortx::coverage {

// Copies between the CPU and the GPU in one run, or in one pass of a subgraph.
struct Copies {
  int64_t count = 0;
  int64_t unsized = 0;  // Those whose shapes are not known.
  double bytes = 0;     // Of the others.

  Copies& operator+=(const Copies& other);
};

struct Placement {
  std::shared_ptr<const Origin> node;
  Status status = Status::cuda;
  Cause cause = Cause::none;
  std::string why;
  std::string doubt;
  Signature signature;
  Copies copies;                // Those that this node is the first to need.
  std::string constant_result;  // For a gap that can be computed ahead of time, the name of its result.

  // A call stands for the nodes of its function, which follow it. It has the worst of their statuses.
  bool is_call() const { return cause == Cause::function_inlined; }
  bool is_gap() const { return coverage::is_gap(status) && !is_call(); }
};

// A change that closes gaps and opens none.
struct Fix {
  enum class Kind : uint8_t { opset, release, type, fold };

  Kind kind;
  std::string to;                   // 21, onnxruntime 1.30.0, float32 or constants.
  Strings nodes;                    // Those that return to the GPU, or are folded.
  std::set<std::string> operators;  // Theirs.
  int64_t gaps_left = 0;
};

struct Assessment {
  std::string runtime;
  std::optional<int> opset;
  std::string refusal;  // Why the runtime would not even load the model.
  Strings notes;
  std::vector<Placement> nodes;  // In running order; a subgraph's nodes follow their owner.
  int64_t islands = 0;           // Connected groups of nodes that fall back.
  Copies copies;
  std::set<std::string> open_axes;  // The named axes of the inputs that were given no size.
  std::vector<Fix> fixes;

  int64_t count(Status status) const;  // Without calls.
  int64_t gaps() const { return count(Status::cpu) + count(Status::unsupported); }
  bool has_findings() const { return gaps() > 0 || !refusal.empty(); }
};

using NamedSizes = std::map<std::string, int64_t>;  // For named axes of the inputs, such as "batch".

// Copies are sized only if `sizes` is given. There are no fixes yet.
Assessment assess(const Model& model, const Runtime& runtime, const NamedSizes* sizes = nullptr);

}  // namespace ortx::coverage
