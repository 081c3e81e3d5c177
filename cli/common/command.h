// What the commands share. Each is a function of a plain struct, which its flags.cpp fills from the command line.
#pragma once

#include <cstdint>
#include <exception>
#include <string>

namespace ortx::cli {

enum class Format : uint8_t { text, json, markdown, junit, html };  // A command offers the first few.

enum class ExitCode : uint8_t {
  fine = 0,
  finding = 1,
  bad_input = 2,
  machine = 3,
  internal = 70,  // A bug in ortx.
};

struct Failure {
  ExitCode code;
  std::string message;
};

// What an exception means to the user.
Failure failure_of(const std::exception& error);

}  // namespace ortx::cli
