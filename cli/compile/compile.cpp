#include "cli/compile/compile.h"

#include "cli/common/load_model.h"
#include "cli/compile/survey.h"
#include "cli/explain/explanation.h"
#include "cli/report/run_header.h"
#include "cli/report/terminal.h"
#include "cuda_ops/runtime/compiler.h"
#include "cuda_ops/runtime/kernel_file.h"
#include "cuda_ops/runtime/planning_backend.h"
#include "engine/files/atomic_write.h"
#include "engine/files/mapped_file.h"
#include "engine/support/parallel.h"
#include "engine/support/parse.h"

namespace ortx::cli {
namespace {

constexpr int64_t kMostMultiprocessors = 1024;

cuda::Target parse_target(const std::string& text) {
  const size_t colon = text.find(':');
  const std::string kind = lowercase(text.substr(0, colon));
  const auto number_or = [&](int fallback) {
    return colon == std::string::npos
               ? fallback
               : static_cast<int>(std::min<int64_t>(parse_size(text.substr(colon + 1)), INT32_MAX));
  };
  if (kind == "cuda") return cuda::open_driver_backend(number_or(0))->target();

  cuda::Target target = cuda::kKnownTargets.at(parse_choice(kind, target_names()));
  target.multiprocessors = number_or(target.multiprocessors);
  if (target.multiprocessors < 1 || target.multiprocessors > kMostMultiprocessors)
    throw ModelError("a GPU has 1 to {} multiprocessors", kMostMultiprocessors);
  return target;
}

std::string describe_purpose(const CompileOptions& options, const Survey& survey, const Strings& ranges) {
  return fmt::format("{} in precision {}, at {}{}{}", std::filesystem::path(options.model).filename().string(),
                     name_of(options.plan.precision), fmt::join(survey.input_shapes, ", "),
                     ranges.empty() ? "" : " and over ", fmt::join(ranges, ", "));
}

std::map<cuda::Digest, std::string> compile_all(const Survey& survey, int arch) {
  std::map<cuda::Digest, std::string> code;
  std::vector<std::pair<const cuda::KernelSource*, std::string*>> jobs;
  for (const auto& [digest, source] : survey.kernels) jobs.emplace_back(&source, &code[digest]);
  parallel_for(std::ssize(jobs), 1,
               [&](int64_t i, int64_t /*end*/) { *jobs[i].second = cuda::compile_kernel(*jobs[i].first, arch); });
  return code;
}

// A set has one tuning, and each part's kernels are only those that its own tuning called for.
void add_set(std::vector<cuda::KernelSet>& sets, cuda::KernelSet set) {
  const auto same = std::ranges::find_if(sets, [&](const cuda::KernelSet& other) {
    return other.arch == set.arch && other.multiprocessors == set.multiprocessors;
  });
  if (same == sets.end()) return sets.push_back(std::move(set));
  for (const auto& [problem, variant] : set.choices)
    if (same->choices.try_emplace(problem, variant).first->second != variant)
      throw ModelError("the files were tuned differently for {}; compile them all from one cache", problem);
  if (same->made_for.find(set.made_for) == std::string::npos) same->made_for += "; " + set.made_for;
  same->code.merge(set.code);
}

void report(const CompileOptions& options, const std::vector<cuda::KernelSet>& sets, int64_t shapes, int64_t bytes) {
  int64_t kernels = 0;
  Json targets = Json::array();
  for (const cuda::KernelSet& set : sets) {
    const std::string name = cuda::target_name(set.arch, set.multiprocessors);
    kernels += std::ssize(set.code);
    targets.push(Json::object({{"target", name}, {"kernels", set.code.size()}, {"tuned", set.choices.size()}}));
    if (options.format == Format::text)
      print_field(name, fmt::format("{} kernels and {} tuned choices, for {}", set.code.size(), set.choices.size(),
                                    set.made_for));
  }
  if (options.format == Format::text)
    return print_field("wrote", fmt::format("{} ({}), from {} shape(s)", options.output,
                                            format_bytes(static_cast<double>(bytes)), shapes));
  print_json(Json::object({{"model", options.model},
                           {"output", options.output},
                           {"kernels", kernels},
                           {"bytes", bytes},
                           {"shapes", shapes},
                           {"targets", targets}}));
}

}  // namespace

ExitCode compile_command(const CompileOptions& options) {
  if (options.output.empty()) throw ModelError("-o FILE is required");
  const std::filesystem::path output = user_path(options.output);
  if (std::error_code absent; std::filesystem::equivalent(output, user_path(options.model), absent))
    throw ModelError("-o names the model itself");
  std::vector<cuda::Target> targets;
  for (const std::string& text : options.targets.empty() ? Strings{"sm_90"} : options.targets)
    targets.push_back(with_context([&] { return "--target " + text; }, [&] { return parse_target(text); }));
  std::vector<cuda::KernelSet> sets;
  for (const std::string& path : options.merged)
    with_context([&] { return "--merge " + path; },
                 [&] {
                   for (cuda::KernelSet& set : cuda::decode_kernel_file(MappedFile(user_path(path)).text()))
                     add_set(sets, std::move(set));
                 });

  const Model model = load_model(options.model, options.import);
  check_kept_names(*model.graph, options.plan.keep_fp32);
  const std::vector<SizeRange> ranges = parse_size_ranges(model, options.varied);
  cuda::compiler_version();  // Better to miss NVRTC before the survey than after it.

  std::set<std::string> caveats;
  int64_t shapes = 0;
  for (const cuda::Target& target : targets) {
    const Progress progress(fmt::format("planning for sm_{}", target.arch));
    const Survey survey = survey_kernels(model, target, ranges, options);
    Progress::show(fmt::format("compiling {} kernels for sm_{}", survey.kernels.size(), target.arch));
    add_set(sets, {.arch = target.arch,
                   .multiprocessors = target.multiprocessors,
                   .clusters_at_once = target.clusters_at_once,
                   .made_for = describe_purpose(options, survey, describe_ranges(ranges)),
                   .code = compile_all(survey, target.arch),
                   .choices = survey.choices});
    caveats.insert(survey.caveats.begin(), survey.caveats.end());
    shapes = survey.shapes;
  }

  const std::string bytes = cuda::encode_kernel_file(sets);
  write_file(output, {bytes});
  std::ranges::for_each(caveats, print_warning);
  report(options, sets, shapes, std::ssize(bytes));
  return ExitCode::fine;
}

}  // namespace ortx::cli
