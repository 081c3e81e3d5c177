// The ways ortx says no: exceptions for what cannot go on, and verdicts for what another path may still do.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <source_location>
#include <stdexcept>
#include <string>
#include <string_view>

namespace ortx {

class Error : public std::exception {
 public:
  template <class... Args>
  explicit Error(fmt::format_string<Args...> format, Args&&... args)
      : message_(fmt::vformat(format, fmt::make_format_args(args...))) {}

  const char* what() const noexcept override { return message_.c_str(); }
  void add_context(std::string_view where);

 private:
  std::string message_;
};

// A bad model, file or input value.
struct ModelError : Error {
  using Error::Error;
};

// A valid model that needs something ortx cannot run, or may not run where it was asked to.
struct UnsupportedError : Error {
  using Error::Error;
};

// No GPU, no memory, or a missing library.
struct MachineError : Error {
  using Error::Error;
};

// Runs `body`; an Error that escapes it is prefixed with `where()`.
template <class Where, class Body>
decltype(auto) with_context(const Where& where, const Body& body) {
  try {
    return body();
  } catch (Error& error) {
    error.add_context(where());
    throw;
  }
}

[[noreturn]] void internal_error(std::string_view what, std::source_location where = std::source_location::current());

// Checks an assumption of our own, in every build type. No model should be able to break it.
inline void ensure(bool condition, std::string_view what,
                   std::source_location where = std::source_location::current()) {
  if (!condition) internal_error(what, where);
}

// Yes, or no with the reason.
struct Verdict {
  bool ok = true;
  std::string reason;

  explicit operator bool() const { return ok; }
};

inline Verdict yes() { return {}; }

template <class... Args>
Verdict no(fmt::format_string<Args...> format, Args&&... args) {
  return {false, fmt::vformat(format, fmt::make_format_args(args...))};
}

}  // namespace ortx
