#include "registry/rewrites/rewrites.h"

#include <algorithm>

#include "engine/sizes/trace.h"
#include "registry/ops/internal/quantized.h"
#include "registry/rewrites/passes.h"

namespace ortx {
namespace {

struct NamedPass {
  std::string_view name;
  void (*run)(Graph&, const Pass&);
};

template <auto Rule>
void apply_rule(Graph& graph, const Pass& pass) {
  Editor::apply(graph, pass, Rule);
}

// Most models have nothing for these passes to do, and are spared a rebuilding of their graph by each.
template <auto Run>
void if_quantized(Graph& graph, const Pass& pass) {
  const auto is_code = [](const ValueInfo& value) { return kCodeTypes.contains(value.type.element); };
  if (std::ranges::any_of(graph.values, is_code)) Run(graph, pass);
}

// A pass that wants an operator whole goes before "decompose".
constexpr auto kPasses = std::to_array<NamedPass>({
    {"specialize", [](Graph&, const Pass&) {}},  // Done by now. It is listed so that its result can be dumped.
    {"decompose", [](Graph& graph, const Pass& pass) { decompose(graph, pass.ask_kernels); }},
    {"embedding-ids", read_wide_ids},
    {"norms", apply_rule<recognize_norm>},
    {"group-norms", apply_rule<recognize_group_norm>},
    {"gelu", apply_rule<recognize_gelu>},
    {"keep-codes", if_quantized<apply_rule<keep_codes>>},
    {"attention", apply_rule<recognize_attention>},
    {"grouped-heads", apply_rule<share_grouped_heads>},
    {"rotary", apply_rule<rotate_halves_in_place>},
    {"quantized-products", if_quantized<apply_rule<multiply_codes>>},
    {"zero-points", if_quantized<apply_rule<drop_zero_points>>},
    {"quantized-attention", if_quantized<apply_rule<recognize_quantized_attention>>},
    {"mask-bits", apply_rule<pack_attention_mask>},
    {"packed-weights", apply_rule<keep_weights_packed>},
    {"sibling-products", merge_sibling_products},
    {"fold-norms", fold_norms},
    {"nested-concats", nest_concats},
    {"hoist-elementwise", hoist_elementwise},
    {"fold-scales", if_quantized<fold_scales>},
    {"quantized-siblings", if_quantized<merge_quantized_siblings>},
    {"fuse-elementwise", fuse_elementwise},
    {"step-products", join_products},
    {"squeeze-excite", recognize_squeeze_excite},
    {"attach-quantizers", if_quantized<attach_quantizers>},
});

}  // namespace

Strings pass_names() {
  Strings names;
  for (const NamedPass& pass : kPasses) names.emplace_back(pass.name);
  return names;
}

void run_passes(Graph& graph, const AskKernels& ask_kernels, const PlanOptions& options, bool folds_norms) {
  for (const NamedPass& pass : kPasses) {
    pass.run(graph, {.name = pass.name, .ask_kernels = ask_kernels, .options = options, .folds_norms = folds_norms});
    Trace::current().blame([&] { return fmt::format("the pass {}", pass.name); });
    if (options.observer) options.observer->after_pass(pass.name, graph);
  }
}

}  // namespace ortx
