#pragma once

#include "engine/graph/graph.h"

namespace ortx::test {

inline constexpr int64_t kElasticWidth = 16;

// A random graph for one float32 input of [batch, tokens, kElasticWidth], at any batch and length. Its layers compute
// with those sizes as exporters' graphs do.
Graph elastic_graph(uint64_t seed, int layers);

}  // namespace ortx::test
