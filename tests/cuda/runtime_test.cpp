// The runtime on a GPU that it shares: many threads, little memory, and allocations that fail.
#include <malloc.h>

#include <atomic>
#include <cstring>
#include <future>

#include "cuda_ops/runtime/backend.h"
#include "engine/graph/reference.h"
#include "session/session.h"
#include "tests/support/devices.h"
#include "tests/support/sketch.h"

namespace ortx::test {
namespace {

// It has weights to convert, an arena, and two segments, since the rows that it keeps depend on its data.
Sketch small_model() {
  Sketch s;
  const ValueId hidden = s.add("Relu", {s.linear(s.input({4, 64}), 64, 96)});
  const ValueId scores = s.add("Softmax", {s.linear(hidden, 96, 32)});
  const ValueId keep = s.add("Greater", {s.reshape(s.slice(s.graph.inputs[0], 1, 0, 1), {-1}), s.scalar(0)});
  s.graph.outputs = {scores, s.add("Neg", {s.add("Compress", {hidden, keep}, {{"axis", 0}})})};
  return s;
}

bool all_identical(const Values& a, const Values& b) {
  return std::ranges::equal(a, b, [](const Value& x, const Value& y) { return identical(x.tensor(), y.tensor()); });
}

int64_t heap_bytes() {
  const struct mallinfo usage = mallinfo();
  return int64_t{usage.uordblks} + usage.hblkhd;
}

TEST_CASE("eight threads with mixed shapes give the results of one, in memory that does not grow") {
  constexpr int kThreads = 8;
  const auto graph = std::make_shared<const Graph>(small_model().graph);
  std::vector<Values> inputs;
  for (const int64_t rows : {1, 2, 7, 16, 33}) inputs.push_back({random(DType::f32, {rows, 64})});
  for (const auto& device : running_devices()) {
    INFO("on ", device->id());
    const int runs = device->id() == "emulated" ? 20 : 1000;
    Execution alone(graph, device);
    std::vector<Values> expected;
    for (const Values& input : inputs) expected.push_back(alone.run(input));

    Session pool(graph, device);
    const auto on_all_threads = [&](const std::function<int(int)>& work) {
      std::vector<std::future<int>> threads;
      for (int thread = 0; thread < kThreads; ++thread) threads.push_back(std::async(std::launch::async, work, thread));
      int differing = 0;
      for (std::future<int>& thread : threads) differing += thread.get();
      return differing;
    };
    const auto differs = [&](Execution& execution, size_t i) {
      return all_identical(execution.run(inputs[i]), expected[i]) ? 0 : 1;
    };
    {
      std::vector<Session::Lease> leases;
      for (int thread = 0; thread < kThreads; ++thread) leases.push_back(pool.borrow());
      // Each plans for every shape at the same time as the others, and runs until all its buffers are in use.
      const int differing_runs = on_all_threads([&](int thread) {
        int differing = 0;
        for (int run = 0; run < runs; ++run) differing += differs(*leases[thread], (run + thread) % inputs.size());
        return differing;
      });
      CHECK(differing_runs == 0);
    }
    const int64_t device_before = device->bytes_in_use();
    const int64_t heap_before = heap_bytes();
    const int differing_runs = on_all_threads([&](int thread) {
      int differing = 0;
      for (int run = 0; run < runs; ++run)
        differing += differs(*pool.borrow(), (run * run / 3 + thread) % inputs.size());
      return differing;
    });
    CHECK(differing_runs == 0);
    MESSAGE(device->id(), ": ", device->bytes_in_use() - device_before, " more bytes on the device, and ",
            heap_bytes() - heap_before, " on the host");
    CHECK(device->bytes_in_use() == device_before);
    CHECK(heap_bytes() - heap_before < 256 << 10);  // 32 bytes a run would pass this.
  }
}

// Refuses the allocations that `fails` picks by their number, and counts those that are outstanding.
class FailingBackend final : public cuda::Backend {
 public:
  FailingBackend(std::shared_ptr<cuda::Backend> real, std::function<bool(int)> fails)
      : real_(std::move(real)), fails_(std::move(fails)) {}

  std::byte* allocate(int64_t bytes) override {
    if (fails_(requests++)) return nullptr;
    ++outstanding;
    return real_->allocate(bytes);
  }
  void release(std::byte* address) noexcept override {
    --outstanding;
    real_->release(address);
  }
  const cuda::Target& target() const override { return real_->target(); }
  std::string id() const override { return real_->id(); }
  std::string name() const override { return real_->name(); }
  cuda::KernelHandle load(const cuda::KernelSource& source) override { return real_->load(source); }
  void encode(const cuda::TensorMap& map, std::byte* address, std::byte* descriptor) override {
    real_->encode(map, address, descriptor);
  }
  std::unique_ptr<cuda::Queue> open_queue() override { return real_->open_queue(); }

  std::atomic<int> requests = 0;
  std::atomic<int> outstanding = 0;

 private:
  std::shared_ptr<cuda::Backend> real_;
  std::function<bool(int)> fails_;
};

TEST_CASE("failing any one allocation gives a clean error, leaks nothing, and spoils no later run") {
  const Sketch s = small_model();
  const auto graph = std::make_shared<const Graph>(s.graph);
  const PlanOptions options{Precision::fp16};
  for (const auto& real : running_devices()) {
    const auto counting = std::make_shared<FailingBackend>(cuda::backend_of(real.get()), [](int) { return false; });
    const Values expected = Execution(graph, cuda::make_device(counting), options).run(s.inputs);
    CHECK(counting->requests > 10);
    for (int first = 0; first < counting->requests; ++first) {
      INFO("allocation ", first, " on ", real->id());
      bool is_full = true;  // A pool tries again once it has freed what it can, so the refusal must last.
      const auto backend = std::make_shared<FailingBackend>(cuda::backend_of(real.get()),
                                                            [&](int number) { return is_full && number >= first; });
      const auto device = cuda::make_device(backend);
      {
        Execution execution(graph, device, options);
        CHECK_THROWS_WITH_AS(execution.run(s.inputs), doctest::Contains("out of GPU memory"), MachineError);
        is_full = false;
        CHECK(all_identical(execution.run(s.inputs), expected));
      }
      CHECK(backend->outstanding == 0);
      CHECK(device->bytes_in_use() == 0);
    }
  }
}

TEST_CASE("a model that cannot fit is refused before it allocates, and fits in what the refusal names") {
  Sketch s;
  s.graph.outputs = {s.add("Softmax", {s.linear(s.add("Relu", {s.linear(s.input({64, 256}), 256, 512)}), 512, 128)})};
  const auto graph = std::make_shared<const Graph>(s.graph);
  for (const auto& real : running_devices())
    for (const Precision precision : {Precision::model, Precision::fp16}) {
      const auto backend = std::make_shared<FailingBackend>(cuda::backend_of(real.get()), [](int) { return false; });
      const auto run_within = [&](double mebibytes) -> std::string {
        try {
          Execution(graph, cuda::make_device(backend, {.memory_limit = static_cast<int64_t>(mebibytes * (1 << 20))}),
                    {precision})
              .run(s.inputs);
          return "";
        } catch (const MachineError& error) {
          return error.what();
        }
      };
      const std::string refusal = run_within(0.1);
      constexpr std::string_view kOpening = "out of GPU memory: the model needs ";
      REQUIRE_MESSAGE(refusal.starts_with(kOpening), refusal);
      const double needed = std::stod(refusal.substr(kOpening.size()));
      CHECK(run_within(needed - 0.02).starts_with(kOpening));
      CHECK(backend->requests == 0);
      CHECK(run_within(needed).empty());
    }
}

TEST_CASE("a host tensor may be overwritten as soon as its copy is queued") {
  for (const auto& device : running_devices()) {
    const std::unique_ptr<Stream> stream = device->open_stream();
    const auto pattern = [](int64_t bytes) {
      Tensor words(DType::i64, {ceil_div(bytes, 8)});
      for (int64_t i = 0; i < words.size(); i += 97) words.set(i, i * 0x1010101 + bytes);
      return Tensor(DType::u8, {bytes}, words.storage());
    };
    // Around the size of a pinned buffer, and of the whole ring.
    const Ints sizes{1, 300'000, (1 << 20) - 1, 1 << 20, (1 << 20) + 1, 700'000, 700'001, 4 << 20, (9 << 20) + 3, 5};
    Tensors copies;
    for (const int64_t bytes : sizes) {
      const Tensor source = pattern(bytes);
      stream->copy(source, copies.emplace_back(stream->allocate(DType::u8, {bytes})));
      std::memset(source.bytes(), 0xEE, bytes);
    }
    for (const Tensor& copy : copies) {
      Tensor returned(DType::u8, copy.shape());
      stream->copy(copy, returned);
      CHECK(identical(returned, pattern(copy.size())));
    }
  }
}

}  // namespace
}  // namespace ortx::test
