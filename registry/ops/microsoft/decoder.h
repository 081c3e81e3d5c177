#pragma once

#include <array>

#include "registry/op.h"

namespace ortx {

// Each sequence of the batch has its own length, which is data: its new tokens go behind those it has in the cache.
struct GroupQueryAttention {
  static constexpr std::string_view kName = "GroupQueryAttention";
  enum Input : uint8_t {
    kQuery,
    kKey,
    kValue,
    kPastKey,
    kPastValue,
    kLastPositions,
    kTotalLength,
    kCosines,
    kSines,
    kPositions,
    kScoreBias,
    kSinks,
    kKeyScale,
    kValueScale,
    kQueryNorm,
    kKeyNorm,
    kQueryLengths
  };
  enum class Scores : uint8_t { none, before_softmax, after_softmax };

  int64_t heads;
  int64_t kv_heads;
  double scale;
  double softcap;
  bool causal;
  int64_t window;  // How many keys a query sees, its own included. Negative for all.
  bool rotates;
  bool interleaved;
  bool smooth;  // The softmax has one more score, 0 unless kSinks gives it, that belongs to no value.
  Scores scores;
  std::array<double, 2> epsilons;  // For the query and the key.

  static GroupQueryAttention bind(Attributes& attributes, int version);
  static Traits traits() { return {.shape_inputs = {kTotalLength}}; }
  Types types(const Types& inputs) const;
  // With an empty key and value, the past is another layer's present, and has the new tokens already.
  static bool shares_cache(const Inputs& inputs);
  ValueIds decompose(Decomposer& graph) const;
};

}  // namespace ortx
