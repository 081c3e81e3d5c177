#pragma once

#include <filesystem>
#include <initializer_list>
#include <string_view>

namespace ortx {

// Writes the parts one after another, whole or not at all: a reader sees the old file or the new one. Makes missing
// folders. Throws MachineError if the disk is full, and ModelError for any other path that cannot be written.
void write_file(const std::filesystem::path& path, std::initializer_list<std::string_view> parts);

}  // namespace ortx
