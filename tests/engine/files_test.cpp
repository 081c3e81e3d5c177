#include <sys/stat.h>

#include "engine/files/atomic_write.h"
#include "engine/files/mapped_file.h"
#include "engine/files/npy.h"
#include "tests/properties/dice.h"
#include "tests/support/check.h"
#include "tests/support/scratch.h"

namespace ortx::test {
namespace {

using doctest::Contains;
using namespace std::string_view_literals;

struct Files : ScratchFolder {
  std::filesystem::path file = path() / "a.npy";

  Tensor read(std::string_view header, std::string_view data, DType wanted = DType::undefined) const {
    const std::string length{static_cast<char>(header.size()), 0};
    write_file(file, {"\x93NUMPY\1\0"sv, length, header, data});
    return read_npy(file, wanted);
  }
};

TEST_CASE_FIXTURE(Files, "npy: every type comes back with its values") {
  for (const DTypeInfo& type : all_dtypes())
    for (const Shape& shape : Shapes{{}, {3}, {0, 2}, {2, 40'000}}) {
      if (!kRealTypes.contains(type.type)) continue;
      INFO(type.name, describe(shape));
      const Tensor written = random(type.type, shape, 0.25, 1.75);
      write_npy(file, written);
      const Tensor back = read_npy(file);
      CHECK(back.shape() == shape);
      CHECK(back.to<double>() == written.to<double>());
      CHECK((back.type() == type.type || kNarrowTypes.contains(type.type) || type.type == DType::bf16));
    }
  for (const Tensor& texts : {strings({3}, {"", "naïve", "模型"}), strings({1}, {"\xff not UTF-8"})}) {
    write_npy(file, texts);
    CHECK(identical(read_npy(file), texts));
  }
}

TEST_CASE_FIXTURE(Files, "npy: other spellings") {
  CHECK(identical(read(R"({"shape":(2L,3L),"fortran_order":True,"descr":">i2"})", "\0\1\0\4\0\2\0\5\0\3\1\0"sv),
                  tensor(DType::i16, {2, 3}, {1, 2, 3, 4, 5, 256})));
  CHECK(identical(read("{'descr': '|b1', 'shape': (2,)}", "\0\xff"sv), tensor(DType::boolean, {2}, {0, 1})));
  CHECK(identical(read("{'descr': '<V2', 'shape': ()}", "\xc0\x3f", DType::bf16), tensor(DType::bf16, {}, {1.5})));
  CHECK(identical(read("{'descr': '<V1', 'shape': (3,)}", "\1\x0f\7", DType::i4), tensor(DType::i4, {3}, {1, -1, 7})));
}

TEST_CASE_FIXTURE(Files, "npy: bad files are refused") {
  const std::pair<const char*, const char*> cases[] = {
      {"{'descr': '|O', 'shape': (1,)}", "pickled"},
      {"{'descr': [('a', '<f4')], 'shape': (1,)}", "structured"},
      {"{'descr': '<M8[s]', 'shape': (1,)}", "element type"},
      {"{'descr': '<V2', 'shape': (1,)}", "element type"},
      {"{'descr': '<f4', 'shape': (2,)}", "truncated"},
      {"{'descr': '<f4', 'shape': (-1,)}", "negative"},
      {"{'descr': '<f8', 'shape': (4294967296, 1073741824)}", "overflow"},
      {"{'descr': '<f4', 'shape': (99999999999999999999,)}", "64 bits"},
      {"{'descr': '<f4'}", "shape"},
      {"{'descr': '<f4', 'shape': (1,", "corrupt"},
  };
  for (const auto& bad : cases) CHECK_THROWS_WITH_AS(read(bad.first, "1234"), Contains(bad.second), ModelError);
  CHECK_THROWS_WITH_AS(read_npz(file), Contains("not an .npz"), ModelError);
}

TEST_CASE_FIXTURE(Files, "npy: a damaged file is read or refused") {
  Dice dice(0);
  int refused = 0;
  for (const Tensor& original : {floats({2, 1}, {1, 2}), strings({2}, {"a", "bc"})}) {
    write_npy(file, original);
    const std::string whole(MappedFile(file).text());
    for (int i = 0; i < 500; ++i) {
      std::string bytes = whole.substr(0, dice.one_in(4) ? dice.between(1, std::ssize(whole)) : whole.size());
      dice.pick_from(bytes) = dice.pick_from("0129-,()'<>USVb\xff");
      write_file(file, {bytes});
      try {
        CHECK(read_npy(file).size() <= std::ssize(bytes));
      } catch (const ModelError&) {
        ++refused;
      }
    }
  }
  CHECK(refused > 100);
}

TEST_CASE_FIXTURE(Files, "a failed write leaves nothing behind") {
  std::filesystem::create_directories(file / "in the way");
  CHECK_THROWS_WITH_AS(write_file(file, {"text"}), Contains("cannot write"), ModelError);
  CHECK(std::distance(std::filesystem::directory_iterator(path()), {}) == 1);
}

TEST_CASE_FIXTURE(Files, "a mapping keeps its contents when the file is replaced") {
  const std::string before(1 << 20, 'a');
  write_file(file, {before});
  const MappedFile mapped(file);
  write_file(file, {"short"});
  CHECK(mapped.text().compare(before) == 0);
  CHECK(MappedFile(file).size() == 5);
}

TEST_CASE_FIXTURE(Files, "a pipe that nobody writes to is empty") {
  REQUIRE(::mkfifo(file.c_str(), 0600) == 0);
  CHECK_THROWS_WITH_AS(read_npy(file), Contains("empty"), ModelError);
}

}  // namespace
}  // namespace ortx::test
