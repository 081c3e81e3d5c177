// Logging through spdlog's default logger, without the cost of its headers.
#pragma once

#include <fmt/format.h>

namespace ortx {

enum class LogLevel : uint8_t { info, detail };  // Shown with -v and with -vv.

void write_log(LogLevel level, fmt::string_view format, fmt::format_args args);

template <class... Args>
void log_info(fmt::format_string<Args...> format, Args&&... args) {
  write_log(LogLevel::info, format, fmt::make_format_args(args...));
}

template <class... Args>
void log_detail(fmt::format_string<Args...> format, Args&&... args) {
  write_log(LogLevel::detail, format, fmt::make_format_args(args...));
}

}  // namespace ortx
