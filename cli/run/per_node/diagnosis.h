// What --per-node found, and what it means.
#pragma once

#include "cli/report/json.h"
#include "engine/check/inspection.h"

namespace ortx::cli {

// Why the run went wrong.
enum class Culprit : uint8_t { none, kernel, overflow, drift, elsewhere };

struct SavedCase {
  std::string folder;
  std::string command;
  bool reproduces = false;  // It fails on the device when it is run alone.
};

struct PerNode {
  std::vector<InspectedStep> steps;
  Culprit culprit = Culprit::none;
  std::optional<size_t> blamed;  // The step at which it starts.
  Strings explanation;
  std::optional<SavedCase> saved;
};

PerNode diagnose_steps(std::vector<InspectedStep> steps, bool outputs_match);

std::string_view name_of(Finding finding);
std::string describe_saved(const SavedCase& saved);
void print_per_node(const PerNode& report);
Json per_node_json(const PerNode& report);

}  // namespace ortx::cli
