#include "cuda_ops/argument.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "engine/support/error.h"

namespace ortx::cuda {

Argument::Argument(std::string type, const void* data, size_t size, size_t alignment)
    : type(std::move(type)), alignment(alignment), bytes(size) {
  std::memcpy(bytes.data(), data, size);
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
  bytes.resize(position);
  bytes.insert(bytes.end(), member.bytes.begin(), member.bytes.end());
  bytes.resize(aligned(bytes.size()));
  alignment = std::max(alignment, member.alignment);
  for (Pointer pointer : member.pointers) {
    pointer.position += position;
    pointers.push_back(pointer);
  }
  return position;
}

Argument struct_of(std::string type, const std::vector<Argument>& members) {
  Argument result;
  result.type = std::move(type);
  result.alignment = 1;
  for (const Argument& member : members) result.append(member);
  return result;
}

Argument dims(const Ints& values) {
  const Ints stored = values.empty() ? Ints{0} : values;  // C++ has no empty arrays.
  return {fmt::format("Dims<{}>", values.size()), stored.data(), stored.size() * sizeof(int64_t), 8};
}

Argument strided(const Array& array) {
  Argument result(array);
  result.type = fmt::format("Strided<{}, {}>", device_name(array.type), array.rank());
  result.append(dims(array.shape()));
  result.append(dims(array.layout.strides));
  return result;
}

Argument divisor(int64_t value) {
  ensure(value > 0 && value <= INT32_MAX, "a divisor must fit in 31 bits");
  // n / d = (mulhi(n, m) + n) >> s for s = ceil(log2 d) and m = floor(2^32 (2^s - d) / d) + 1.
  const auto d = static_cast<uint64_t>(value);
  const auto shift = static_cast<uint32_t>(std::bit_width(d - 1));
  const auto multiplier = static_cast<uint32_t>((((uint64_t{1} << shift) - d) << 32) / d + 1);
  const std::array fields{static_cast<uint32_t>(d), multiplier, shift};
  return {"Divisor", fields.data(), sizeof fields, 4};
}

}  // namespace ortx::cuda
