#include "cli/common/shared_flags.h"

#include <cmath>

#include "cli/report/terminal.h"
#include "engine/support/limits.h"
#include "engine/support/parse.h"

namespace ortx::cli {
namespace {

Doubles parse_deviations(const std::string& text) {
  Doubles deviations = parse_numbers(text);
  for (const double deviation : deviations)
    if (!(deviation > 0)) throw ModelError("{} is not a number above 0", deviation);
  return deviations;
}

double parse_crop(const std::string& text) {
  constexpr double kLeastShare = 0.01;
  const Doubles shares = parse_numbers(text);
  if (shares.size() != 1 || !(shares[0] >= kLeastShare && shares[0] <= 1))
    throw ModelError("\"{}\" is not a share of the image from {} to 1, such as 224/256", text, kLeastShare);
  return shares[0];
}

}  // namespace

double parse_amount(const std::string& text) {
  const std::optional<double> value = to_number<double>(text);
  if (!value || !std::isfinite(*value) || *value < 0) throw ModelError("\"{}\" is not a number of 0 or more", text);
  return *value;
}

int parse_count(const std::string& text) {
  const std::optional<int64_t> count = to_number<int64_t>(text);
  if (!count || *count < 1 || !std::in_range<int>(*count))
    throw ModelError("\"{}\" is not a whole number of 1 or more", text);
  return static_cast<int>(*count);
}

void add_machine_flags(Flags& line, DeviceFlags& flags) {
  line.start_group("Device");
  line.add_text("--device", "auto|cpu|cuda|cuda:N", "auto takes the GPU, or says why not and runs the CPU reference",
                flags.name);
  line.add_switch("--no-cudnn", "Never open cuDNN", flags.device.allows_cudnn, false);
  line.add_switch("--no-cublas", "Never open cuBLASLt", flags.device.allows_cublas, false);
}

void add_precision_flags(Flags& line, PlanOptions& plan) {
  line.add_value("--precision", fmt::to_string(fmt::join(kPrecisionNames, "|")),
                 "Lower float32 arithmetic on the GPU, or with fp32 raise that of 16 bits (default: model)",
                 [&plan](const std::string& text) { plan.precision = parse_precision(text); });
  line.add_list("--keep-fp32", "NODE|OP", "Hold this node, or all of this operator, in float32 under --precision",
                plan.keep_fp32);
}

void add_device_flags(Flags& line, DeviceFlags& flags) {
  add_machine_flags(line, flags);
  line.add_switch("--prefer-cudnn", "Use cuDNN, and cuBLASLt, wherever they apply: a second opinion",
                  flags.device.prefers_libraries);
  add_precision_flags(line, flags.plan);
  line.add_switch("--no-cpu-fallback", "Fail, naming the nodes, rather than run any on the CPU",
                  flags.plan.cpu_fallback, false);
  line.add_value("--memory-limit", "SIZE", "Cap on GPU memory, such as 4GiB",
                 [&flags](const std::string& text) { flags.device.memory_limit = parse_bytes(text); });
  line.add_value("--kernels", "FILE", "Use the kernels that ortx compile wrote, so that NVRTC is not needed",
                 [&flags](const std::string& text) { flags.device.kernel_file = user_path(text); });
  line.add_switch("--tune", "Time the candidate kernels, and remember the best", flags.plan.tune);
  line.add_switch("--separate-buffers", "One allocation for each tensor, so that compute-sanitizer sees overruns",
                  flags.device.separate_buffers);
}

void add_input_flags(Flags& line, InputFlags& flags) {
  line.start_group("Inputs");
  line.add_list("--input", "NAME=FILE|VALUE", ".npy, .pb, .png, .jpg, .wav, or a literal such as 16000 or 1,2,3",
                flags.inputs);
  line.add_text("--data", "PATH",
                "Inputs and expected outputs: an .npz, a test_data_set_N folder, or what --save wrote", flags.data);
  line.add_list("--shape", "NAME=1x3x224x224", "The shape of a generated input", flags.shapes);
  line.add_list("--dim", "NAME=SIZE", "The size of a named dimension, such as batch=8", flags.dims);
  line.add_list("--range", "NAME=LO:HI", "Generate an input uniformly in this range", flags.ranges);
  line.add_value("--seed", "N", "Seed of the generated inputs (default: 0)",
                 [&flags](const std::string& text) { flags.seed = parse_size(text); });
  line.add_value("--mean", "X|R,G,B",
                 "An image input is (pixel - mean) * scale, with pixels from 0 to 255 (default: 0)",
                 [&flags](const std::string& text) { flags.image.mean = parse_numbers(text); });
  line.add_value("--scale", "X|R,G,B", "Default: 1/255, or 1 for an integer input",
                 [&flags](const std::string& text) { flags.image.scale = parse_numbers(text); });
  line.add_value("--std", "X|R,G,B",
                 "Divide by this in place of --scale; if it and --mean are at most 1, pixels are from 0 to 1",
                 [&flags](const std::string& text) { flags.image.deviation = parse_deviations(text); });
  line.add_value("--crop", "SHARE", "Keep an image's proportions, and this share of its middle, such as 1 or 224/256",
                 [&flags](const std::string& text) { flags.image.crop = parse_crop(text); });
  line.add_value("--preset", "imagenet", "ImageNet's --mean and --std, and --crop 224/256",
                 [&flags](const std::string& text) { flags.image.imagenet = parse_choice(text, {"imagenet"}) == 0; });
  line.add_switch("--bgr", "Give an image's channels as blue, green, red", flags.image.bgr);
}

void add_tolerance_flags(Flags& line, std::optional<double>& rtol, std::optional<double>& atol) {
  line.start_group("Comparison");
  line.add_value("--rtol", "X", "Relative tolerance", [&rtol](const std::string& text) { rtol = parse_amount(text); });
  line.add_value("--atol", "X", "Absolute tolerance", [&atol](const std::string& text) { atol = parse_amount(text); });
}

void add_limit_flags(Flags& line, ImportOptions& import) {
  line.start_group("Limits on what a model may ask for");
  line.add_value("--max-nodes", "N", fmt::format("Nodes, once functions are expanded (default: {})", import.max_nodes),
                 [&import](const std::string& text) { import.max_nodes = parse_size(text); });
  line.add_value("--max-nesting", "N",
                 fmt::format("Depth of subgraphs and functions (default: {})", import.max_nesting),
                 [&import](const std::string& text) { import.max_nesting = parse_size(text); });
  line.add_value(
      "--max-tensor-size", "SIZE",
      fmt::format("One tensor on the host (default: {})", format_bytes(static_cast<double>(limits().tensor_bytes))),
      [](const std::string& text) { limits().tensor_bytes = parse_bytes(text); });
  line.add_value("--max-loop-iterations", "N", fmt::format("Of one Loop (default: {})", limits().loop_iterations),
                 [](const std::string& text) { limits().loop_iterations = parse_size(text); });
}

void add_shard_flag(Flags& line, std::optional<Shard>& shard) {
  line.add_value("--shard", "I/N", "Do only part I of N, counted from 1; ortx merge joins the JSON reports",
                 [&shard](const std::string& text) { shard = parse_shard(text); });
}

}  // namespace ortx::cli
