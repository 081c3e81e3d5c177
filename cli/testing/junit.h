#pragma once

#include "cli/testing/cases.h"

namespace ortx::cli {

// The results as JUnit XML, for CI systems.
void write_junit(const std::filesystem::path& path, const std::vector<TestCase>& cases, std::string_view device);

}  // namespace ortx::cli
