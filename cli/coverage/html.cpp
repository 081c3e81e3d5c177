// The graph is drawn in running order, a cell for each node, and cut into regions
// wherever it leaves or rejoins the GPU.
#include <algorithm>
#include <cmath>

#include "cli/coverage/report.h"
#include "cli/report/markup.h"
#include "cli/report/page.h"

namespace ortx::cli {
namespace {

using coverage::Placement;
using coverage::Status;

struct Region {
  Status status = Status::host;
  std::vector<const Placement*> nodes;
};

// Host nodes cost no copies, so they join whichever region they come in.
std::vector<Region> regions_of(const Coverage& result) {
  std::vector<Region> regions(1);
  for (const Placement& node : result.nodes) {
    if (node.is_call()) continue;
    if (node.status != Status::host) {
      if (regions.back().status != Status::host && regions.back().status != node.status) regions.emplace_back();
      regions.back().status = node.status;
    }
    regions.back().nodes.push_back(&node);
  }
  return regions;
}

std::string caption_of(const Region& region) {
  if (!is_gap(region.status))
    return fmt::format("{} &middot; {}", region.status == Status::cuda ? "GPU" : "host", region.nodes.size());
  std::set<std::string> operators;
  coverage::Copies copies;
  for (const Placement* node : region.nodes) {
    if (node->is_gap()) operators.insert(markup_text(operator_label(*node->node)));
    copies += node->copies;
  }
  return fmt::format("<b>{}</b>{}", fmt::join(operators, ", "),
                     region.status == Status::cpu ? "CPU &middot; " + describe(copies) : "cannot run");
}

void print_cells(const Region& region) {
  for (const Placement* node : region.nodes) {
    const std::string reason = reason_of(*node);
    fmt::print(R"(<i class="{}" title="{}&#10;{}"></i>)", node->status, markup_text(node->node->name),
               markup_text(reason.empty() ? operator_label(*node->node) : reason));
  }
}

void print_regions(const std::vector<Region>& regions) {
  constexpr double kCellPixels = 11;
  constexpr double kRows = 4;  // A region grows sideways, so that its width shows its size.
  fmt::print(R"(<div class="graph">)");
  std::string_view arrow;
  for (const Region& region : regions) {
    const double columns = std::max(kRows, std::ceil(static_cast<double>(region.nodes.size()) / kRows));
    fmt::print("{}\n<div class=\"region {}\">{}<div class=\"cells\" style=\"max-width:{}px\">",
               std::exchange(arrow, R"(<span class="arrow">&rarr;</span>)"), region.status, caption_of(region),
               columns * kCellPixels);
    print_cells(region);
    fmt::print("</div></div>");
  }
  fmt::print("</div>\n");
}

// More regions than fit a screen are folded away behind one block of all the nodes.
void print_graph(const Coverage& result) {
  constexpr size_t kMostRegions = 40;
  const std::vector<Region> regions = regions_of(result);
  if (regions.size() <= kMostRegions) return print_regions(regions);
  fmt::print(R"(<div class="graph"><div class="cells">)");
  std::ranges::for_each(regions, print_cells);
  fmt::print("</div></div>\n<details><summary>{} regions</summary>\n", regions.size());
  print_regions(regions);
  fmt::print("</details>\n");
}

void print_groups(std::span<const NodeGroup> groups, bool all_names) {
  fmt::print("<table><tr><th>Status</th><th>Nodes</th><th>Operator</th></tr>\n");
  for (const NodeGroup& group : groups)
    fmt::print("<tr><td><i class=\"{0}\"></i> {0}</td><td>{1}</td><td>{2}<div class=\"names\">{3}</div></td></tr>\n",
               group.status(), group.names.size(), markup_text(group.description()),
               markup_text(some_names(group, all_names)));
  fmt::print("</table>\n");
}

void print_result(const ModelCoverage& model, const Coverage& result, bool all_names) {
  const Status worst = !result.refusal.empty() || result.count(Status::unsupported) > 0 ? Status::unsupported
                       : result.gaps() > 0                                              ? Status::cpu
                                                                                        : Status::cuda;
  fmt::print("<h2>{}</h2>\n<p class=\"verdict {}\">{}</p>\n<ul>", markup_text(title_of(model, result)), worst,
             markup_text(verdict_of(result)));
  for (const auto& [label, text] : remarks_on(result)) fmt::print("<li><b>{}</b>: {}</li>\n", label, markup_text(text));
  fmt::print("</ul>\n");
  print_graph(result);
  const std::vector<NodeGroup> groups = group_nodes(result);
  const auto covered = std::ranges::find_if(groups, [](const NodeGroup& group) { return !is_gap(group.status()); });
  if (covered != groups.begin()) print_groups({groups.begin(), covered}, all_names);
  fmt::print("<details><summary>Operators that are no gap</summary>\n");
  print_groups({covered, groups.end()}, all_names);
  fmt::print("</details>\n");
}

}  // namespace

void print_html(const CoverageReport& report) {
  begin_page("GPU coverage");
  print_legend("A square is a node, in running order; point at it for its name.", {{"cuda", "on the GPU"},
                                                                                   {"host", "constants and shapes"},
                                                                                   {"cpu", "falls back to the CPU"},
                                                                                   {"unsupported", "cannot run"}});
  for (const std::string& line : totals_of(report)) fmt::print("<p>{}</p>\n", markup_text(line));
  print_html_table(ranking_table(report));
  for (const ModelCoverage& model : report.models) {
    if (model.failure)
      fmt::print("<h2>{}</h2>\n<p class=\"verdict unsupported\">{}</p>\n", markup_text(model.path),
                 markup_text(model.failure->message));
    for (const Coverage& result : model.results) print_result(model, result, report.lists_all);
    print_html_table(comparison_table(model));
  }
  end_page();
}

}  // namespace ortx::cli
