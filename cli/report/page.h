// HTML reports: one page with no scripts and no outside files.
#pragma once

#include "cli/report/tables.h"

namespace ortx::cli {

void begin_page(std::string_view title);
void end_page();

// A cell that holds only the name of a status gets that status's colour.
void print_html_table(const Table& table);

}  // namespace ortx::cli
