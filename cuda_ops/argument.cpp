#include "cuda_ops/argument.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "cuda_ops/device/indexing.cuh"
#include "engine/support/error.h"

namespace ortx::cuda {

using Encoding = Argument::SizeField::Encoding;

Argument::Argument(std::string type, const void* data, size_t size, size_t alignment)
    : type(std::move(type)), alignment(alignment), bytes(size) {
  std::memcpy(bytes.data(), data, size);
}

Argument::Argument(Size value, Encoding encoding)
    : type(encoding == Encoding::i64   ? "i64"
           : encoding == Encoding::i32 ? "int"
                                       : "Divisor"),
      alignment(encoding == Encoding::i64 ? 8 : 4),
      bytes(encoding == Encoding::divisor ? sizeof(device::Divisor) : alignment) {
  if (value.is_fixed())
    write_size(encoding, value, bytes.data());
  else
    sizes.push_back({.position = 0, .encoding = encoding, .value = value});
}

Argument::Argument(const Array& array) : type(fmt::format("{}*", device_name(array.type))), bytes(sizeof(void*)) {
  if (array)
    pointers.push_back(
        {0, array.buffer, array.layout.offset * array.element_bytes(), array.size() * array.element_bytes()});
}

Argument::Argument(const TensorMap& map) : type("TensorMap"), alignment(64), bytes(128), tensor_map(map) {
  pointers = Argument(map.array).pointers;
}

size_t Argument::append(const Argument& member) {
  const auto aligned = [&](size_t size) { return (size + member.alignment - 1) / member.alignment * member.alignment; };
  const size_t position = aligned(bytes.size());
  bytes.resize(aligned(position + member.bytes.size()));
  alignment = std::max(alignment, member.alignment);
  place(member, position);
  return position;
}

void Argument::place(const Argument& member, size_t position) {
  std::ranges::copy(member.bytes, bytes.data() + position);
  for (const Pointer& pointer : member.pointers) pointers.emplace_back(pointer).position += position;
  for (const SizeField& field : member.sizes) sizes.emplace_back(field).position += position;
}

Argument struct_of(std::string type, const std::vector<Argument>& members) {
  Argument result;
  result.type = std::move(type);
  result.alignment = 1;
  for (const Argument& member : members) result.append(member);
  return result;
}

Argument none() {
  const std::byte nothing{};
  return {"None", &nothing, 1, 1};
}

Argument dims(const Shape& values) {
  Argument result = struct_of(fmt::format("Dims<{}>", values.size()), {});
  for (const Size value : values.empty() ? Shape{0} : values) result.append(value);  // C++ has no empty arrays.
  return result;
}

Argument strided(const Array& array) {
  Argument result(array);
  result.type = fmt::format("Strided<{}, {}>", device_name(array.type), array.rank());
  result.append(dims(array.shape()));
  result.append(dims(array.layout.strides));
  return result;
}

Argument int32(Size value) { return {value, Encoding::i32}; }

Argument divisor(Size value) {
  ensure(value > 0 && value <= INT32_MAX, "a divisor must fit in 31 bits");
  return {value, Encoding::divisor};
}

void write_size(Encoding encoding, int64_t value, std::byte* field) {
  const auto write = [&](const auto& content) { std::memcpy(field, &content, sizeof content); };
  if (encoding == Encoding::i64) return write(value);
  if (encoding == Encoding::i32) return write(static_cast<int32_t>(value));
  // n / d = (mulhi(n, m) + n) >> s for s = ceil(log2 d) and m = floor(2^32 (2^s - d) / d) + 1.
  const auto d = static_cast<uint64_t>(value);
  const auto shift = static_cast<uint32_t>(std::bit_width(d - 1));
  write(device::Divisor{.value = static_cast<uint32_t>(d),
                        .multiplier = static_cast<uint32_t>((((uint64_t{1} << shift) - d) << 32) / d + 1),
                        .shift = shift});
}

}  // namespace ortx::cuda
