// RNN, GRU, LSTM, Attention and RotaryEmbedding.
#include <cmath>

#include "tests/support/check.h"

namespace ortx::test {
namespace {

using enum DType;
using Attrs = std::vector<Attribute>;

Attribute identities(size_t count) { return {"activations", Strings(count, "Affine")}; }
Tensor column(const Doubles& values) { return floats({1, std::ssize(values), 1}, values); }

struct Layer {
  DType type;
  int64_t gates;
  int64_t directions;
  int64_t steps;
  int64_t batch;
  int64_t hidden;
};

// With every optional input, and sequences of many lengths.
OpCase random_layer(const std::string& name, const Layer& layer, Attrs attributes = {}) {
  const auto [type, gates, directions, steps, batch, hidden] = layer;
  const double limit = 1 / std::sqrt(static_cast<double>(hidden));
  const Shape state{directions, batch, hidden};
  if (directions == 2) attributes.push_back({"direction", "bidirectional"});
  Tensor lengths = random(i32, {batch}, 0, static_cast<double>(steps));
  lengths.set(0, steps);
  OpCase result{.name = name,
                .attributes = attributes,
                .inputs = {random(type, {steps, batch, 8}), random(type, {directions, gates * hidden, 8}, -0.5, 0.5),
                           random(type, {directions, gates * hidden, hidden}, -limit, limit),
                           random(type, {directions, 2 * gates * hidden}), lengths, random(type, state)},
                .output_count = gates == 4 ? 3U : 2U,
                .constant_inputs = {1, 2, 3}};
  if (gates == 4)
    result.inputs.insert(result.inputs.end(), {random(type, state), random(type, {directions, 3 * hidden})});
  return result;
}

TEST_CASE("RNN") {
  // With the identity as its activation, h = x + 10 h.
  const Tensor x = floats({3, 1, 1}, {1, 2, 3});
  const Tensor w = column({1});
  const Tensor r = column({10});
  const auto y = [](const Doubles& values) { return floats({3, 1, 1, 1}, values); };
  const Attribute reverse{"direction", "reverse"};
  check_cases(
      "RNN",
      {{"forward", 7, {identities(1)}, {x, w, r}, {y({1, 12, 123}), column({123})}},
       {"a short sequence, reversed",
        14,
        {identities(1), reverse},
        {x, w, r, {}, tensor(i32, {1}, {2})},
        {y({21, 2, 0}), column({21})}},
       {"both biases and a state",
        22,
        {identities(1), {"clip", 500.0}},
        {x, w, r, floats({1, 2}, {1, 2}), {}, column({1})},
        {y({14, 145, 500})}},
       {"batch first",
        14,
        {identities(1), {"layout", 1}},
        {floats({2, 2, 1}, {1, 2, 3, 4}), w, r},
        {floats({2, 2, 1, 1}, {1, 12, 3, 34}), floats({2, 1, 1}, {12, 34})}},
       {"tanh by default", 1, {{"hidden_size", 1}}, {column({0.5}), w, r}, {floats({1, 1, 1, 1}, {std::tanh(0.5)})}},
       {"no steps", 22, {}, {floats({0, 1, 1}, {}), w, r}, {floats({0, 1, 1, 1}, {}), column({0})}},
       random_layer("wide", {f32, 1, 2, 4, 3, 300}),
       {.name = "a length", .inputs = {x, w, r, {}, tensor(i32, {1}, {4})}, .error = "length is out of range"},
       {.name = "hidden_size", .attributes = {{"hidden_size", 2}}, .inputs = {x, w, r}, .error = "hidden_size is 2"},
       {.name = "W", .inputs = {x, column({1, 2}), r}, .error = "must be [1,1,1]"},
       {.name = "an activation",
        .attributes = {{"activations", Strings{"Swish"}}},
        .inputs = {x, w, r},
        .error = "not an activation"}});
}

TEST_CASE("The recurrent activations") {
  struct Expected {
    std::string name;
    double of_minus_one;  // With alpha 2 and beta 3.
    double of_three;
  };
  for (const Expected& e : {Expected{"Relu", 0, 3},
                            {"Sigmoid", 1 / (1 + std::exp(1)), 1 / (1 + std::exp(-3))},
                            {"Affine", 1, 9},
                            {"LeakyRelu", -2, 3},
                            {"ThresholdedRelu", 0, 3},
                            {"ScaledTanh", 2 * std::tanh(-3), 2 * std::tanh(9)},
                            {"HardSigmoid", 1, 1},
                            {"Elu", 2 * std::expm1(-1), 3},
                            {"Softsign", -0.5, 0.75},
                            {"Softplus", std::log1p(std::exp(-1)), std::log1p(std::exp(3))}})
    check_op("RNN",
             {e.name,
              22,
              {{"activations", Strings{e.name}}, {"activation_alpha", Doubles{2}}, {"activation_beta", Doubles{3}}},
              {column({-1, 3}), column({1}), column({0})},
              {floats({1, 1, 2, 1}, {e.of_minus_one, e.of_three})}});
}

TEST_CASE("GRU") {
  // z = 0.25 and r = 0.5. The candidate is 3 + (r * 2) * 10 + 4, or with linear_before_reset 3 + r * (2 * 10 + 4).
  const Tensors inputs{column({1}), column({0.25, 0.5, 3}), column({0, 0, 10}), floats({1, 6}, {0, 0, 0, 0, 0, 4}), {},
                       column({2})};
  const Attribute linear{"linear_before_reset", 1};
  check_cases("GRU", {{"reset first", 22, {identities(2)}, inputs, {floats({1, 1, 1, 1}, {0.75 * 17 + 0.5})}},
                      {"linear first", 3, {identities(2), linear}, inputs, {floats({1, 1, 1, 1}, {0.75 * 15 + 0.5})}},
                      random_layer("an odd size", {f32, 3, 2, 6, 19, 37}),
                      random_layer("as PyTorch exports it", {f16, 3, 1, 5, 2, 128}, {linear})});
}

TEST_CASE("LSTM") {
  // With c = 10: i = 1 + 0.1 c = 2 and f = 3 + 0.2 c = 5, so c = 5 * 10 + 2 * 4; then o = 2 + 0.5 c.
  const Tensors inputs{column({1}), column({1, 2, 3, 4}), column({0, 0, 0, 0}),           {}, {},
                       {},          column({10}),         floats({1, 3}, {0.1, 0.5, 0.2})};
  const auto results = [](double h, double c) { return Tensors{floats({1, 1, 1, 1}, {h}), column({h}), column({c})}; };
  const Attrs unusual{{"activations", Strings{"HardSigmoid", "Softsign", "Tanh", "Sigmoid", "Elu", "ScaledTanh"}},
                      {"activation_alpha", Doubles{0.3, 0.5}},
                      {"clip", 1.5}};
  check_cases("LSTM", {{"gate order and peepholes", 22, {identities(3)}, inputs, results(31 * 58, 58)},
                       {"input_forget", 7, {identities(3), {"input_forget", 1}}, inputs, results(-2, -2)},
                       random_layer("a tagger's layer", {f16, 4, 2, 7, 32, 256}),
                       random_layer("one sequence", {f32, 4, 1, 33, 1, 100}, {{"direction", "reverse"}}),
                       random_layer("more sequences than clusters hold", {f32, 4, 2, 3, 70, 20}, unusual),
                       random_layer("beyond a cluster", {f32, 4, 1, 3, 3, 260}),
                       random_layer("doubles", {f64, 4, 1, 4, 2, 6})});
}

TEST_CASE("Attention") {
  // Queries of zeros weigh every key that they see alike.
  const Tensor q = full(f32, {1, 1, 2, 1}, 0);
  const auto tokens = [](const Doubles& values) { return floats({1, 1, std::ssize(values), 1}, values); };
  const Tensor v = tokens({3, 6, 12});
  const Attribute causal{"is_causal", 1};
  const Attrs grouped{{"q_num_heads", 6}, {"kv_num_heads", 2}, causal};
  const Tensors small{random(f32, {2, 4, 5, 8}), random(f32, {2, 2, 7, 8}), random(f32, {2, 2, 7, 6}),
                      random(f32, {5, 7})};
  check_cases(
      "Attention",
      {{"plain", 23, {}, {q, v, v}, {tokens({7, 7})}},
       {"scaled", 23, {{"scale", std::log(3)}}, {tokens({1}), tokens({0, 1}), tokens({4, 8})}, {tokens({7})}},
       {"causal", 23, {causal}, {q, v, v}, {tokens({3, 4.5})}},
       {"causal after a past",
        23,
        {causal},
        {q, tokens({6, 12}), tokens({6, 12}), {}, tokens({3}), tokens({3})},
        {tokens({4.5, 7}), v, v}},
       {"a query with no key", 23, {}, {q, v, v, tensor(boolean, {2, 3}, {1, 0, 1, 0, 0, 0})}, {tokens({7.5, 0})}},
       {"a short mask", 24, {}, {q, v, v, full(f32, {2, 2}, 0)}, {tokens({4.5, 4.5})}},
       {"nonpad_kv_seqlen", 24, {}, {q, v, v, {}, {}, {}, Tensor::ints({1})}, {tokens({3, 3})}},
       {"grouped heads of rank 3",
        23,
        grouped,
        {random(f16, {2, 130, 384}), random(f16, {2, 130, 128}), random(f16, {2, 130, 128})}},
       {.name = "heads",
        .inputs = {full(f32, {1, 3, 1, 1}, 0), full(f32, {1, 2, 1, 1}, 0), full(f32, {1, 2, 1, 1}, 0)},
        .error = "do not fit"},
       {.name = "the mask", .inputs = {q, v, v, full(f32, {3, 3}, 0)}, .error = "does not broadcast"}});
  for (const int mode : {0, 1, 2, 3})
    check_op("Attention",
             {"the scores", 23, {{"qk_matmul_output_mode", mode}, {"softcap", 0.5}, causal}, small, {}, 4});
}

TEST_CASE("RotaryEmbedding") {
  // The first pair makes a quarter turn, and the second a half turn.
  const Tensor x = floats({1, 1, 1, 4}, {1, 2, 3, 4});
  const Tensor cosines = floats({1, 1, 2}, {0, -1});
  const Tensor sines = floats({1, 1, 2}, {1, 0});
  const Attribute interleaved{"interleaved", 1};
  const auto table = [](DType type, const Shape& shape, int64_t pairs) {
    return Tensors{random(type, shape), random(type, {50, pairs}), random(type, {50, pairs}),
                   random(i64, {2, 9}, 0, 49)};
  };
  check_cases("RotaryEmbedding",
              {{"halves", 23, {}, {x, cosines, sines}, {floats({1, 1, 1, 4}, {-3, -2, 1, -4})}},
               {"interleaved", 23, {interleaved}, {x, cosines, sines}, {floats({1, 1, 1, 4}, {-2, 1, -3, -4})}},
               {"partial, by position",
                23,
                {{"rotary_embedding_dim", 2}, {"num_heads", 1}},
                {floats({1, 1, 3}, {1, 2, 3}), floats({2, 1}, {1, 0}), floats({2, 1}, {0, 1}), int64s({1, 1}, {1})},
                {floats({1, 1, 3}, {-2, 1, 3})}},
               {"angles shared by the batch",
                23,
                {},
                {random(f16, {2, 3, 9, 64}), random(f16, {1, 9, 32}), random(f16, {1, 9, 32})}},
               {"rank 3, partial", 23, {{"num_heads", 3}, {"rotary_embedding_dim", 16}}, table(f32, {2, 9, 84}, 8)},
               {"interleaved vectors", 23, {interleaved}, table(bf16, {2, 3, 9, 32}, 16)},
               {.name = "a position",
                .inputs = {x, cosines.reshaped({1, 2}), sines.reshaped({1, 2}), int64s({1, 1}, {1})},
                .error = "out of range"},
               {.name = "an odd size",
                .attributes = {{"rotary_embedding_dim", 3}},
                .inputs = {x, cosines, sines},
                .error = "must be even"}});
}

}  // namespace
}  // namespace ortx::test
