// Strings live on the host, so these have no kernels.
#include <re2/re2.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <set>

#include "registry/op.h"

namespace ortx {
namespace {

// Changes each code point by Unicode's simple case mapping, which is the same in every locale.
std::string with_case(const std::string& text, utf8proc_int32_t (*change)(utf8proc_int32_t)) {
  const auto* bytes = reinterpret_cast<const utf8proc_uint8_t*>(text.data());
  std::string result;
  for (utf8proc_ssize_t at = 0; at < std::ssize(text);) {
    utf8proc_int32_t code = 0;
    const utf8proc_ssize_t used = utf8proc_iterate(bytes + at, std::ssize(text) - at, &code);
    if (used < 0) throw ModelError("a string is not UTF-8 at byte {}", at);
    std::array<utf8proc_uint8_t, 4> encoded{};
    result.append(encoded.begin(), encoded.begin() + utf8proc_encode_char(change(code), encoded.data()));
    at += used;
  }
  return result;
}

struct StringNormalizer {
  static constexpr std::string_view kName = "StringNormalizer";
  enum class Change : uint8_t { none, lower, upper };

  Change change;
  bool case_sensitive;
  std::set<std::string> stopwords;

  static StringNormalizer bind(Attributes& attributes, int) {
    attributes.ignore("locale");
    StringNormalizer op{attributes.choice<Change>("case_change_action", {"NONE", "LOWER", "UPPER"}),
                        attributes.flag("is_case_sensitive")};
    for (const std::string& word : attributes.get<Strings>("stopwords", {})) op.stopwords.insert(op.comparable(word));
    return op;
  }
  std::string comparable(const std::string& word) const {
    return case_sensitive ? word : with_case(word, utf8proc_tolower);
  }
  Types types(const Types&) const { return {DType::string}; }
  Tensors evaluate(const Inputs& inputs) const {
    Shape shape = inputs.shape(0);
    if (shape.size() != 1 && (shape.size() != 2 || shape[0] != 1))
      throw ModelError("X has shape {}, but must have [C] or [1,C]", describe(shape));
    Strings kept;
    for (const std::string& word : inputs[0].strings()) {
      if (stopwords.contains(comparable(word))) continue;
      kept.push_back(change == Change::none
                         ? word
                         : with_case(word, change == Change::lower ? utf8proc_tolower : utf8proc_toupper));
    }
    shape.back() = std::max<int64_t>(std::ssize(kept), 1);
    const Tensor y(DType::string, shape);
    std::ranges::move(kept, y.strings().begin());
    return {y};
  }
};

struct StringConcat {
  static constexpr std::string_view kName = "StringConcat";

  static StringConcat bind(Attributes&, int) { return {}; }
  Types types(const Types&) const { return {DType::string}; }
  Shapes shapes(const Inputs& inputs) const { return {broadcast_shapes(inputs.shape(0), inputs.shape(1))}; }
  void reference(const Inputs& inputs, Outputs& outputs) const {
    const Tensor& y = outputs[0];
    for (const Tensor& part : inputs.all()) {
      const Layout layout = Layout::dense(part.shape()).broadcast(y.shape());
      for (int64_t i = 0; i < y.size(); ++i) y.strings()[i] += part.strings()[layout.offset_of(i)];
    }
  }
};

struct StringSplit {
  static constexpr std::string_view kName = "StringSplit";
  static constexpr std::string_view kWhitespace = " \t\n\v\f\r";
  std::string delimiter;
  int64_t most_splits;  // Negative for no limit.

  static StringSplit bind(Attributes& attributes, int) {
    return {attributes.get<std::string>("delimiter", {}), attributes.get<int64_t>("maxsplit", -1)};
  }
  // As in ONNX's tests, an empty string has no pieces even with a delimiter.
  Strings split(std::string_view text) const {
    const bool at_spaces = delimiter.empty();
    if (at_spaces) text = text.substr(0, text.find_last_not_of(kWhitespace) + 1);
    Strings pieces;
    for (size_t begin = 0, end = 0; !text.empty() && end != std::string_view::npos; begin = end + delimiter.size()) {
      if (at_spaces) begin = text.find_first_not_of(kWhitespace, begin);
      end = std::ssize(pieces) == most_splits ? std::string_view::npos
            : at_spaces                       ? text.find_first_of(kWhitespace, begin)
                                              : text.find(delimiter, begin);
      pieces.emplace_back(text.substr(begin, end - begin));
    }
    return pieces;
  }
  Types types(const Types&) const { return {DType::string, DType::i64}; }
  Tensors evaluate(const Inputs& inputs) const {
    std::vector<Strings> rows;
    Ints counts;
    for (const std::string& text : inputs[0].strings()) counts.push_back(std::ssize(rows.emplace_back(split(text))));
    Shape shape = inputs.shape(0);
    shape.push_back(counts.empty() ? 0 : std::ranges::max(counts));
    const Tensor y(DType::string, shape);
    for (int64_t i = 0; i < std::ssize(rows); ++i) std::ranges::move(rows[i], y.strings().begin() + i * shape.back());
    return {y, Tensor::of(DType::i64, inputs.shape(0), counts)};
  }
};

struct RegexFullMatch {
  static constexpr std::string_view kName = "RegexFullMatch";
  std::shared_ptr<const RE2> pattern;

  static RegexFullMatch bind(Attributes& attributes, int) {
    auto pattern = std::make_shared<const RE2>(attributes.require<std::string>("pattern"), RE2::Quiet);
    if (!pattern->ok()) throw ModelError("the pattern is not valid RE2: {:?}", pattern->error());
    return {std::move(pattern)};
  }
  Types types(const Types&) const { return {DType::boolean}; }
  Shapes shapes(const Inputs& inputs) const { return {inputs.shape(0)}; }
  void reference(const Inputs& inputs, Outputs& outputs) const {
    for (int64_t i = 0; i < inputs[0].size(); ++i)
      outputs[0].set<int64_t>(i, RE2::FullMatch(inputs[0].strings()[i], *pattern) ? 1 : 0);
  }
};

}  // namespace

ORTX_OP(StringNormalizer, "StringNormalizer", {10});
ORTX_OP(StringConcat, "StringConcat", {20});
ORTX_OP(StringSplit, "StringSplit", {20});
ORTX_OP(RegexFullMatch, "RegexFullMatch", {20});

}  // namespace ortx
