// The opening of the reports of `run` and `bench`: what ran, where, and on which inputs.
#pragma once

#include "cli/common/devices.h"
#include "cli/inputs/inputs.h"
#include "cli/report/json.h"

namespace ortx::cli {

struct RunHeader {
  std::string path;
  Model model;  // As its file has it.
  std::shared_ptr<Device> device;
  Precision precision = Precision::model;
  Feed feed;
  RunStats stats;
  std::vector<Carry> carries;  // With --steps.

  Strings cpu_fallback() const;  // The names of those nodes.
};

void print_header(const RunHeader& header);
Json header_json(const RunHeader& header);

// "conv1 (Conv), relu1 (Relu)", for the first few.
std::string describe_nodes(const Origins& origins);
Json with_nodes(Json json, const Origins& origins);  // Their names and their operators.

// A labelled line of such a report. An empty label continues the line above.
void print_field(std::string_view label, std::string_view text);

// The name, shape and dtype of an input or output. A sequence has no shape, but those of its items.
Json port_json(const Port& port, const Value& value);

}  // namespace ortx::cli
