#include "engine/files/npy.h"

#include <miniz/miniz.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <locale>

#include "engine/files/atomic_write.h"
#include "engine/files/borrow.h"
#include "engine/files/file_kind.h"
#include "engine/files/mapped_file.h"
#include "engine/support/error.h"
#include "engine/values/packing.h"

namespace ortx {
namespace {

static_assert(std::endian::native == std::endian::little, "ONNX's and NumPy's bytes are used as they lie");

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr DTypeSet kNumPyTypes = kFixedSizeTypes - kNarrowTypes - DTypeSet{DType::bf16};

// The letter by which NumPy knows a category.
char kind_of(DType type) { return "?fiubcU"[static_cast<int>(info(type).category)]; }

struct Header {
  std::string_view descr;
  bool fortran_order = false;
  Shape shape;

  bool big_endian() const { return descr.starts_with('>'); }
  std::string_view code() const { return descr.substr(std::min(descr.find_first_not_of("<>|="), descr.size())); }
};

// The header is a Python dictionary: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 4), }
class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : rest_(text) {}

  Header parse() {
    Header header;
    bool has_shape = false;
    expect("{");
    for (; !accept("}"); accept(",")) {
      const std::string_view key = quoted();
      expect(":");
      if (key == "descr") {
        if (accept("[")) throw ModelError("the array is structured, but a tensor has one element type");
        header.descr = quoted();
      } else if (key == "fortran_order") {
        header.fortran_order = accept("True");
        if (!header.fortran_order) expect("False");
      } else if (key == "shape") {
        header.shape = sizes();
        has_shape = true;
      } else {
        fail("descr, fortran_order or shape");
      }
    }
    if (header.code().empty() || !has_shape) fail("both descr and shape");
    return header;
  }

 private:
  [[noreturn]] static void fail(std::string_view expected) {
    throw ModelError("the .npy header is corrupt: expected {}", expected);
  }
  bool accept(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\n"), rest_.size()));
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }
  void expect(std::string_view token) {
    if (!accept(token)) fail(token);
  }
  std::string_view quoted() {
    const char quote = accept("\"") ? '"' : (expect("'"), '\'');
    const size_t end = rest_.find(quote);
    if (end == std::string_view::npos) fail("a closing quote");
    const std::string_view text = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return text;
  }
  Shape sizes() {
    Ints shape;
    for (expect("("); !accept(")"); accept(",")) {
      const auto [end, error] = std::from_chars(rest_.begin(), rest_.end(), shape.emplace_back());
      if (error != std::errc{}) fail("a size that fits 64 bits");
      rest_ = {end, rest_.end()};
      accept("L");  // Python 2 wrote this.
    }
    return shape;
  }

  std::string_view rest_;
};

// Removes the header from `bytes`.
Header take_header(std::string_view& bytes) {
  require_contents(bytes);
  if (!bytes.starts_with(kMagic))
    throw ModelError("this is not a .npy file: it is {}", recognize_file(bytes).value_or("of an unknown kind"));
  const auto take = [&](size_t count) {
    if (count > bytes.size()) throw ModelError("the file is truncated inside its header");
    const std::string_view taken = bytes.substr(0, count);
    bytes.remove_prefix(count);
    return taken;
  };
  const int version = static_cast<uint8_t>(take(kMagic.size() + 2)[kMagic.size()]);
  if (version < 1 || version > 3) throw ModelError("the .npy version is {}, but must be 1, 2 or 3", version);
  const std::string_view length_field = take(version == 1 ? 2 : 4);
  uint32_t length = 0;
  std::memcpy(&length, length_field.data(), length_field.size());
  return HeaderParser(take(length)).parse();
}

struct Item {
  DType type;
  int64_t bytes;
};

Item item_of(const Header& header, DType wanted) {
  const std::string_view code = header.code();
  if (code[0] == 'O') throw ModelError("the array holds pickled Python objects, which ortx never loads");
  int64_t width = 0;
  const auto [end, error] = std::from_chars(code.begin() + 1, code.end(), width);
  if (error == std::errc{} && end == code.end() && width > 0) {
    if (code[0] == 'U' || code[0] == 'S') return {DType::string, checked_multiply(width, code[0] == 'U' ? 4 : 1)};
    for (const DTypeInfo& type : all_dtypes())
      if (kNumPyTypes.contains(type.type) && kind_of(type.type) == code[0] && type.bits / 8 == width)
        return {type.type, width};
    const bool raw = code[0] == 'V' || code == "f1";
    if (raw && (kFixedSizeTypes - kNumPyTypes).contains(wanted) && width == ceil_div(bits_of(wanted), 8))
      return {wanted, width};
  }
  throw ModelError("the array's element type '{}' is not one of ONNX's", header.descr);
}

using Utf8 = std::codecvt<char32_t, char8_t, std::mbstate_t>;

std::string to_utf8(std::u32string_view text) {
  std::u8string result(4 * text.size(), 0);
  std::mbstate_t state{};
  const char32_t* read = nullptr;
  char8_t* written = nullptr;
  if (std::use_facet<Utf8>(std::locale::classic())
          .out(state, text.begin(), text.end(), read, result.data(), result.data() + result.size(), written) ==
      Utf8::error)
    throw ModelError("a string is not valid Unicode");
  return {result.data(), written};
}

// Empty if the text is not UTF-8.
std::optional<std::u32string> from_utf8(const std::string& text) {
  const std::u8string source(text.begin(), text.end());
  std::u32string result(text.size() + 1, 0);
  std::mbstate_t state{};
  const char8_t* read = nullptr;
  char32_t* written = nullptr;
  if (std::use_facet<Utf8>(std::locale::classic())
          .in(state, source.data(), source.data() + source.size(), read, result.data(), result.data() + result.size(),
              written) != Utf8::ok)
    return std::nullopt;
  return std::u32string(result.data(), written);
}

Tensor decode_strings(const Shape& shape, const std::byte* data, int64_t width, bool unicode) {
  Tensor tensor(DType::string, shape);
  for (std::string& text : tensor.strings()) {
    if (unicode) {
      std::u32string wide(width / 4, 0);
      std::memcpy(wide.data(), data, width);
      text = to_utf8(wide);
    } else {
      text.assign(reinterpret_cast<const char*>(data), width);
    }
    text.resize(text.find_last_not_of('\0') + 1);
    data += width;
  }
  return tensor;
}

std::shared_ptr<std::byte> swap_bytes(const std::byte* data, int64_t size, int64_t unit) {
  const Tensor swapped(DType::u8, {size});
  for (int64_t i = 0; i < size; i += unit) std::reverse_copy(data + i, data + i + unit, swapped.bytes() + i);
  return swapped.storage();
}

Tensor decode(const std::shared_ptr<std::byte>& file, size_t file_size, DType wanted) {
  std::string_view rest(reinterpret_cast<const char*>(file.get()), file_size);
  Header header = take_header(rest);
  const Item item = item_of(header, wanted);
  const int64_t size = checked_multiply(element_count(header.shape), item.bytes);
  if (size > std::ssize(rest))
    throw ModelError("the file is truncated: {}{} takes {} bytes, but {} follow the header", item.type,
                     describe(header.shape), size, rest.size());

  std::shared_ptr<std::byte> data(file, file.get() + (file_size - rest.size()));
  const char kind = header.code()[0];
  if (header.big_endian() && kind != 'S')
    data = swap_bytes(data.get(), size, kind == 'U' ? 4 : kind == 'c' ? item.bytes / 2 : item.bytes);
  if (header.fortran_order) std::ranges::reverse(header.shape);
  Tensor stored = item.type == DType::string ? decode_strings(header.shape, data.get(), item.bytes, kind == 'U')
                  : is_packed(item.type)     ? pack_codes(item.type, header.shape, data.get())
                                             : borrow_tensor(item.type, header.shape, data);
  if (!header.fortran_order) return stored;
  Ints reversed = iota(stored.rank());
  std::ranges::reverse(reversed);
  return gather_strided(stored, Layout::dense(stored.shape()).permuted(reversed));
}

const char* last_error(mz_zip_archive& archive) { return mz_zip_get_error_string(mz_zip_get_last_error(&archive)); }

Tensor read_member(mz_zip_archive& archive, const mz_zip_archive_file_stat& member, DType wanted) {
  const size_t size = member.m_uncomp_size;
  if (size > std::numeric_limits<int64_t>::max()) throw ModelError("its size overflows 64 bits");
  if (member.m_is_supported == 0) throw ModelError("it is encrypted, or compressed in a way that NumPy does not use");
  const Tensor bytes(DType::u8, {static_cast<int64_t>(size)});
  if (mz_zip_reader_extract_to_mem(&archive, member.m_file_index, bytes.bytes(), size, 0) == 0)
    throw ModelError("the archive is corrupt: {}", last_error(archive));
  return decode(bytes.storage(), size, wanted);
}

std::map<std::string, Tensor> read_archive(const MappedFile& file, const std::map<std::string, DType>& wanted) {
  require_contents(file.text());
  mz_zip_archive archive{};
  if (mz_zip_reader_init_mem(&archive, file.text().data(), file.size(), 0) == 0)
    throw ModelError("this is not an .npz file, or it is truncated: {}", last_error(archive));
  const std::unique_ptr<mz_zip_archive, mz_bool (*)(mz_zip_archive*)> owner(&archive, mz_zip_reader_end);
  std::map<std::string, Tensor> arrays;
  for (mz_uint i = 0; i < mz_zip_reader_get_num_files(&archive); ++i) {
    mz_zip_archive_file_stat member;
    if (mz_zip_reader_file_stat(&archive, i, &member) == 0)
      throw ModelError("the archive is corrupt: {}", last_error(archive));
    if (member.m_is_directory != 0) continue;
    // The name in `member` is cut at 511 bytes. The length that miniz gives counts the closing NUL.
    std::string name(mz_zip_reader_get_filename(&archive, i, nullptr, 0) - 1, '\0');
    mz_zip_reader_get_filename(&archive, i, name.data(), name.size() + 1);
    if (name.ends_with(".npy")) name.resize(name.size() - 4);
    const DType type = wanted.contains(name) ? wanted.at(name) : DType::undefined;
    arrays[name] = with_context([&] { return fmt::format("array \"{}\"", name); },
                                [&] { return read_member(archive, member, type); });
  }
  return arrays;
}

void write_array(const std::filesystem::path& path, std::string_view descr, const Shape& shape, std::string_view data) {
  std::string header = fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}{}), }}", descr,
                                   fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
  const bool is_short = header.size() < 65'000;
  const int64_t before = std::ssize(kMagic) + (is_short ? 4 : 6);
  header.resize(round_up(before + std::ssize(header) + 1, 64) - before, ' ');  // The data starts on 64 bytes.
  header.back() = '\n';
  const auto length = static_cast<uint32_t>(header.size());
  write_file(path, {kMagic,
                    {is_short ? "\1" : "\2", 2},
                    {reinterpret_cast<const char*>(&length), is_short ? 2U : 4U},
                    header,
                    data});
}

template <class Text>
void write_padded(const std::filesystem::path& path, std::string_view kind, const Shape& shape, std::span<Text> texts) {
  size_t width = 1;
  for (const Text& text : texts) width = std::max(width, text.size());
  Text data(width * texts.size(), 0);
  for (size_t i = 0; i < texts.size(); ++i) std::ranges::copy(texts[i], &data[i * width]);
  write_array(path, fmt::format("{}{}", kind, width), shape,
              {reinterpret_cast<const char*>(data.data()), data.size() * sizeof(data[0])});
}

void write_strings(const std::filesystem::path& path, const Tensor& tensor) {
  std::vector<std::u32string> texts;
  for (const std::string& text : tensor.strings()) {
    std::optional<std::u32string> wide = from_utf8(text);
    if (!wide) return write_padded(path, "|S", tensor.shape(), tensor.strings());
    texts.push_back(*std::move(wide));
  }
  write_padded<std::u32string>(path, "<U", tensor.shape(), texts);
}

}  // namespace

Tensor read_npy(const std::filesystem::path& path, DType wanted) {
  return with_context([&] { return path.string(); },
                      [&] {
                        const MappedFile file(path);
                        return decode(file.share(0), file.size(), wanted);
                      });
}

std::map<std::string, Tensor> read_npz(const std::filesystem::path& path, const std::map<std::string, DType>& wanted) {
  return with_context([&] { return path.string(); }, [&] { return read_archive(MappedFile(path), wanted); });
}

void write_npy(const std::filesystem::path& path, const Tensor& tensor) {
  const DType type = tensor.type();
  if (type == DType::string) return write_strings(path, tensor);
  if (!kNumPyTypes.contains(type)) {
    const DType wider = is_float(type) ? DType::f32 : is_signed_integer(type) ? DType::i8 : DType::u8;
    return write_npy(path, Tensor::of(wider, tensor.shape(), tensor.to<double>()));
  }
  write_array(path, fmt::format("{}{}{}", bits_of(type) == 8 ? '|' : '<', kind_of(type), bits_of(type) / 8),
              tensor.shape(), {reinterpret_cast<const char*>(tensor.bytes()), static_cast<size_t>(tensor.byte_size())});
}

}  // namespace ortx
