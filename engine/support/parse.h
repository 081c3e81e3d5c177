// The values of flags and options, as people type them. The parsers throw ModelError.
#pragma once

#include <array>
#include <filesystem>
#include <optional>

#include "engine/plan/options.h"

namespace ortx {

// In the order of Precision.
inline constexpr std::array<std::string_view, 5> kPrecisionNames{"model", "tf32", "fp16", "bf16", "fp32"};

std::string lowercase(std::string_view text);
std::string_view trimmed(std::string_view text);

// The items of 1,2,3 or [1, 2, 3] or (1, 2, 3,), with any of `separators` between them.
Strings split_list(std::string_view text, std::string_view separators = ",");

template <Wide T>
std::optional<T> to_number(std::string_view text);

int64_t parse_size(std::string_view text);     // 0 or more.
Shape parse_shape(std::string_view text);      // 1x3x224x224, 1,3,224,224 or [1,3,224,224]; [] is a scalar.
int64_t parse_bytes(std::string_view text);    // 4GiB, 4G or 4g are 4 * 2^30; 4GB is 4 * 10^9; 1.5G; 1000000.
Doubles parse_numbers(std::string_view text);  // 0.5, 1/255 or a list of them.
size_t parse_choice(std::string_view text, const Strings& spellings);  // Its position among them, in any case.
Precision parse_precision(std::string_view text);
std::string format_bytes(double bytes);

// Splits NAME=VALUE, where both may hold '=', at the longest of `names`, and gives that name's position. Where there is
// only one name, it may be left out. `what` is the kind of name, for the error.
std::pair<size_t, std::string> split_assignment(std::string_view text, const Strings& names, std::string_view what);

// Expands a leading ~/, which shells leave alone after an '='.
std::filesystem::path user_path(std::string_view text);

}  // namespace ortx
