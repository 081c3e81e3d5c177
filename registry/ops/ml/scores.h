// What the models of ai.onnx.ml share: features in, and scores and labels out. The specification leaves much of this
// open, and converters write what ONNX Runtime does.
#pragma once

#include "registry/op.h"

namespace ortx {

inline constexpr std::string_view kMlDomain = "ai.onnx.ml";

// Input i as [samples, features] in `type`. A vector is one sample.
ValueId feature_rows(Decomposer& graph, DType type, size_t i = 0);

// A list attribute as a vector. An absent one is empty.
Tensor float_list(Attributes& attributes, std::string_view name);
Tensor string_list(const Strings& values);
// The one of the two attributes that the node has, as a vector.
Tensor integers_or_strings(Attributes& attributes, std::string_view integers, std::string_view strings);

// In the order of TreeEnsemble's numbers.
enum class PostTransform : uint8_t { none, softmax, logistic, softmax_zero, probit };
PostTransform bind_post_transform(Attributes& attributes);
ValueId post_transformed(Decomposer& graph, PostTransform transform, ValueId scores);

// The scores of two classes from that of the second, [samples, 1]: a probability, or else a margin around 0.
ValueId both_classes(Decomposer& graph, PostTransform transform, ValueId score, bool is_probability);

// The label of each row's first highest score.
ValueId best_label(Decomposer& graph, const Tensor& labels, ValueId scores);
// The second label where `score`, [samples, 1], is above the threshold, and the first elsewhere.
ValueId binary_label(Decomposer& graph, const Tensor& labels, ValueId score, double threshold);

}  // namespace ortx
