// DequantizePacked: GGUF's block formats. Each is a formula over bit fields of its block, in float32.
#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <functional>

#include "engine/values/small_float.h"
#include "registry/ops/helpers/operands.h"

namespace ortx {
namespace {

// Rows of `width` numbers, each one of `levels`, stored in hexadecimal as indices of `bits` bits.
struct Codebook {
  std::string_view name;
  int width;
  Ints levels;
  int bits;
  std::string_view digits;
};

const Codebook& codebook_named(std::string_view name) {
  static const std::vector<Codebook> codebooks{
#include "registry/ops/onnx/gguf_codebooks.inc"
  };
  return *std::ranges::find(codebooks, name, &Codebook::name);
}

// A number for each element of each block, or one that broadcasts to that. Integers are int32.
struct Term {
  Decomposer* graph;
  ValueId id;

  bool is_real() const { return graph->type(id) == DType::f32; }
  Term real() const { return {graph, graph->cast(id, DType::f32)}; }
  Term with(std::string_view op, Term other) const {
    const bool reals = is_real() || other.is_real();
    return {graph, graph->add(op, {reals ? real().id : id, reals ? other.real().id : other.id})};
  }
  Term with(std::string_view op, double number) const { return {graph, with_scalar(*graph, op, id, number)}; }
  Term operator+(auto other) const { return with("Add", other); }
  Term operator-(auto other) const { return with("Sub", other); }
  Term operator*(auto other) const { return with("Mul", other); }
};

using Rule = std::function<int(int)>;  // Of an element's number within its block.

// The blocks of a tensor, as [blocks, bytes].
class Blocks {
 public:
  Blocks(Decomposer& graph, ValueId bytes, int elements) : graph_(graph), bytes_(bytes), elements_(elements) {}

  Term each(const Rule& rule) const {
    Tensor values(DType::i32, {elements_});
    for (int i = 0; i < elements_; ++i) values.set<int64_t>(i, rule(i));
    return term(graph_.constant(values));
  }
  // For element i, the `width` bits that start `bit(i)` bits after byte `offset`.
  Term field(int offset, int width, const Rule& bit) const {
    const auto byte_at = [&](int later) {
      const Term places = each([&](int i) { return offset + (bit(i) + later) / 8; });
      return term(graph_.cast(graph_.add("Gather", {bytes_, places.id}, {{"axis", 1}}), DType::i32));
    };
    bool spans_bytes = false;
    for (int i = 0; i < elements_; ++i) spans_bytes |= bit(i) % 8 + width > 8;
    const Term word = spans_bytes ? byte_at(0) + byte_at(width - 1) * 256 : byte_at(0);
    return shifted_right(word, each([&](int i) { return bit(i) % 8; })).with("BitwiseAnd", (1 << width) - 1);
  }
  // Fields that follow one another, each shared by `share` elements.
  Term run(int offset, int width, int share = 1) const {
    return field(offset, width, [=](int i) { return i / share * width; });
  }
  // Fields that fill the lowest bits of `span` bytes, then their next bits, and so on, before the next `span` bytes.
  Term planes(int offset, int width, int span, int share = 1) const {
    return field(offset, width, [=](int i) {
      const int plane = i / share / span;
      return (plane * width / 8 * span + i / share % span) * 8 + plane * width % 8;
    });
  }
  Term signed_bytes(int offset, int share = 1) const {
    return term(graph_.cast(graph_.cast(run(offset, 8, share).id, DType::i8), DType::i32));
  }
  // One float for the whole block.
  Term scale(int offset, DType type = DType::f16) const {
    ValueId bits = kNoValue;
    for (int k = bits_of(type) / 8; k-- > 0;) {
      const ValueId byte = graph_.cast(graph_.slice(bytes_, 1, offset + k, offset + k + 1), DType::u32);
      bits = bits == kNoValue ? byte : (term(bits) * 256 + term(byte)).id;
    }
    return as_float(term(bits), type);
  }
  Term as_float(Term bits, DType type) const {
    const ValueId word = graph_.cast(bits.id, type == DType::f16 ? DType::u16 : DType::u32);
    return term(graph_.add("BitCast", {word}, {{"to", static_cast<int64_t>(type)}})).real();
  }
  Term look_up(const Doubles& table, Term index) const {
    return term(graph_.add("Gather", {graph_.constant(Tensor::of(DType::f32, {std::ssize(table)}, table)), index.id}));
  }
  Term look_up(std::string_view name, Term row) const {
    const Codebook& codebook = codebook_named(name);
    Doubles table;
    for (const char* digit = codebook.digits.begin(); digit != codebook.digits.end(); digit += 2) {
      int byte = 0;
      std::from_chars(digit, digit + 2, byte, 16);
      for (int bit = 0; bit < 8; bit += codebook.bits)
        table.push_back(static_cast<double>(codebook.levels[byte >> bit & ((1 << codebook.bits) - 1)]));
    }
    return look_up(table, row * codebook.width + each([&](int i) { return i % codebook.width; }));
  }
  // Seven sign bits for each eight elements. The eighth makes their parity even.
  Term parity_signs(Term bits) const {
    Doubles table;
    for (unsigned code = 0; code < 128; ++code)
      for (int i = 0; i < 8; ++i) table.push_back(((i < 7 ? code >> i : std::popcount(code)) & 1U) != 0 ? -1 : 1);
    return look_up(table, bits * 8 + each([](int i) { return i % 8; }));
  }
  Term shifted_right(Term x, Term count) const {
    return term(graph_.add("BitShift", {x.id, count.id}, {{"direction", "RIGHT"}}));
  }

 private:
  Term term(ValueId id) const { return {&graph_, id}; }

  Decomposer& graph_;
  ValueId bytes_;
  int elements_;
};

Term sign_of(Term bit) { return bit * -2 + 1; }

Term nonlinear_nibbles(const Blocks& b, int offset) {
  return b.look_up({-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}, b.planes(offset, 4, 16));
}

// Twice the value of each float4 code, times a scale for each byte's worth of exponent.
Term scaled_float4(const Blocks& b, Term exponents, double (*half_scale)(int), Term codes) {
  Doubles scales;
  for (int code = 0; code < 256; ++code) scales.push_back(half_scale(code));
  return b.look_up(scales, exponents) * b.look_up({0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12}, codes);
}

Term mxfp4(const Blocks& b) {
  return scaled_float4(b, b.run(0, 8, 32), [](int code) { return std::ldexp(1.0, code - 128); }, b.planes(1, 4, 16));
}

// The scale is an E4M3 with no sign. The NaN that has no sign bit counts as 0, and the other as a number.
Term nvfp4(const Blocks& b) {
  const auto half_scale = [](int code) {
    return code == 0x7F ? 0 : code == 0xFF ? 240 : decode_small_float(DType::f8e4m3fn, code & 0x7F) / 2;
  };
  return scaled_float4(b, b.run(0, 8, 16), half_scale, b.planes(4, 4, 8));
}

// Q4_K and Q5_K have a 6-bit scale and minimum for each 32 elements. The last four of each are split in two.
Term with_scales_and_minima(const Blocks& b, Term codes) {
  const auto six_bits = [&](int second) {
    const auto own_byte = [=](int i) { return (i / 32 % 4 + 4 * second) * 8; };
    const Term low = b.field(4, 4, [=](int i) { return i < 128 ? own_byte(i) : (i / 32 + 4) * 8 + 4 * second; });
    return low + b.field(4, 2, [=](int i) { return own_byte(i) + (i < 128 ? 4 : 6); }) * 16;
  };
  return b.scale(0) * six_bits(0) * codes - b.scale(2) * six_bits(1);
}

Term q3_k(const Blocks& b) {
  const Term scales = b.planes(96, 4, 8, 16) + b.planes(104, 2, 4, 16) * 16 - 32;
  return b.scale(108) * scales * (b.planes(32, 2, 32) + b.planes(0, 1, 32) * 4 - 4);
}

// A byte holds up to five ternary digits as a fraction of 256, so multiplying by 3 brings the next to the top.
Term tq1_0(const Blocks& b) {
  const auto byte = [](int i) { return i < 160 ? i % 32 : i < 240 ? 32 + i % 16 : 48 + i % 4; };
  const auto power = [](int i) {
    return std::array{1, 3, 9, 27, 81}[i < 160 ? i / 32 : i < 240 ? (i - 160) / 16 : (i - 240) / 4];
  };
  const Term fraction = (b.field(0, 8, [=](int i) { return byte(i) * 8; }) * b.each(power)).with("BitwiseAnd", 255);
  return b.scale(52) * ((fraction * 3).with("Div", 256) - 1);
}

// Each 32 elements have a word, `stride` bits from the next, with four times seven signs and a 4-bit scale.
Term extra_small(const Blocks& b, int offset, int stride, double factor, Term magnitudes) {
  const Term scales = b.field(offset, 4, [=](int i) { return i / 32 * stride + 28; });
  const Term signs = b.parity_signs(b.field(offset, 7, [=](int i) { return i / 32 * stride + i / 8 % 4 * 7; }));
  return b.scale(0) * (scales.real() + 0.5) * factor * magnitudes * signs;
}

Term iq2_xxs(const Blocks& b) {
  const Term rows = b.field(2, 8, [](int i) { return i / 32 * 64 + i / 8 % 4 * 8; });
  return extra_small(b, 6, 64, 0.25, b.look_up("iq2xxs_grid", rows));
}

Term iq2_xs(const Blocks& b) {
  const Term magnitudes = b.look_up("iq2xs_grid", b.field(2, 9, [](int i) { return i / 8 * 16; }));
  const Term signs = b.parity_signs(b.field(2, 7, [](int i) { return i / 8 * 16 + 9; }));
  return b.scale(0) * (b.run(66, 4, 16).real() + 0.5) * 0.25 * magnitudes * signs;
}

Term iq2_s(const Blocks& b) {
  const Term magnitudes = b.look_up("iq2s_grid", b.run(2, 8, 8) + b.run(66, 2, 8) * 256);
  return b.scale(0) * (b.run(74, 4, 16).real() + 0.5) * 0.25 * magnitudes * sign_of(b.run(34, 1));
}

Term iq3_s(const Blocks& b) {
  const Term magnitudes = b.look_up("iq3s_grid", b.run(2, 8, 4) + b.run(66, 1, 4) * 256);
  return b.scale(0) * (b.run(106, 4, 32) * 2 + 1) * magnitudes * sign_of(b.run(74, 1));
}

Term shifted_ternary(const Blocks& b, Term scale, Term scales, Term rows, Term lowered) {
  return scale * (scales * 2 + 1) * (b.look_up("iq1s_grid", rows) + sign_of(lowered).real() * 0.125);
}

Term iq1_s(const Blocks& b) {
  const Term high = b.field(34, 3, [](int i) { return i / 32 * 16 + i / 8 % 4 * 3; });
  return shifted_ternary(b, b.scale(0), b.field(34, 3, [](int i) { return i / 32 * 16 + 12; }),
                         b.run(2, 8, 8) + high * 256, b.field(34, 1, [](int i) { return i / 32 * 16 + 15; }));
}

// The block's float16 scale is spread over the top bits of four words.
Term iq1_m(const Blocks& b) {
  const auto nibble = [&](int k) { return b.field(48, 4, [=](int) { return k * 16 + 12; }) * (1 << 4 * k); };
  const Term scale = b.as_float(nibble(0) + nibble(1) + nibble(2) + nibble(3), DType::f16);
  const Term high = b.field(32, 3, [](int i) { return i / 8 * 4; });
  return shifted_ternary(b, scale, b.field(48, 3, [](int i) { return i / 64 * 16 + i / 16 % 4 * 3; }),
                         b.run(0, 8, 8) + high * 256, b.field(32, 1, [](int i) { return i / 8 * 4 + 3; }));
}

struct Format {
  std::string_view name;
  int elements;
  int bytes;
  Term (*decode)(const Blocks&);
};

#define FORMULA(...) [](const Blocks& b) { return __VA_ARGS__; }
// clang-format off
constexpr std::array<Format, 27> kFormats{{
    {"gguf:q1_0", 128, 18, FORMULA(b.scale(0) * (b.run(2, 1) * 2 - 1))},
    {"gguf:q2_0", 64, 18, FORMULA(b.scale(0) * (b.run(2, 2) - 1))},
    {"gguf:q4_0", 32, 18, FORMULA(b.scale(0) * (b.planes(2, 4, 16) - 8))},
    {"gguf:q4_1", 32, 20, FORMULA(b.scale(0) * b.planes(4, 4, 16) + b.scale(2))},
    {"gguf:q5_0", 32, 22, FORMULA(b.scale(0) * (b.planes(6, 4, 16) + b.run(2, 1) * 16 - 16))},
    {"gguf:q5_1", 32, 24, FORMULA(b.scale(0) * (b.planes(8, 4, 16) + b.run(4, 1) * 16) + b.scale(2))},
    {"gguf:q8_0", 32, 34, FORMULA(b.scale(0) * b.signed_bytes(2))},
    {"gguf:q8_1", 32, 36, FORMULA(b.scale(0) * b.signed_bytes(4))},
    {"gguf:q2_k", 256, 84,
     FORMULA(b.scale(80) * b.field(0, 4, [](int i) { return i / 16 * 8; }) * b.planes(16, 2, 32) -
             b.scale(82) * b.field(0, 4, [](int i) { return i / 16 * 8 + 4; }))},
    {"gguf:q3_k", 256, 110, q3_k},
    {"gguf:q4_k", 256, 144, FORMULA(with_scales_and_minima(b, b.planes(16, 4, 32)))},
    {"gguf:q5_k", 256, 176, FORMULA(with_scales_and_minima(b, b.planes(48, 4, 32) + b.planes(16, 1, 32) * 16))},
    {"gguf:q6_k", 256, 210,
     FORMULA(b.scale(208) * b.signed_bytes(192, 16) * (b.planes(0, 4, 64) + b.planes(128, 2, 32) * 16 - 32))},
    {"gguf:q8_k", 256, 292, FORMULA(b.scale(0, DType::f32) * b.signed_bytes(4))},
    {"gguf:iq1_s", 256, 50, iq1_s},
    {"gguf:iq1_m", 256, 56, iq1_m},
    {"gguf:iq2_xxs", 256, 66, iq2_xxs},
    {"gguf:iq2_xs", 256, 74, iq2_xs},
    {"gguf:iq2_s", 256, 82, iq2_s},
    {"gguf:iq3_xxs", 256, 98, FORMULA(extra_small(b, 66, 32, 0.5, b.look_up("iq3xxs_grid", b.run(2, 8, 4))))},
    {"gguf:iq3_s", 256, 110, iq3_s},
    {"gguf:iq4_nl", 32, 18, FORMULA(b.scale(0) * nonlinear_nibbles(b, 2))},
    {"gguf:iq4_xs", 256, 136,
     FORMULA(b.scale(0) * (b.run(4, 4, 32) + b.run(2, 2, 32) * 16 - 32) * nonlinear_nibbles(b, 8))},
    {"gguf:tq1_0", 256, 54, tq1_0},
    {"gguf:tq2_0", 256, 66, FORMULA(b.scale(64) * (b.planes(0, 2, 32) - 1))},
    {"gguf:mxfp4", 32, 17, mxfp4},
    {"gguf:nvfp4", 64, 36, nvfp4},
}};
// clang-format on

struct DequantizePacked {
  static constexpr std::string_view kName = "DequantizePacked";
  const Format* format;
  Ints sizes;
  DType type;

  static DequantizePacked bind(Attributes& attributes, int) {
    const auto name = attributes.require<std::string>("format");
    const auto* format = std::ranges::find(kFormats, name, &Format::name);
    if (format == kFormats.end()) throw ModelError("{:?} is not one of ONNX's packed formats", name);
    const auto sizes = attributes.require<Ints>("shape");
    require_at_least(1, std::ssize(sizes), "the rank of shape");
    divide_evenly(sizes.back(), format->elements, "the last size of shape");
    const DType type = type_attribute(attributes, "output_dtype", kFloatTypes);
    return {format, sizes, type == DType::undefined ? DType::f32 : type};
  }
  Types types(const Types&) const { return {type}; }
  ValueIds decompose(Decomposer& graph) const {
    const Shape shape(sizes.begin(), sizes.end());
    const int64_t count = element_count(shape) / format->elements;
    require_shape(graph.inputs(), 0, "x", {checked_multiply(count, format->bytes)});
    const Blocks blocks(graph, graph.reshape(graph.input(0), {count, format->bytes}), format->elements);
    return {graph.reshape(graph.cast(format->decode(blocks).id, type), shape)};
  }
};

}  // namespace

ORTX_OP(DequantizePacked, "DequantizePacked", {29});

}  // namespace ortx
