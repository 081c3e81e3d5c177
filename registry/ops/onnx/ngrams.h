#pragma once

#include <map>

#include "registry/op.h"

namespace ortx {

struct TfIdfVectorizer {
  static constexpr std::string_view kName = "TfIdfVectorizer";
  static constexpr int64_t kNoColumn = -1;

  // The pool is a trie whose root is node 0: a node and a token lead to the next node.
  std::map<std::pair<int64_t, int64_t>, int64_t> edges;
  Ints columns;                               // By node: where its n-gram is counted, if it is in the pool.
  std::map<std::string, int64_t> vocabulary;  // The token of each string of the pool.
  bool takes_strings = false;
  int64_t most_skipped = 0;
  bool counts_once = false;
  Tensor weights;  // By column.

  static TfIdfVectorizer bind(Attributes& attributes, int version);
  Types types(const Types& inputs) const;
  Shapes shapes(const Inputs& inputs) const;
  void reference(const Inputs& inputs, Outputs& outputs) const;
};

}  // namespace ortx
