#include "registry/rewrites/rewrites.h"

#include "engine/sizes/trace.h"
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

// A pass that wants an operator whole goes before "decompose".
constexpr std::array<NamedPass, 11> kPasses{{
    {"specialize", [](Graph&, const Pass&) {}},  // Done by now. It is listed so that its result can be dumped.
    {"decompose", [](Graph& graph, const Pass& pass) { decompose(graph, pass.ask_kernels); }},
    {"norms", apply_rule<recognize_norm>},
    {"attention", apply_rule<recognize_attention>},
    {"grouped-heads", apply_rule<share_grouped_heads>},
    {"rotary", apply_rule<rotate_halves_in_place>},
    {"packed-weights", apply_rule<keep_weights_packed>},
    {"sibling-products", merge_sibling_products},
    {"hoist-elementwise", hoist_elementwise},
    {"fuse-elementwise", fuse_elementwise},
    {"step-products", join_step_products},
}};

}  // namespace

Strings pass_names() {
  Strings names;
  for (const NamedPass& pass : kPasses) names.emplace_back(pass.name);
  return names;
}

void run_passes(Graph& graph, const AskKernels& ask_kernels, PlanObserver* observer) {
  for (const NamedPass& pass : kPasses) {
    pass.run(graph, {.name = pass.name, .ask_kernels = ask_kernels, .observer = observer});
    Trace::current().blame([&] { return fmt::format("the pass {}", pass.name); });
    if (observer) observer->after_pass(pass.name, graph);
  }
}

}  // namespace ortx
