#pragma once

#include <filesystem>
#include <initializer_list>
#include <string_view>

namespace ortx {

using FileParts = std::initializer_list<std::string_view>;

// Writes the parts one after another, whole or not at all: a reader sees the old file or the new one. Whatever had the
// name is replaced, so this is for folders that are ortx's own. Makes missing folders. Throws MachineError if the disk
// is full, and ModelError for any other path that cannot be written.
void replace_file(const std::filesystem::path& path, FileParts parts);

// The same for a path that the user gave: links are followed, and a pipe or a device is written in place.
void write_file(const std::filesystem::path& path, FileParts parts);

}  // namespace ortx
