// libFuzzer targets, of which ORTX_FUZZ_TARGET picks one. Each may refuse its input with an Error, and nothing else.
#include <spdlog/spdlog.h>

#include <fstream>
#include <map>

#include "cli/inputs/literal.h"
#include "cuda_ops/cuda_device.h"
#include "engine/files/npy.h"
#include "engine/onnx/import.h"
#include "engine/plan/execution.h"
#include "engine/support/limits.h"
#include "engine/support/parse.h"
#include "registry/op.h"
#include "registry/runtimes/table_files.h"
#include "tests/devices/backends.h"
#include "tests/support/scratch.h"

namespace ortx::test {
namespace {

std::filesystem::path as_file(std::string_view content, std::string_view name) {
  static const ScratchFolder folder;
  std::ofstream(folder.path() / name, std::ios::binary) << content;
  return folder.path() / name;
}

void tolerate(const std::function<void()>& work) {
  try {
    work();
  } catch (const Error&) {
    return;
  }
}

Value zeros_for(const Port& port) {
  Shape shape;
  for (const Dimension& axis : port.shape.value_or(std::vector<Dimension>{})) shape.push_back(axis.size.value_or(2));
  const Tensor tensor(port.type.element, shape);
  return port.type.sequence ? Value::sequence_of({tensor, tensor}) : Value(tensor);
}

void import_and_plan(std::string_view bytes) {
  const Model model = import_model(as_file(bytes, "model.onnx"), operator_table(), {.max_nodes = 2000});
  Values inputs;
  for (const Port& port : model.inputs) {
    if (port.type.element == DType::undefined) return;
    inputs.push_back(zeros_for(port));
  }
  const auto device = cuda::make_device(dry_backend(bytes.size() % 2 == 0 ? 90 : 80, Compile::nothing));
  Execution(model.graph, device, {bytes.size() % 3 == 0 ? Precision::fp16 : Precision::model}).enqueue(inputs);
}

void read_arrays(std::string_view bytes) {
  const DType wanted = bytes.size() % 2 == 0 ? DType::undefined : DType::bf16;
  if (bytes.starts_with("PK")) return void(read_npz(as_file(bytes, "arrays.npz"), {{"x", wanted}}));
  const Tensor tensor = read_npy(as_file(bytes, "array.npy"), wanted);
  if (kRealTypes.contains(tensor.type())) tensor.to<double>();  // Every element must really be there.
}

void parse_flags(std::string_view text) {
  tolerate([&] { parse_shape(text); });
  tolerate([&] { parse_size(text); });
  tolerate([&] { format_bytes(static_cast<double>(parse_bytes(text))); });
  tolerate([&] { parse_numbers(text); });
  tolerate([&] { parse_precision(text); });
  tolerate([&] { split_assignment(text, {"x", "a=b", "x:0"}, "input"); });
  user_path(text);
  const std::vector<Dimension> axes{{1}, {std::nullopt, "length"}};
  for (const DType type : {DType::f32, DType::f16, DType::i64, DType::u64, DType::i4, DType::boolean, DType::string}) {
    tolerate([&] { cli::parse_range(text, type); });
    if (!cli::is_literal(text, type)) continue;
    tolerate([&] { cli::parse_literal(text, type, cli::literal_shape(text, type, axes).value_or(Shape{1, 2})); });
    tolerate([&] { cli::parse_literal(text, type, cli::literal_shape(text, type, std::nullopt).value_or(Shape{})); });
  }
}

void read_kernel_table(std::string_view text) { read_table(as_file(text, "table"), all_schemas()); }

void (*target)(std::string_view) = nullptr;

}  // namespace
}  // namespace ortx::test

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  using namespace ortx::test;
  const std::map<std::string, void (*)(std::string_view)> targets{
      {"model", import_and_plan}, {"npy", read_arrays}, {"flags", parse_flags}, {"tables", read_kernel_table}};
  const char* name = std::getenv("ORTX_FUZZ_TARGET");
  ortx::ensure(name && targets.contains(name), "set ORTX_FUZZ_TARGET to model, npy, flags or tables");
  target = targets.at(name);
  ortx::limits() = {.tensor_bytes = 1 << 20, .loop_iterations = 20};
  spdlog::set_level(spdlog::level::off);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  ortx::test::tolerate([&] { ortx::test::target({reinterpret_cast<const char*>(data), size}); });
  return 0;
}
