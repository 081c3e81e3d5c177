#pragma once

#include "registry/rewrites/editor.h"

namespace ortx {

// Rules for Editor::apply.
std::optional<ValueId> recognize_attention(Editor& editor, const Node& node);
std::optional<ValueId> share_grouped_heads(Editor& editor, const Node& node);
std::optional<ValueId> pack_attention_mask(Editor& editor, const Node& node);
std::optional<ValueId> keep_weights_packed(Editor& editor, const Node& node);
std::optional<ValueId> recognize_norm(Editor& editor, const Node& node);
std::optional<ValueId> recognize_group_norm(Editor& editor, const Node& node);
std::optional<ValueId> recognize_gelu(Editor& editor, const Node& node);
std::optional<ValueId> rotate_halves_in_place(Editor& editor, const Node& node);

// EmbedLayerNormalization reads int64 ids itself, in place of a Cast to int32.
void read_wide_ids(Graph& graph, const Pass& pass);

// Products of one input with several weights, such as Q, K and V, become one product and slices of it.
void merge_sibling_products(Graph& graph, const Pass& pass);

// A norm between two products in 16 bits gives its scale and shift to the weights of the second.
void fold_norms(Graph& graph, const Pass& pass);

// The passes for quantised models, in quantized/. Each file says what its pass does.
std::optional<ValueId> keep_codes(Editor& editor, const Node& node);
std::optional<ValueId> multiply_codes(Editor& editor, const Node& node);
std::optional<ValueId> drop_zero_points(Editor& editor, const Node& node);
std::optional<ValueId> recognize_quantized_attention(Editor& editor, const Node& node);
void attach_quantizers(Graph& graph, const Pass& pass);
void fold_scales(Graph& graph, const Pass& pass);
void merge_quantized_siblings(Graph& graph, const Pass& pass);
// A Concat that starts with all the inputs of an earlier one takes that one's result in their place.
void nest_concats(Graph& graph, const Pass& pass);

// Moves element-wise nodes up past the reshapes and transposes that part them from a Conv or MatMul.
void hoist_elementwise(Graph& graph, const Pass& pass);

// Gathers element-wise nodes, and the Conv or MatMul that feeds them, into Fused nodes.
void fuse_elementwise(Graph& graph, const Pass& pass);

// Gathers the two products of a gated MLP into JoinedProducts, and so too a norm and the products behind it, if it is
// folded or in a decoder's step.
void join_products(Graph& graph, const Pass& pass);
// Makes one node of a squeeze-and-excitation block, where a kernel claims it. Its parts have been fused already.
void recognize_squeeze_excite(Graph& graph, const Pass& pass);

}  // namespace ortx
