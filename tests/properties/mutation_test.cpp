// Damages ONNX's own test cases, which hold every operator. A mutant may run or be refused, but nothing else.
// ORTX_TEST_MUTANTS sets how many are made of each case, ORTX_TEST_FIRST_SEED which, and ORTX_TEST_CASES=TEXT keeps
// the cases whose names contain the text. ORTX_TEST_CASE_FOLDER names a folder of other cases.
#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmath>
#include <csignal>
#include <fstream>
#include <functional>

#include "engine/files/atomic_write.h"
#include "engine/files/mapped_file.h"
#include "engine/graph/reference.h"
#include "engine/onnx/import.h"
#include "engine/onnx/signature.h"
#include "engine/support/limits.h"
#include "tests/properties/dice.h"
#include "tests/support/check.h"
#include "tests/support/scratch.h"

namespace ortx::test {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kHighest = std::numeric_limits<int64_t>::max();
constexpr unsigned kSecondsUntilHung = 20;

// Shared with the process that runs the mutants, so that it outlives a crash.
struct Progress {
  int64_t seed = 0;
  int64_t ran = 0;
  int64_t refused = 0;
  std::array<char, 1024> notes{};

  template <class... Args>
  void note(fmt::format_string<Args...> format, Args&&... args) {
    const std::string text = notes.data() + fmt::format(format, std::forward<Args>(args)...) + "; ";
    notes.at(text.copy(notes.data(), notes.size() - 1)) = 0;
  }
};

struct Case {
  Graph graph;
  Values inputs;
};

Case load_case(const fs::path& folder) {
  const Model model = import_model(folder / "model.onnx", operator_table());
  Case result{*model.graph};
  for (const Port& port : model.inputs)
    result.inputs.push_back(
        read_proto_value(folder / fmt::format("test_data_set_0/input_{}.pb", result.inputs.size()), port.type));
  return result;
}

class Mutator {
 public:
  Mutator(Case original, Progress& progress, uint64_t seed)
      : case_(std::move(original)), progress_(progress), dice_(seed) {}

  Case mutate(const fs::path& folder, const fs::path& scratch) {
    if (dice_.one_in(6)) {
      damage_file(folder / "model.onnx", scratch / "model.onnx");
      return case_;
    }
    for (int64_t count = dice_.pick({1, 1, 2}); count > 0; --count) {
      Node& node = dice_.pick_from(case_.graph.nodes);
      if (case_.inputs.empty() || (node.op && dice_.one_in(3)))
        change_attribute(node);
      else
        change_input();
    }
    return case_;
  }

 private:
  int64_t odd_integer() {
    return dice_.pick<int64_t>(
        {0, 0, -1, -1, 1, 2, 3, -2, 5, -7, 64, 1L << 31, -(1L << 31), 1L << 32, 1L << 62, kHighest, -kHighest - 1});
  }
  double odd_float() { return dice_.pick<double>({0, -1, 0.3, 1e-30, 1e10, -1e30, 3e38, INFINITY, -INFINITY, NAN}); }

  void damage_file(const fs::path& source, const fs::path& target) {
    std::string bytes(MappedFile(source).text());
    for (int64_t count = dice_.between(1, 3); count > 0; --count) {
      const int64_t at = dice_.between(0, std::ssize(bytes) - 1);
      const int64_t byte = dice_.one_in(2) ? dice_.between(0, 255) : (bytes[at] + dice_.pick({-1, 1})) & 255;
      progress_.note("byte {} = {}", at, byte);
      bytes[at] = static_cast<char>(byte);
    }
    write_file(target, {bytes});
    const Graph graph = *import_model(target, operator_table()).graph;
    if (graph.types(graph.inputs) != case_.graph.types(case_.graph.inputs)) throw ModelError("the inputs do not fit");
    case_.graph = graph;
  }

  template <class List>
  void change_list(List& list, const typename List::value_type& odd) {
    const int64_t how = list.empty() ? 0 : dice_.between(0, 5);
    if (how == 0) list.push_back(odd);
    if (how == 1) list.pop_back();
    if (how == 2) list.assign(dice_.one_in(2) ? 0 : list.size(), odd);
    if (how >= 3) dice_.pick_from(list) = odd;
    progress_.note("to {}", std::span(list).first(std::min<size_t>(list.size(), 8)));
  }

  void change_attribute(Node& node) {
    Origin origin = *node.origins.front();
    const Schema* schema = find_schema(origin.domain, origin.op, origin.version);
    Strings names = schema ? schema->attributes : Strings{};
    for (const Attribute& attribute : origin.attributes) names.push_back(attribute.name);
    if (!node.op || names.empty()) return;
    const std::string& name = dice_.pick_from(names);
    if (std::ranges::find(origin.attributes, name, &Attribute::name) == origin.attributes.end())
      origin.attributes.push_back(dice_.pick<Attribute>({{name, 0}, {name, 0}, {name, 0.0}, {name, Ints{1, 1}}}));
    auto& value = std::ranges::find(origin.attributes, name, &Attribute::name)->value;
    progress_.note("{}: {}", describe(origin), name);
    if (auto* number = std::get_if<int64_t>(&value)) progress_.note("to {}", *number = odd_integer());
    if (auto* number = std::get_if<double>(&value)) progress_.note("to {}", *number = odd_float());
    if (auto* list = std::get_if<Ints>(&value)) change_list(*list, odd_integer());
    if (auto* list = std::get_if<Doubles>(&value)) change_list(*list, odd_float());
    if (auto* list = std::get_if<Strings>(&value)) change_list(*list, "");
    if (auto* tensor = std::get_if<Tensor>(&value)) *tensor = changed(*tensor);
    if (auto* text = std::get_if<std::string>(&value); text && !text->empty()) {
      dice_.pick_from(*text) = dice_.pick({'.', ',', '-', 'i', 'j', ' ', '('});
      progress_.note("to {}", *text);
    }

    const Types before = case_.graph.types(node.outputs);
    node.op = bind_operator(*operator_table().find(origin.domain, origin.op),
                            {origin.attributes, node.own_inputs(), node.outputs.size()}, origin.version);
    node.origins = {std::make_shared<const Origin>(origin)};
    const Types after = output_types(schema, case_.graph, node, node.outputs.size());
    for (size_t i = 0; i < after.size(); ++i)
      if (node.outputs[i] != kNoValue && after[i] != before[i]) throw ModelError("later nodes would need new types");
  }

  void change_input() {
    Value& input = dice_.pick_from(case_.inputs);
    progress_.note("input {}", &input - case_.inputs.data());
    if (input.is_tensor()) {
      input = changed(input.tensor());
    } else if (input.is_sequence()) {
      Tensors tensors = dice_.one_in(3) ? Tensors{} : Tensors(input.sequence().begin(), input.sequence().end());
      if (!tensors.empty()) tensors.back() = changed(tensors.back());
      input = Value::sequence_of(tensors);
    }
  }

  Tensor changed(const Tensor& tensor) {
    const bool numeric = kRealTypes.contains(tensor.type()) && tensor.size() > 0;
    const bool keeps_shape = numeric && dice_.one_in(is_float(tensor.type()) ? 4 : 2);
    Shape shape = tensor.shape();
    if (!keeps_shape) change_list(shape, dice_.pick({0, 0, 1, 1, 2, 7}));
    Tensor result(tensor.type(), shape);
    for (int64_t i = 0; i < result.size() && tensor.size() > 0; i += tensor.size())
      copy_elements(tensor, 0, result, i, std::min(tensor.size(), result.size() - i));
    if (!keeps_shape) return result;
    const int64_t at = dice_.between(0, result.size() - 1);
    if (is_float(tensor.type()))
      result.set(at, odd_float());
    else
      result.set(at, odd_integer());
    progress_.note("element {} to {}", at, result.at<double>(at));
    return result;
  }

  Case case_;
  Progress& progress_;
  Dice dice_;
};

bool is_refused(const std::function<void()>& body) {
  try {
    body();
    return false;
  } catch (const Error&) {
    return true;
  }
}

// A mutant that gets past the limits must not take the machine with it.
void cap_memory() {
  if (dlsym(RTLD_DEFAULT, "__asan_init")) return;  // The sanitizer needs address space of its own.
  rlim_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  const rlim_t bytes = pages * sysconf(_SC_PAGESIZE) + (rlim_t{3} << 29);
  const rlimit cap{bytes, bytes};
  setrlimit(RLIMIT_AS, &cap);
}

[[noreturn]] void run_mutants(const fs::path& folder, const fs::path& scratch, int64_t end, Progress& progress) {
  limits() = {.tensor_bytes = 1 << 22, .loop_iterations = 100};
  for (const int signal : {SIGSEGV, SIGABRT, SIGFPE, SIGILL}) std::signal(signal, SIG_DFL);  // doctest's own handlers.
  cap_memory();
  try {
    const Case original = load_case(folder);
    for (; progress.seed < end; ++progress.seed) {
      progress.notes = {};
      alarm(kSecondsUntilHung);
      const std::string name = folder.filename();
      Mutator mutator(original, progress, std::hash<std::string>{}(name) + progress.seed);
      Case mutant;
      bool refused = is_refused([&] { mutant = mutator.mutate(folder, scratch); });
      if (!refused) {
        refused = is_refused([&] { run_reference(mutant.graph, mutant.inputs); });
        progress.note("while planning");
        is_refused([&] { record_launches(mutant.graph, mutant.inputs); });
      }
      ++(refused ? progress.refused : progress.ran);
    }
  } catch (const std::exception& error) {
    progress.note("{}", error.what());
    _exit(1);
  }
  _exit(0);
}

std::vector<fs::path> case_folders() {
  const char* wanted = std::getenv("ORTX_TEST_CASES");       // NOLINT(concurrency-mt-unsafe)
  const char* other = std::getenv("ORTX_TEST_CASE_FOLDER");  // NOLINT(concurrency-mt-unsafe)
  std::vector<fs::path> folders;
  for (const auto& entry : fs::directory_iterator(other ? other : ORTX_ONNX_TEST_DATA "/node")) {
    const fs::path& folder = entry.path();
    const std::string name = folder.filename();
    // An expanded case repeats operators that have cases of their own.
    if (name.find(wanted ? wanted : "") != std::string::npos && name.find("_expanded") == std::string::npos)
      folders.push_back(folder);
  }
  std::ranges::sort(folders);
  return folders;
}

TEST_CASE("mutated models never crash" * doctest::skip(!fs::exists(ORTX_ONNX_TEST_DATA))) {
  const int64_t first = number_from_environment("ORTX_TEST_FIRST_SEED", 0);
  const int64_t end = first + number_from_environment("ORTX_TEST_MUTANTS", 6);
  const ScratchFolder scratch;
  void* shared = mmap(nullptr, sizeof(Progress), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  REQUIRE(shared != MAP_FAILED);
  Progress& progress = *new (shared) Progress;
  all_schemas();  // Read once, not in every child.
  for (const fs::path& folder : case_folders())
    for (progress.seed = first; progress.seed < end; ++progress.seed) {
      std::fflush(stdout);  // Or each child would print it again.
      const pid_t child = fork();
      REQUIRE(child >= 0);
      if (child == 0) run_mutants(folder, scratch.path(), end, progress);
      int status = 0;
      REQUIRE(waitpid(child, &status, 0) == child);
      if (status != 0)
        FAIL_CHECK(fmt::format("{}, seed {}: {}signal {}", folder.filename().string(), progress.seed,
                               progress.notes.data(), WTERMSIG(status)));
    }
  MESSAGE(progress.ran, " mutants ran and ", progress.refused, " were refused");
  CHECK(progress.ran > 0);
  CHECK(progress.refused > 0);
  munmap(shared, sizeof(Progress));
}

}  // namespace
}  // namespace ortx::test
