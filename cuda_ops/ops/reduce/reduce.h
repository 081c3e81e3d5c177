// Reductions of any axes as a series of passes, for Reduce itself and for the operators that need statistics.
#pragma once

#include "cuda_ops/kernel.h"
#include "registry/ops/onnx/reduce.h"

namespace ortx::cuda {

// A struct in reduce.cuh. Its first template argument, the element type, is left out.
struct Reducer {
  std::string_view name;
  std::string arguments;  // Each with a comma before it.
  int64_t state_bytes = 0;
  double parameter = 0;
};

Reducer reducer_for(const Reduce& op, const Array& x);

// How a pass is computed: by for_each alone, or by threads that cooperate.
enum class Passes : uint8_t { portable, cooperative };

// Reduces the `axes` of x into y, which is dense, and whose axes lie in the order that they have in x.
void reduce(Launcher& gpu, const Array& x, const Ints& axes, const Reducer& reducer, const Array& y, Passes passes);

// For a reducer that writes `fields` reals for each result. Gives the first of each, with the `axes` of size 1.
Array reduce_to_statistics(Launcher& gpu, const Array& x, const Ints& axes, const Reducer& reducer, int64_t fields,
                           Passes passes);

// Neighbouring axes in memory that are all reduced or all kept. Axes of size 1 do not count.
struct AxisRun {
  Size size;
  bool reduced;
};
std::vector<AxisRun> axis_runs(const Array& x, const Ints& axes);

// The type that kernels compute in, for elements of a float type.
inline DType real_type(DType type) { return type == DType::f64 ? DType::f64 : DType::f32; }
inline int64_t real_bytes(DType type) { return type == DType::f64 ? 8 : 4; }

Ints axes_from(int64_t first, int64_t rank);

inline Verdict needs_gpu(const Problem& problem) {
  return problem.target().arch > 0 ? yes() : no("its threads cooperate, so it cannot run as host code");
}

// The two kernels of an operator that `Launch` computes in passes.
template <class Op, void (*Launch)(const Op&, Launcher&, Passes), const DTypeSet& Types>
struct InPasses {
  struct Serial {
    static constexpr DTypeSet kTypes = Types;
    static void launch(const Op& op, Launcher& gpu) { Launch(op, gpu, Passes::portable); }
  };
  struct Cooperative {
    static constexpr DTypeSet kTypes = Types;
    static Verdict suits(const Op& /*op*/, const Problem& problem) { return needs_gpu(problem); }
    static void launch(const Op& op, Launcher& gpu) { Launch(op, gpu, Passes::cooperative); }
  };
};

}  // namespace ortx::cuda
