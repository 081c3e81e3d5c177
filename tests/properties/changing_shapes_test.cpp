// A plan that was compiled for one shape, and is sized for another, does what one compiled for that shape would.
#include <future>
#include <random>

#include "cuda_ops/runtime/planning_backend.h"
#include "engine/graph/reference.h"
#include "engine/plan/compiled_model.h"
#include "session/session.h"
#include "tests/properties/dice.h"
#include "tests/properties/elastic_graph.h"
#include "tests/support/devices.h"
#include "tests/support/sketch.h"

namespace ortx::test {
namespace {

// Around the sizes at which broadcasting, vector widths, tiles and the graphs' own conditions change.
Values draw_request(std::mt19937_64& dice, bool large) {
  const Ints batches{0, 1, 1, 2, 2, 3, 4, large ? 16 : 5};
  Ints lengths{0, 1, 2, 3, 7, 8, 9, 15, 16, 17};
  if (large) lengths.insert(lengths.end(), {31, 32, 33, 63, 64, 65, 127, 128, 129, 500, 2048});
  const Shape shape{batches[dice() % batches.size()], lengths[dice() % lengths.size()], kElasticWidth};
  return {large ? Tensor(DType::f32, shape) : random(DType::f32, shape)};
}

// Writes down all that would reach the driver. Every block has one address, so only offsets show.
class TranscribingBackend final : public cuda::PlanningBackend {
 public:
  explicit TranscribingBackend(int arch)
      : PlanningBackend(*std::ranges::find(cuda::kKnownTargets, arch, &cuda::Target::arch)) {}

  std::byte* allocate(int64_t /*bytes*/) override { return std::bit_cast<std::byte*>(int64_t{1} << 40); }
  cuda::KernelHandle load(const cuda::KernelSource& source) override {
    return std::bit_cast<cuda::KernelHandle>(source.digest.low);
  }
  void encode(const cuda::TensorMap& map, std::byte* /*address*/, std::byte* descriptor) override {
    const std::string text = fmt::format("{} {} {} {} {}", map.array.shape(), map.array.layout.strides, map.box,
                                         map.lower_corner, map.upper_corner);
    const cuda::Digest digest = cuda::Digest{}.add(text);
    std::memcpy(descriptor + sizeof(void*), &digest, sizeof digest);
  }
  std::unique_ptr<cuda::Queue> open_queue() override { return std::make_unique<Queue>(transcript); }

  Strings transcript;

 private:
  class Queue final : public cuda::Queue {
   public:
    explicit Queue(Strings& transcript) : transcript_(transcript) {}
    void copy(std::byte* to, Place to_place, const std::byte*, Place, int64_t bytes) override {
      if (to_place == Place::host) std::memset(to, 0, bytes);
    }
    void launch(std::span<const cuda::BoundLaunch> launches) override {
      for (const cuda::BoundLaunch& one : launches)
        transcript_.push_back(fmt::format("{} {} {} {} {}", one.kernel, one.grid.blocks, one.grid.threads,
                                          one.grid.shared_bytes, cuda::Digest{}.add(one.arguments).hex()));
    }
    std::unique_ptr<cuda::Replay> capture(std::span<const cuda::BoundLaunch>) override { return nullptr; }
    void synchronize() override {}
    uint64_t* fault_flag() override { return &fault_; }

   private:
    Strings& transcript_;
    static inline uint64_t fault_ = 0;  // Its address is among the arguments.
  };
};

TEST_CASE("changing shapes: a GPU gets the same launches, to the byte, whatever ran before") {
  int64_t requests = 0;
  int64_t plans = 0;
  for (int64_t seed = 0; seed < number_from_environment("ORTX_TEST_GRAPHS", 27); ++seed) {
    INFO("seed ", seed);
    const auto graph = std::make_shared<const Graph>(elastic_graph(seed, 4));
    const auto backend = std::make_shared<TranscribingBackend>(seed % 4 == 3 ? 80 : 90);
    const auto device = cuda::make_device(backend);
    const PlanOptions options{seed % 3 == 0 ? Precision::model : Precision::fp16};
    const auto seasoned = std::make_shared<CompiledModel>(graph, device, options);
    // The first run may also prepare weights.
    const auto transcribe = [&](const std::shared_ptr<CompiledModel>& model, const Values& inputs) {
      Execution(model).run(inputs);
      backend->transcript.clear();
      Execution(model).run(inputs);
      return backend->transcript;
    };

    std::mt19937_64 dice(seed);
    for (int request = 0; request < 16; ++request, ++requests) {
      const Values inputs = draw_request(dice, true);
      INFO(describe(inputs[0].tensor()));
      CHECK(transcribe(seasoned, inputs) ==
            transcribe(std::make_shared<CompiledModel>(graph, device, options), inputs));
    }
    plans += seasoned->plans_compiled();
  }
  CHECK(plans < requests * 2 / 3);  // Or the test would compare fresh plans with fresh plans.
}

TEST_CASE("changing shapes: the results are those of a fresh plan, and of the reference") {
  for (const auto& device : running_devices()) {
    const bool emulated = device->id() == "emulated";  // It compiles kernels slowly.
    for (int64_t seed = 0; seed < number_from_environment("ORTX_TEST_GRAPHS", emulated ? 9 : 18); ++seed) {
      const auto graph = std::make_shared<const Graph>(elastic_graph(seed, emulated ? 2 : 3));
      Execution seasoned(graph, device, {.cpu_fallback = false});
      std::mt19937_64 dice(seed);
      for (int request = 0; request < 10; ++request) {
        const Values inputs = draw_request(dice, false);
        INFO("seed ", seed, " at ", describe(inputs[0].tensor()), " on ", device->id());
        const Values results = seasoned.run(inputs);
        const Values expected = run_reference(*graph, inputs);
        CHECK(identical(results[0].tensor(), Execution(graph, device).run(inputs)[0].tensor()));
        check_close(results[0].tensor(), expected[0].tensor(), Tolerance{.relative = 2e-4, .absolute = 1e-4});
        CHECK(identical(results[1].tensor(), expected[1].tensor()));
      }
    }
  }
}

TEST_CASE("sizes and scalars never cause a compile by themselves") {
  Sketch s;
  const ValueId x = s.input({2, 64});
  const ValueId rows = s.add("Cast", {s.add("Gather", {s.add("Shape", {x}), s.ints({0})})}, {{"to", 1}});
  s.graph.outputs = {s.add("Div", {s.add("MatMul", {x, s.weights({64, 64})}), rows})};
  for (int layer = 1; layer <= 5; ++layer) s.graph.outputs.push_back(s.add("Mul", {x, s.scalar(layer + 0.5)}));

  const auto backend = std::make_shared<TranscribingBackend>(90);
  Session session(std::make_shared<const Graph>(s.graph), cuda::make_device(backend), {Precision::fp16});
  std::set<std::string> kernels;
  for (int64_t length = 8; length <= 64; ++length) {
    session.run({Tensor(DType::f32, {length, 64})});
    if (length == 8) backend->transcript.clear();
  }
  for (const std::string& launch : backend->transcript) kernels.insert(launch.substr(0, launch.find(' ')));
  CHECK(kernels.size() == 4);  // One writes the size, one narrows x, one multiplies, and one serves all five scales.
  CHECK(session.plans_compiled() == 1);
}

TEST_CASE("threads that meet random shapes together compile each variant once, and get the results of one thread") {
  const auto graph = std::make_shared<const Graph>(elastic_graph(4, 2));  // Attention, and a convolution.
  for (const auto& device : running_devices()) {
    std::mt19937_64 dice(1);
    std::vector<std::pair<Values, Tensor>> requests;
    Session alone(graph, device);
    for (int i = 0; i < 48; ++i) {
      const Values inputs = draw_request(dice, false);
      requests.emplace_back(inputs, alone.run(inputs)[0].tensor());
    }

    Session shared(graph, device);
    std::vector<std::future<int>> threads;
    for (size_t thread = 0; thread < 8; ++thread)
      threads.push_back(std::async(std::launch::async, [&, thread] {
        int differing = 0;
        for (size_t i = 0; i < requests.size(); ++i) {
          const auto& [inputs, expected] = requests[(i + thread / 2) % requests.size()];
          differing += identical(shared.run(inputs)[0].tensor(), expected) ? 0 : 1;
        }
        return differing;
      }));
    for (std::future<int>& thread : threads) CHECK(thread.get() == 0);
    CHECK(shared.plans_compiled() == alone.plans_compiled());
  }
}

}  // namespace
}  // namespace ortx::test
