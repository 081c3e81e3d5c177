// Safe to include from host code, for structs that both sides share.
#pragma once

namespace ortx::device {

using i8 = signed char;
using u8 = unsigned char;
using i16 = short;
using u16 = unsigned short;
using i32 = int;
using u32 = unsigned;
using i64 = long;
using u64 = unsigned long;
static_assert(sizeof(i64) == 8, "device code assumes the LP64 model");

}  // namespace ortx::device
