#include "cli/test/worker.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <condition_variable>
#include <csignal>
#include <cstring>
#include <fstream>
#include <thread>

#include "cli/common/stopwatch.h"

namespace ortx::cli {
namespace {

// A case holds its weights as read, as widened or repacked, and its activations.
constexpr int64_t kMemoryPerFileByte = 4;

enum class Event : uint8_t { device_id, device_description, refused, started, finished, gave_up };

// Each message is one of these, then its text.
struct Header {
  Event event;
  Status status;
  ExitCode code;
  size_t index;
  int64_t kernels;
  double milliseconds;
  int64_t cudnn_nodes;
  int64_t cublas_nodes;
  size_t text_size;
};

using Pipe = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

int64_t host_memory() {
  const int64_t physical = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGE_SIZE);
  int64_t limit = 0;
  return std::ifstream("/sys/fs/cgroup/memory.max") >> limit ? std::min(limit, physical) : physical;
}

int64_t memory_needed(const TestCase& test) {
  int64_t bytes = 0;
  std::error_code error;  // A folder that cannot be read fails when its case runs.
  for (std::filesystem::recursive_directory_iterator entry(test.folder, error), end; entry != end;
       entry.increment(error))
    if (const uintmax_t size = entry->file_size(error); !error) bytes += static_cast<int64_t>(size);
  return bytes * kMemoryPerFileByte;
}

bool still_works(Device& device) {
  try {
    device.open_stream()->synchronize();
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

class Worker {
 public:
  Worker(const std::vector<TestCase>& cases, const std::vector<size_t>& chosen, const TestOptions& options, Pipe pipe)
      : cases_(cases), chosen_(chosen), options_(options), pipe_(std::move(pipe)) {}

  void run(int jobs) {
    try {
      device_ = choose_device(options_.device);
    } catch (const std::exception& error) {
      const Failure failure = failure_of(error);
      return send({.event = Event::refused, .code = failure.code}, failure.message);
    }
    send({Event::device_id}, device_id(device_.get()));
    send({Event::device_description}, describe_device(device_.get()));
    std::vector<std::jthread> threads(std::min<size_t>(jobs, chosen_.size()));
    for (std::jthread& thread : threads)
      thread = std::jthread([this] {
        for (size_t next = next_++; next < chosen_.size(); next = next_++) run_within_budget(chosen_[next]);
      });
  }

 private:
  void run_within_budget(size_t index) {
    const int64_t bytes = std::min(memory_needed(cases_[index]), budget_);
    std::unique_lock lock(memory_mutex_);
    memory_freed_.wait(lock, [&] { return reserved_ + bytes <= budget_; });
    reserved_ += bytes;
    lock.unlock();
    run_one(index);
    lock.lock();
    reserved_ -= bytes;
    memory_freed_.notify_all();
  }

  void run_one(size_t index) {
    send({.event = Event::started, .index = index});
    const Stopwatch stopwatch;
    CaseResult result;
    try {
      result = run_case(cases_[index], device_, options_);
    } catch (const std::exception& error) {
      const Failure failure = failure_of(error);
      // Either may be the doing of another case that is running, so the parent tries each of them alone.
      if (failure.code == ExitCode::machine || (device_ && !still_works(*device_))) give_up(failure.message);
      result.reason = failure.message;
    }
    send({Event::finished,
          result.status,
          {},
          index,
          result.kernels,
          stopwatch.milliseconds(),
          result.cudnn_nodes,
          result.cublas_nodes},
         result.reason);
  }

  [[noreturn]] void give_up(std::string_view cause) {
    flockfile(pipe_.get());  // Held to the end, so that no other case reports after this.
    send({Event::gave_up}, cause);
    _exit(1);
  }

  void send(Header header, std::string_view text = "") {
    header.text_size = text.size();
    flockfile(pipe_.get());
    std::fwrite(&header, sizeof header, 1, pipe_.get());
    std::fwrite(text.data(), 1, text.size(), pipe_.get());
    std::fflush(pipe_.get());
    funlockfile(pipe_.get());
  }

  const std::vector<TestCase>& cases_;
  const std::vector<size_t>& chosen_;
  const TestOptions& options_;
  Pipe pipe_;
  std::shared_ptr<Device> device_;
  std::atomic<size_t> next_ = 0;
  std::mutex memory_mutex_;
  std::condition_variable memory_freed_;
  int64_t budget_ = host_memory() / 2;
  int64_t reserved_ = 0;
};

WorkerReport listen(std::FILE* pipe, const std::function<void(size_t, CaseResult)>& on_result) {
  WorkerReport report;
  for (Header header{}; std::fread(&header, sizeof header, 1, pipe) == 1;) {
    std::string text(header.text_size, '\0');
    if (std::fread(text.data(), 1, text.size(), pipe) != text.size()) break;
    switch (header.event) {
      case Event::device_id: report.device_id = text; break;
      case Event::device_description: report.device_description = text; break;
      case Event::refused: report.refusal = Failure{header.code, text}; break;
      case Event::started: report.unfinished.push_back(header.index); break;
      case Event::gave_up: report.cause = text; break;
      case Event::finished:
        std::erase(report.unfinished, header.index);
        on_result(header.index,
                  {header.status, text, header.kernels, header.milliseconds, header.cudnn_nodes, header.cublas_nodes});
    }
  }
  return report;
}

std::string describe_end(int status) {
  if (WIFSIGNALED(status)) return fmt::format("the process died: {}", strsignal(WTERMSIG(status)));
  return fmt::format("the process ended with code {}", WEXITSTATUS(status));
}

}  // namespace

WorkerReport run_in_worker(const std::vector<TestCase>& cases, const std::vector<size_t>& chosen, int jobs,
                           const TestOptions& options, const std::function<void(size_t, CaseResult)>& on_result) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw MachineError("cannot open a pipe: {}", std::strerror(errno));
  Pipe reader(fdopen(ends[0], "r"), std::fclose);
  Pipe writer(fdopen(ends[1], "w"), std::fclose);
  const pid_t child = fork();
  if (child < 0) throw MachineError("cannot start a process: {}", std::strerror(errno));
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    reader.reset();
    Worker(cases, chosen, options, std::move(writer)).run(jobs);
    std::exit(0);
  }
  writer.reset();
  WorkerReport report = listen(reader.get(), on_result);
  int status = 0;
  waitpid(child, &status, 0);
  if (status == 0 || !report.cause.empty()) return report;
  report.cause = describe_end(status);
  if (report.unfinished.empty()) report.refusal = Failure{ExitCode::internal, "outside any case, " + report.cause};
  return report;
}

}  // namespace ortx::cli
