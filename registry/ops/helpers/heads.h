// Steps that ONNX Runtime's attention operators share. Heads are [batch, heads, tokens, width].
#pragma once

#include "registry/ops/internal/scaled_attention.h"

namespace ortx {

// From and to [batch, tokens, heads * width].
ValueId split_heads(Decomposer& graph, ValueId x, int64_t heads);
ValueId merge_heads(Decomposer& graph, ValueId x);

// `attribute`, or the usual scale if that is 0.
double attention_scale(const Decomposer& graph, double attribute, ValueId query);

// What `attention` takes the softmax of, in float32, for the operators that give it as an output.
ValueId attention_scores(Decomposer& graph, const ScaledAttention& attention, ValueId query, ValueId key, ValueId bias);

// Input i in float32, checked to broadcast to `scores`; or nothing if it is omitted.
ValueId attention_bias(Decomposer& graph, size_t i, const Shape& scores);

}  // namespace ortx
