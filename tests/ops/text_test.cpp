#include "tests/support/check.h"

namespace ortx::test {
namespace {

// Two unigrams and two bigrams, counted in columns 3, 2, 1 and 0.
std::vector<Attribute> ngrams(const char* mode, int64_t skips,
                              Attribute pool = {"pool_int64s", Ints{1, 2, 1, 2, 2, 2}}) {
  return {{"mode", mode},
          {"max_skip_count", skips},
          {"min_gram_length", 1},
          {"max_gram_length", 2},
          {"ngram_counts", Ints{0, 2}},
          {"ngram_indexes", Ints{3, 2, 1, 0}},
          {"weights", Doubles{1, 10, 100, 1000}},
          std::move(pool)};
}

TEST_CASE("TfIdfVectorizer") {
  const Tensor tokens = int64s({4}, {1, 2, 2, 7});
  const Attribute words{"pool_strings", Strings{"a", "b", "a", "b", "b", "b"}};
  check_cases(
      "TfIdfVectorizer",
      {{"skips do not count a token again", 9, ngrams("TF", INT64_MAX), {tokens}, {floats({4}, {1, 2, 2, 1})}},
       {"weights follow the pool", 9, ngrams("TFIDF", 0), {tokens}, {floats({4}, {1000, 100, 20, 1})}},
       {"IDF", 9, ngrams("IDF", 1), {tokens}, {floats({4}, {1000, 100, 10, 1})}},
       {"strings", 9, ngrams("TF", 0, words), {strings({1, 3}, {"a", "b", "c"})}, {floats({1, 4}, {0, 1, 1, 1})}},
       {"empty rows", 9, ngrams("TF", 0), {int64s({1, 0}, {})}, {floats({1, 4}, {0, 0, 0, 0})}},
       {"many rows", 9, ngrams("TFIDF", 3), {random(DType::i32, {300, 40}, 0, 3)}},
       {.name = "half a bigram",
        .attributes = ngrams("TF", 0, {"pool_int64s", Ints{1, 2, 3}}),
        .inputs = {tokens},
        .error = "multiple of 2"}});
}

TEST_CASE("string operators") {
  check_cases("StringNormalizer",
              {{"beyond ASCII",
                10,
                {{"case_change_action", "UPPER"}, {"stopwords", Strings{"ÉTÉ"}}},
                {strings({1, 3}, {"été", "да", "a"})},
                {strings({1, 2}, {"ДА", "A"})}},
               {"nothing left", 10, {{"stopwords", Strings{"a"}}}, {strings({1}, {"A"})}, {strings({1}, {""})}},
               {.name = "not UTF-8", .inputs = {strings({1}, {"a\xff"})}, .error = "not UTF-8"}});
  check_cases("StringConcat", {{"broadcast",
                                20,
                                {},
                                {strings({2, 1}, {"a", ""}), strings({2}, {"x", "y"})},
                                {strings({2, 2}, {"ax", "ay", "x", "y"})}}});
  check_cases("StringSplit", {{"whitespace",
                               20,
                               {{"maxsplit", 1}},
                               {strings({3}, {" a\t b c ", "  ", "d"})},
                               {strings({3, 2}, {"a", "b c", "", "", "d", ""}), int64s({3}, {2, 0, 1})}},
                              {"a long delimiter",
                               20,
                               {{"delimiter", "--"}},
                               {strings({}, {"--a---b--"})},
                               {strings({4}, {"", "a", "-b", ""}), int64s({}, {4})}}});
  check_cases(
      "RegexFullMatch",
      {{"RE2's syntax",
        20,
        {{"pattern", R"((?i)\pL+)"}},
        {strings({3}, {"Ωa", "a1", std::string(1 << 20, 'a')})},
        {tensor(DType::boolean, {3}, {1, 0, 1})}},
       {.name = "broken", .attributes = {{"pattern", "("}}, .inputs = {strings({1}, {""})}, .error = "not valid RE2"}});
}

}  // namespace
}  // namespace ortx::test
