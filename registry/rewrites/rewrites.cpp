#include "registry/rewrites/rewrites.h"

#include "registry/rewrites/passes.h"

namespace ortx {

void rewrite(Graph& graph) {
  Editor::apply(graph, recognize_norm);
  Editor::apply(graph, recognize_attention);
  Editor::apply(graph, share_grouped_heads);
  Editor::apply(graph, rotate_halves_in_place);
  merge_sibling_products(graph);
  hoist_elementwise(graph);
  fuse_elementwise(graph);
}

}  // namespace ortx
