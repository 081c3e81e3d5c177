#include "cli/report/terminal.h"

#include <spdlog/sinks/callback_sink.h>
#include <spdlog/spdlog.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <mutex>

namespace ortx::cli {
namespace {

constexpr std::string_view kEraseLine = "\r\x1b[K";

struct Screen {
  std::mutex mutex;
  bool quiet = false;
  bool shows_progress = false;
  std::string progress;
};

Screen& screen() {
  static Screen instance;
  return instance;
}

void put(std::FILE* stream, std::string_view text) {
  std::fwrite(text.data(), 1, text.size(), stream);
  std::fflush(stream);
}

void put_line(std::FILE* stream, std::string_view line) {
  const std::string safe = printable(line) + '\n';
  const std::scoped_lock lock(screen().mutex);
  const std::string& progress = screen().progress;
  if (!progress.empty()) put(stderr, kEraseLine);
  put(stream, safe);
  if (!progress.empty()) put(stderr, progress);
}

void put_log(const spdlog::details::log_msg& message) {
  std::string_view text(message.payload.data(), message.payload.size());
  const auto level = spdlog::level::to_string_view(message.level);
  // Debugging output holds whole listings. Each line gets the prefix, so none can pose as another kind of message.
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    put_line(stderr, fmt::format("{}: {}", std::string_view(level.data(), level.size()), line));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
  }
}

size_t terminal_width() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 1 ? size.ws_col : 80;
}

}  // namespace

std::string printable(std::string_view text) {
  std::string result;
  // fmt's debug format does the escaping. Quotes and backslashes are harmless, so they go around it.
  while (!text.empty()) {
    const size_t end = std::min(text.find_first_of("\"\\"), text.size());
    const std::string quoted = fmt::format("{:?}", text.substr(0, end));
    result.append(quoted, 1, quoted.size() - 2).append(text.substr(end, 1));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return result;
}

void start_logging(int verbosity) {
  const char* terminal = std::getenv("TERM");
  screen().quiet = verbosity < 0;
  screen().shows_progress =
      verbosity >= 0 && isatty(STDERR_FILENO) != 0 && (terminal == nullptr || std::string_view(terminal) != "dumb");
  spdlog::set_default_logger(
      std::make_shared<spdlog::logger>("ortx", std::make_shared<spdlog::sinks::callback_sink_mt>(put_log)));
  constexpr std::array kLevels{spdlog::level::err, spdlog::level::warn, spdlog::level::info, spdlog::level::debug,
                               spdlog::level::trace};
  spdlog::set_level(kLevels[std::clamp(verbosity, -1, 3) + 1]);
}

void print_line(std::string_view line) { put_line(stdout, line); }

void print_note(std::string_view message) {
  if (!screen().quiet) put_line(stderr, fmt::format("note: {}", message));
}

void print_warning(std::string_view message) {
  if (!screen().quiet) put_line(stderr, fmt::format("warning: {}", message));
}

void print_error(std::string_view message) { put_line(stderr, fmt::format("error: {}", message)); }

void Progress::show(std::string_view activity) {
  if (!screen().shows_progress) return;
  const std::scoped_lock lock(screen().mutex);
  // A line that wrapped could not be erased.
  screen().progress = fmt::format("{:.{}}", printable(activity), terminal_width() - 1);
  put(stderr, std::string(kEraseLine) + screen().progress);
}

}  // namespace ortx::cli
