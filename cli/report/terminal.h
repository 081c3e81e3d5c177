// Everything that ortx says to a person: reports on stdout; logs, notes and progress on stderr.
#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>

namespace ortx::cli {

// Text from a model or a file name, made safe to show: control characters, invisible ones and invalid UTF-8 become
// escapes. The functions below all apply it.
std::string printable(std::string_view text);

// Sends the log to stderr. Below 0 only errors are shown; 1 adds information, and 2 debugging.
void start_logging(int verbosity);

void print_line(std::string_view line);
template <class First, class... Args>
void print_line(fmt::format_string<First, Args...> format, First&& first, Args&&... args) {
  print_line(fmt::vformat(format, fmt::make_format_args(first, args...)));
}

void print_note(std::string_view message);
void print_warning(std::string_view message);
void print_error(std::string_view message);

// A line that says what ortx is busy with, and is gone afterwards. It shows only on a terminal.
class Progress {
 public:
  explicit Progress(std::string_view activity) { show(activity); }
  ~Progress() { show({}); }
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  static void show(std::string_view activity);
};

}  // namespace ortx::cli
