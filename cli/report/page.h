// HTML reports: one page with no scripts and no outside files.
#pragma once

#include "cli/report/tables.h"

namespace ortx::cli {

void begin_page(std::string_view title);
void end_page();

struct LegendEntry {
  std::string_view style;
  std::string_view meaning;
};
void print_legend(std::string_view introduction, std::initializer_list<LegendEntry> entries);

// A cell that holds only the name of a status gets that status's colour.
void print_html_table(const Table& table);

}  // namespace ortx::cli
