#include "engine/support/log.h"

#include <spdlog/spdlog.h>

namespace ortx {

void write_log(LogLevel level, fmt::string_view format, fmt::format_args args) {
  const auto severity = level == LogLevel::info ? spdlog::level::info : spdlog::level::debug;
  if (spdlog::should_log(severity)) spdlog::default_logger_raw()->log(severity, fmt::vformat(format, args));
}

}  // namespace ortx
