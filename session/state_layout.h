// Which of a model's inputs and outputs carry state from one step to the next, and which say how far it has come.
#pragma once

#include "engine/graph/model.h"

namespace ortx {

// An output that is the next step's input.
struct Carry {
  enum class Kind : uint8_t {
    plain,    // Not a KV cache: the state of an RNN, say.
    growing,  // A KV cache that each step makes longer.
    roomy,    // The same to its user, but GroupQueryAttention also takes it with room to spare, and appends in place.
    fixed,    // A KV cache whose shape is its capacity, such as that of TensorScatter.
  };
  size_t output;
  size_t input;
  Kind kind = Kind::plain;
  std::optional<size_t> length_axis;  // Of a KV cache.
  std::optional<int64_t> head_size;   // Of a KV cache, where the graph tells it.
};

// In a merged decoder, the branch with a cache gives an empty stand-in for the encoder's, which stays as it was.
inline bool is_stand_in(const Carry& carry, const Value& result) {
  return carry.kind != Carry::Kind::plain && result.is_tensor() && result.tensor().size() == 0;
}

// An input of a decoder whose value follows from the tokens so far.
struct Counter {
  enum class Kind : uint8_t { mask, positions, past_length, total_length, last_position, cache_branch };
  size_t input;
  Kind kind;
};

struct StateLayout {
  std::vector<Carry> carries;
  std::vector<Counter> counters;
  std::optional<size_t> sequence;  // The input with a step's new tokens, or their embeddings.
  std::optional<size_t> logits;    // The output that scores the next token, if `sequence` holds tokens.
  // The mask or number that gives GroupQueryAttention its total length, if the capacity may stand in for that length.
  std::optional<size_t> paddable;

  const Carry* carry_from(size_t output) const;
  const Carry* carry_into(size_t input) const;
  const Counter* counter_at(size_t input) const;
  bool has_caches() const;
};

// The `present*` outputs with their `past*` inputs, by name alone, and so all of the plain kind.
std::vector<Carry> pair_caches(const Model& model);

// Each pair names an output and then an input. `present*` and `past*` pair by themselves. Throws ModelError for a pair
// that the model does not have, or whose types differ.
using NamedCarries = std::vector<std::pair<std::string, std::string>>;
StateLayout find_state(const Model& model, const NamedCarries& named = {});

}  // namespace ortx
