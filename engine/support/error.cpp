#include "engine/support/error.h"

namespace ortx {

void Error::add_context(std::string_view where) { message_ = fmt::format("{}: {}", where, message_); }

void internal_error(std::string_view what, std::source_location where) {
  throw std::logic_error(fmt::format("internal error: {} ({}:{})", what, where.file_name(), where.line()));
}

}  // namespace ortx
