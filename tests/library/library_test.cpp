// The C library. In the sanitized build, a leak on any of these paths fails the run.
#include <cstring>
#include <thread>

#include "cuda_ops/runtime/pinned_pool.h"
#include "engine/files/mapped_file.h"
#include "engine/graph/reference.h"
#include "engine/onnx/export.h"
#include "library/machine.h"
#include "ortx.h"
#include "tests/devices/backends.h"
#include "tests/support/devices.h"
#include "tests/support/scratch.h"
#include "tests/support/sketch.h"

namespace ortx::test {
namespace {

// Another backend, whose allocations can be made to fail.
struct Rationed final : cuda::Backend {
  explicit Rationed(std::shared_ptr<Backend> real) : real(std::move(real)) {}

  std::byte* allocate(int64_t bytes) override {
    std::byte* block = allocations_left-- > 0 ? real->allocate(bytes) : nullptr;
    blocks += block != nullptr;
    return block;
  }
  void release(std::byte* address) noexcept override {
    --blocks;
    real->release(address);
  }
  cuda::Allocation allocate_pinned(int64_t bytes) override {
    return allocations_left-- > 0 ? real->allocate_pinned(bytes) : nullptr;
  }

  const cuda::Target& target() const override { return real->target(); }
  std::string id() const override { return real->id(); }
  std::string name() const override { return real->name(); }
  bool can_reach(const std::byte* address, Place place) const override { return real->can_reach(address, place); }
  uint64_t stream_id(void* stream) const override { return real->stream_id(stream); }
  cuda::KernelHandle load(const cuda::KernelSource& source) override { return real->load(source); }
  void encode(const cuda::TensorMap& map, std::byte* at, std::byte* out) override { real->encode(map, at, out); }
  std::unique_ptr<cuda::Queue> open_queue() override { return real->open_queue(); }

  std::shared_ptr<Backend> real;
  std::atomic<int64_t> allocations_left = INT64_MAX;
  std::atomic<int64_t> blocks = 0;
};

std::shared_ptr<Rationed> gpu;  // What the library finds.

template <class Handle>
using Owned = std::unique_ptr<Handle, void (*)(Handle*)>;
using Options = std::vector<const char*>;

constexpr int64_t kRows = 4;
constexpr int64_t kWidth = 16384;  // So that the output is worth pinning.

// y = table[ids] + x
struct Example {
  Example() {
    Sketch s;
    const ValueId ids = s.input(int64s({kRows}, {2, 0, 1, 2}));
    const ValueId x = s.input(Shape{kRows, kWidth});
    const ValueId y = s.add("Add", {s.add("Gather", {s.weights({3, kWidth}), ids}), x});
    s.graph.values[ids].name = "ids";
    s.graph.values[x].name = "x";
    s.graph.values[y].name = "y";
    s.graph.outputs = {y};
    for (size_t i = 0; i < s.graph.nodes.size(); ++i) {
      s.graph.nodes[i].derived = false;
      s.graph.nodes[i].origins = {std::make_shared<Origin>(
          Origin{.name = fmt::format("n{}", i), .op = i == 0 ? "Gather" : "Add", .version = 13})};
    }
    graph = s.graph;
    inputs = s.inputs;
    export_test_case(folder.path(), graph, {{"", 13}}, inputs, run_reference(graph, inputs));
  }
  Tensor expected(const Tensor& x) const { return run_reference(graph, {inputs[0], x})[0].tensor(); }
  Tensor expected() const { return expected(inputs[1].tensor()); }

  ScratchFolder folder;
  std::string path = folder.path() / "model.onnx";
  Graph graph;
  Values inputs;
};

void fails(ortx_status actual, ortx_status expected, std::string_view words) {
  const std::string message = ortx_last_error();
  CHECK_MESSAGE(actual == expected, message);
  CHECK_MESSAGE(message.find(words) != std::string::npos, message);
}
void refuses(ortx_status actual, std::string_view words) { fails(actual, ORTX_INVALID_ARGUMENT, words); }
void works(ortx_status status) { REQUIRE_MESSAGE(status == ORTX_OK, std::string(ortx_last_error())); }

Owned<ortx_model> load(const Example& example, Options options = {}) {
  options.push_back(nullptr);
  ortx_model* model = nullptr;
  works(ortx_model_load(example.path.c_str(), options.data(), &model));
  return {model, ortx_model_free};
}

Owned<ortx_context> context_of(ortx_model* model, Options options = {}) {
  options.push_back(nullptr);
  ortx_context* context = nullptr;
  works(ortx_context_create(model, options.data(), &context));
  return {context, ortx_context_free};
}

Owned<ortx_tensor> wrap(const Value& value, std::optional<int32_t> device = std::nullopt) {
  const Tensor& tensor = value.tensor();
  const Ints shape = tensor.shape();
  ortx_tensor* result = nullptr;
  works(ortx_tensor_wrap(tensor.bytes(), tensor.byte_size(), device.value_or(tensor.on_host() ? ORTX_HOST : 0),
                         static_cast<int32_t>(tensor.type()), static_cast<int32_t>(shape.size()), shape.data(),
                         &result));
  return {result, ortx_tensor_free};
}

// It borrows the memory.
Tensor view(const ortx_tensor* tensor) {
  const ortx_tensor_info* info = nullptr;
  works(ortx_tensor_describe(tensor, &info));
  return {dtype_from_onnx(info->type), Ints(info->shape, info->shape + info->rank),
          std::shared_ptr<std::byte>(std::shared_ptr<void>(), static_cast<std::byte*>(info->data)),
          info->device == ORTX_HOST ? Place::host : Place::device};
}

// One run, with the output that it made.
struct Run {
  Run(ortx_context* context, ortx_tensor* ids, ortx_tensor* x, ortx_tensor* given = nullptr) {
    const std::array inputs{ids, x};
    ortx_tensor* output = given;
    status = ortx_run(context, inputs.data(), inputs.size(), &output, 1, nullptr);
    if (output != given) made.reset(output);
  }
  Run(ortx_context* context, const Value& ids, const Value& x, ortx_tensor* given = nullptr)
      : Run(context, wrap(ids).get(), x.is_none() ? nullptr : wrap(x).get(), given) {}

  ortx_status status;
  Owned<ortx_tensor> made{nullptr, ortx_tensor_free};
};

// Afterwards, all of the GPU's memory must have been given back.
void on_each_device(const std::function<void(Stream&)>& test) {
  for (const std::shared_ptr<Device>& device : running_devices()) {
    gpu = std::make_shared<Rationed>(cuda::backend_of(device.get()));
    test(*device->open_stream());
    CHECK(gpu->blocks == 0);
  }
  gpu = nullptr;
}

Tensor moved(Stream& stream, const Tensor& from) {
  Tensor to = from.on_host() ? stream.allocate(from.type(), from.shape()) : Tensor(from.type(), from.shape());
  stream.copy(from, to);
  stream.synchronize();
  return to;
}

TEST_CASE("Library: a model from memory describes itself, and runs on the reference") {
  const Example example;
  std::string bytes(MappedFile(example.path).text());
  const Options options{"device=auto", nullptr};
  ortx_model* model = nullptr;
  works(ortx_model_load_bytes(bytes.data(), bytes.size(), options.data(), &model));
  std::ranges::fill(bytes, '\0');

  const ortx_model_info* info = nullptr;
  works(ortx_model_describe(model, &info));
  CHECK(info->device == ORTX_HOST);
  REQUIRE((info->input_count == 2 && info->output_count == 1));
  CHECK(std::string(info->inputs[0]->name) == "ids");
  CHECK(info->inputs[0]->type == ORTX_INT64);
  CHECK(Ints(info->inputs[1]->shape, info->inputs[1]->shape + info->inputs[1]->rank) == Ints{kRows, kWidth});
  const char* warning = nullptr;
  works(ortx_model_next_warning(model, &warning));
  CHECK(std::string(warning).starts_with("no GPU"));
  works(ortx_model_next_warning(model, &warning));
  CHECK(warning == nullptr);

  Owned<ortx_context> context = context_of(model);
  ortx_model_free(model);  // Handles may go in any order.
  const Run run(context.get(), example.inputs[0], example.inputs[1]);
  works(run.status);
  context = nullptr;
  check_close(view(run.made.get()), example.expected());
}

TEST_CASE("Library: null and mistyped arguments give a status") {
  const Example example;
  const Owned<ortx_model> model = load(example, {"device=cpu"});
  const Owned<ortx_context> context = context_of(model.get());
  const Owned<ortx_tensor> ids = wrap(example.inputs[0]);
  const Owned<ortx_tensor> x = wrap(example.inputs[1]);
  ortx_model* no_model = nullptr;
  ortx_context* no_context = nullptr;
  ortx_tensor* no_tensor = nullptr;
  const ortx_model_info* model_info = nullptr;
  const ortx_tensor_info* tensor_info = nullptr;
  const char* warning = nullptr;

  const char* path = example.path.c_str();
  const auto load_with = [&](const char* option) {
    return ortx_model_load(path, Options{option, nullptr}.data(), &no_model);
  };
  refuses(ortx_model_load(nullptr, nullptr, &no_model), "`path` is NULL");
  refuses(ortx_model_load(path, nullptr, nullptr), "`model` is NULL");
  refuses(ortx_model_load_bytes(nullptr, 1, nullptr, &no_model), "`data` is NULL");
  refuses(load_with("precision"), "name=value");
  refuses(load_with("precision=fp7"), "fp7");
  refuses(load_with("device=cuda:-1"), "cuda:N");
  refuses(load_with("colour=red"), "no such option");
  refuses(load_with("keep_fp32=Relu"), "no node or operator");
  fails(load_with("device=cuda"), ORTX_MACHINE_ERROR, "no GPU");
  fails(ortx_model_load((example.path + ".absent").c_str(), nullptr, &no_model), ORTX_BAD_FILE, "cannot read");
  fails(ortx_model_load_bytes("not a model", 11, nullptr, &no_model), ORTX_BAD_FILE, "");
  refuses(ortx_model_describe(nullptr, &model_info), "`model` is NULL");
  refuses(ortx_model_describe(model.get(), nullptr), "`info` is NULL");
  refuses(ortx_model_describe(reinterpret_cast<ortx_model*>(x.get()), &model_info), "not an ortx_model");
  refuses(ortx_model_next_warning(nullptr, &warning), "`model` is NULL");
  refuses(ortx_model_next_warning(model.get(), nullptr), "`warning` is NULL");

  std::array<float, 4> data{};
  const auto wrap_as = [&](int32_t device, int32_t type, const Ints& shape) {
    return ortx_tensor_wrap(data.data(), sizeof data, device, type, static_cast<int32_t>(shape.size()), shape.data(),
                            &no_tensor);
  };
  refuses(wrap_as(ORTX_HOST, ORTX_FLOAT32, {5}), "takes 20 bytes");
  refuses(wrap_as(ORTX_HOST, ORTX_FLOAT32, {-1}), "negative");
  refuses(wrap_as(ORTX_HOST, ORTX_FLOAT32, {INT64_MAX, 2}), "overflows");
  refuses(wrap_as(ORTX_HOST, 99, {1}), "not an ONNX element type");
  refuses(wrap_as(ORTX_HOST, static_cast<int32_t>(DType::string), {}), "strings");
  refuses(wrap_as(-2, ORTX_FLOAT32, {1}), "`device`");
  refuses(ortx_tensor_wrap(nullptr, 4, ORTX_HOST, ORTX_FLOAT32, 0, nullptr, &no_tensor), "`data` is NULL");
  refuses(ortx_tensor_wrap(data.data(), 4, ORTX_HOST, ORTX_FLOAT32, 1, nullptr, &no_tensor), "`shape` is NULL");
  refuses(ortx_tensor_wrap(data.data(), 4, ORTX_HOST, ORTX_FLOAT32, -1, nullptr, &no_tensor), "`rank`");
  refuses(ortx_tensor_wrap(data.data(), 4, ORTX_HOST, ORTX_FLOAT32, 0, nullptr, nullptr), "`tensor` is NULL");
  refuses(ortx_tensor_allocate(nullptr, ORTX_FLOAT32, 0, nullptr, &no_tensor), "`model` is NULL");
  refuses(ortx_tensor_describe(nullptr, &tensor_info), "`tensor` is NULL");
  refuses(ortx_tensor_describe(reinterpret_cast<ortx_tensor*>(context.get()), &tensor_info), "not an ortx_tensor");

  refuses(ortx_context_create(nullptr, nullptr, &no_context), "`model` is NULL");
  refuses(ortx_context_create(model.get(), nullptr, nullptr), "`context` is NULL");
  refuses(ortx_context_create(model.get(), Options{"state=1", nullptr}.data(), &no_context),
          "name what is to be carried");
  refuses(ortx_context_create(model.get(), Options{"carry=y=ids", nullptr}.data(), &no_context), "ids");
  refuses(ortx_context_reset(nullptr), "`context` is NULL");
  refuses(ortx_context_read_state(context.get(), 7, &no_tensor), "not carried");
  refuses(ortx_wait(reinterpret_cast<ortx_context*>(model.get())), "not an ortx_context");

  const std::array inputs{ids.get(), x.get()};
  refuses(ortx_run(nullptr, inputs.data(), 2, &no_tensor, 1, nullptr), "`context` is NULL");
  refuses(ortx_run(context.get(), nullptr, 2, &no_tensor, 1, nullptr), "`inputs` is NULL");
  refuses(ortx_run(context.get(), inputs.data(), 2, nullptr, 1, nullptr), "`outputs` is NULL");
  refuses(ortx_run(context.get(), inputs.data(), 1, &no_tensor, 1, nullptr), "has 2 inputs");
  refuses(Run(context.get(), ids.get(), nullptr).status, "was given nothing");
  refuses(Run(context.get(), x.get(), x.get()).status, "takes int64, but was given float32");
  refuses(Run(context.get(), ids.get(), reinterpret_cast<ortx_tensor*>(model.get())).status, "not an ortx_tensor");
  refuses(Run(context.get(), ids.get(), wrap(example.inputs[1], 0).get()).status, "runs on the CPU");

  CHECK((no_model == nullptr && no_context == nullptr && no_tensor == nullptr));
  ortx_model_free(nullptr);
  ortx_context_free(nullptr);
  ortx_tensor_free(nullptr);
}

TEST_CASE("Library: wrong shapes and indices give a status, and the context goes on") {
  const Example example;
  on_each_device([&](Stream& stream) {
    const Owned<ortx_context> context = context_of(load(example).get());
    const Value &ids = example.inputs[0], &x = example.inputs[1];
    const Tensor small(DType::f32, {kRows, 3});
    refuses(Run(context.get(), ids, small).status, "has the shape [4,16384], but was given [4,3]");
    refuses(Run(context.get(), ids, x, wrap(small).get()).status, "but was given float32[4,3]");
    refuses(Run(context.get(), ids, x, wrap(ids).get()).status, "is float32, but was given int64");
    refuses(Run(context.get(), wrap(ids).get(), wrap(x, 1).get()).status, "is on cuda:1");

    const Tensor bad_ids = int64s({kRows}, {0, 1, 2, 3});
    const Run faulty(context.get(), bad_ids, x);
    refuses(faulty.status, "out of range");
    CHECK(faulty.made == nullptr);
    const Tensor x_on_gpu = moved(stream, x.tensor());
    const Run queued(context.get(), bad_ids, x_on_gpu);
    works(queued.status);
    refuses(ortx_wait(context.get()), "out of range");
    const Owned<ortx_context> waiting = context_of(load(example).get(), {"wait=1"});
    refuses(Run(waiting.get(), bad_ids, x_on_gpu).status, "out of range");

    const Run run(context.get(), ids, x);
    works(run.status);
    check_close(view(run.made.get()), example.expected());
  });
}

TEST_CASE("Library: outputs go where the inputs are, or into the caller's buffers") {
  const Example example;
  on_each_device([&](Stream& stream) {
    const Owned<ortx_model> model = load(example);
    const Owned<ortx_context> context = context_of(model.get());
    const Tensor& x = example.inputs[1].tensor();
    const Tensor x_on_gpu = moved(stream, x);
    const Run on_gpu(context.get(), example.inputs[0], x_on_gpu);
    works(on_gpu.status);
    works(ortx_wait(context.get()));
    REQUIRE(view(on_gpu.made.get()).place() == Place::device);
    check_close(moved(stream, view(on_gpu.made.get())), example.expected());

    ortx_tensor* allocated = nullptr;
    works(ortx_tensor_allocate(model.get(), ORTX_FLOAT32, 2, Ints{kRows, kWidth}.data(), &allocated));
    const Owned<ortx_tensor> pinned(allocated, ortx_tensor_free);
    CHECK(identical(view(allocated), Tensor(DType::f32, x.shape())));
    std::memcpy(view(allocated).bytes(), x.bytes(), x.byte_size());
    for (const Tensor& input : {x, x_on_gpu, view(allocated)})
      for (const Tensor& output : {Tensor(DType::f32, x.shape()), moved(stream, Tensor(DType::f32, x.shape()))}) {
        const Run run(context.get(), example.inputs[0], input, wrap(output).get());
        works(run.status);
        works(ortx_wait(context.get()));
        CHECK(run.made == nullptr);
        check_close(output.on_host() ? output : moved(stream, output), example.expected());
      }
  });
}

TEST_CASE("Library: each allocation that fails gives a status, and leaks nothing") {
  const Example example;
  on_each_device([&](Stream& stream) {
    int failures = 0;
    for (const Tensor& x : {example.inputs[1].tensor(), moved(stream, example.inputs[1].tensor())})
      for (int64_t allowed = 0; allowed == 0 || gpu->allocations_left < 0; ++allowed) {
        CHECK(gpu->blocks == 0);
        gpu->allocations_left = allowed;
        const Owned<ortx_context> context = context_of(load(example).get());
        const Run run(context.get(), example.inputs[0], x);
        if (run.status == ORTX_OK) continue;
        ++failures;
        fails(run.status, ORTX_OUT_OF_MEMORY, "out of GPU memory");

        gpu->allocations_left = INT64_MAX;
        works(Run(context.get(), example.inputs[0], x).status);
        gpu->allocations_left = -1;
      }
    CHECK(failures >= 6);

    ortx_tensor* tensor = nullptr;
    gpu->allocations_left = 0;
    fails(ortx_tensor_allocate(load(example).get(), ORTX_FLOAT32, 0, nullptr, &tensor), ORTX_OUT_OF_MEMORY, "pinned");
    gpu->allocations_left = INT64_MAX;
    const Owned<ortx_context> limited = context_of(load(example, {"gpu_mem_limit=64KiB"}).get());
    fails(Run(limited.get(), example.inputs[0], example.inputs[1]).status, ORTX_OUT_OF_MEMORY, "the limit is");
  });
}

TEST_CASE("Library: a context carries state, and threads run beside it") {
  const Example example;
  on_each_device([&](Stream&) {
    const Owned<ortx_model> model = load(example);
    std::array<Tensor, 3> given;
    std::array<std::optional<Run>, given.size()> runs;
    std::vector<std::jthread> threads;
    for (size_t i = 0; i < given.size(); ++i) {
      given[i] = random(DType::f32, {kRows, kWidth});
      threads.emplace_back([&, i, context = context_of(model.get())] {
        for (int turn = 0; turn < 4; ++turn) runs[i].emplace(context.get(), example.inputs[0], given[i]);
      });
    }

    const Owned<ortx_context> context = context_of(model.get(), {"carry=y=x"});
    const auto state = [&] {
      ortx_tensor* tensor = nullptr;
      works(ortx_context_read_state(context.get(), 0, &tensor));
      return Owned<ortx_tensor>(tensor, ortx_tensor_free);
    };
    works(Run(context.get(), example.inputs[0], example.inputs[1]).status);
    const Run second(context.get(), example.inputs[0], Value{});
    works(second.status);
    CHECK(second.made == nullptr);
    check_close(view(state().get()), example.expected(example.expected()));
    works(ortx_context_reset(context.get()));
    works(Run(context.get(), example.inputs[0], Value{}).status);
    check_close(view(state().get()), example.expected(Tensor(DType::f32, {kRows, kWidth})));

    threads.clear();
    for (size_t i = 0; i < given.size(); ++i) check_close(view(runs[i]->made.get()), example.expected(given[i]));
  });
}

TEST_CASE("Library: pinned memory is reused, and stays within its limit") {
  constexpr int64_t kMiB = 1 << 20;
  const auto pool = std::make_shared<cuda::PinnedPool>(emulated_backend(), 4 * kMiB);
  const std::byte* first = pool->allocate(kMiB).get();
  cuda::Allocation held = pool->allocate(kMiB - 100);
  CHECK(held.get() == first);

  CHECK(pool->allocate(2 * kMiB) != nullptr);
  CHECK(pool->bytes_held() == 3 * kMiB);
  CHECK(pool->allocate(3 * kMiB) != nullptr);  // The idle block makes way.
  CHECK(pool->bytes_held() == 4 * kMiB);
  CHECK(pool->allocate(4 * kMiB) == nullptr);
  held = nullptr;
  CHECK(pool->allocate(4 * kMiB) != nullptr);
  CHECK(pool->allocate(4 * kMiB + 1) == nullptr);
  CHECK(pool->bytes_held() == 4 * kMiB);
}

}  // namespace
}  // namespace ortx::test

std::pair<int, std::shared_ptr<ortx::cuda::Backend>> ortx::library::open_gpu(std::optional<int> index) {
  if (!test::gpu) throw MachineError("this test has no GPU");
  return {index.value_or(0), test::gpu};
}
