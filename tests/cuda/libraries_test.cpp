// cuDNN and cuBLASLt really run where they apply. The operator tables check their results on many more cases.
#include <algorithm>

#include "engine/graph/reference.h"
#include "engine/plan/execution.h"
#include "tests/support/devices.h"
#include "tests/support/sketch.h"

namespace ortx::test {
namespace {

struct LibraryCase {
  std::string op;
  Shapes weights;
  std::vector<Attribute> attributes;
};

TEST_CASE("each family runs on its library, in both layouts and in every precision") {
  const auto device = gpu_device({.prefers_libraries = true});
  if (!device) return;
  // Only a library that is not installed excuses its cases. One that opens must also build plans.
  std::set<std::string> installed;
  for (const cuda::Diagnosis& library : cuda::diagnose_libraries(nullptr, {}))
    if (library.ok) installed.insert(library.component);
  for (const cuda::Diagnosis& library : cuda::diagnose_libraries(device.get(), {})) {
    case_state().skipped_gpu |= !installed.contains(library.component);
    if (installed.contains(library.component)) REQUIRE_MESSAGE(library.ok, library.detail);
  }
  const Attribute window{"kernel_shape", Ints{3, 3}};
  const Attribute pads{"pads", Ints{1, 1, 1, 1}};
  const std::vector<LibraryCase> cases{
      {"Conv", {{24, 16, 3, 3}, {24}}, {pads}},
      {"Conv", {{16, 1, 3, 3}}, {{"group", 16}, {"strides", Ints{2, 2}}}},
      {"ConvTranspose", {{16, 8, 3, 3}, {8}}, {pads, {"strides", Ints{2, 2}}, {"output_padding", Ints{1, 1}}}},
      {"MaxPool", {}, {window, pads}},
      {"AveragePool", {}, {window, pads}},
      {"GlobalAveragePool"},
      {"BatchNormalization", {{16}, {16}, {16}, {16}}},
      {"InstanceNormalization", {{16}, {16}}},
      {"GroupNormalization", {{16}, {16}}, {{"num_groups", 4}}},
      {"LayerNormalization", {{32}, {32}}},
      {"RMSNormalization", {{32}}},
      {"LRN", {}, {{"size", 5}, {"alpha", 0.5}}},
      {"Softmax", {}, {{"axis", 1}}},
      {"ReduceSum"},
      {"ReduceL2"},
      {"MatMul", {{32, 40}}},
  };
  for (const LibraryCase& library_case : cases)
    for (const bool channels_last : {false, true})
      for (const Precision precision : {Precision::model, Precision::tf32, Precision::fp16, Precision::bf16}) {
        INFO(library_case.op, ", channels-last: ", channels_last, ", precision ", static_cast<int>(precision));
        const std::string library = library_case.op == "MatMul" ? "cuBLASLt" : "cuDNN";
        if (!installed.contains(library)) continue;
        Sketch s;
        ValueIds operands{channels_last ? s.transpose(s.input({2, 12, 32, 16}), {0, 3, 1, 2})
                                        : s.input({2, 16, 12, 32})};
        for (const Shape& shape : library_case.weights)
          operands.push_back(s.constant(random(DType::f32, shape, 0.1, 1)));
        s.graph.outputs = {s.add("Neg", {s.add(library_case.op, operands, library_case.attributes)})};
        const Tensor expected = run_reference(s.graph, s.inputs)[0].tensor();
        const double error = precision == Precision::model ? 2e-5 : precision == Precision::bf16 ? 3e-2 : 4e-3;
        Execution execution(std::make_shared<const Graph>(s.graph), device, {precision});
        // The last of these replays a CUDA graph.
        for (int run = 0; run < 3; ++run)
          check_close(execution.run(s.inputs)[0].tensor(), expected, Tolerance{error, error});
        CHECK(std::ranges::count(execution.profile(s.inputs), library, &LaunchInfo::library) == 1);
      }
}

}  // namespace
}  // namespace ortx::test
