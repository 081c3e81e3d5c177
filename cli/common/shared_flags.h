// Groups of flags that several commands have.
#pragma once

#include "cli/common/command_line.h"
#include "cli/common/devices.h"
#include "cli/common/shard.h"
#include "cli/inputs/inputs.h"
#include "engine/onnx/import.h"

namespace ortx::cli {

double parse_amount(const std::string& text);
int parse_count(const std::string& text);

void add_machine_flags(Flags& line, DeviceFlags& flags);
void add_precision_flags(Flags& line, PlanOptions& plan);
void add_device_flags(Flags& line, DeviceFlags& flags);
void add_input_flags(Flags& line, InputFlags& flags);
void add_tolerance_flags(Flags& line, std::optional<double>& rtol, std::optional<double>& atol);
void add_limit_flags(Flags& line, ImportOptions& import);
void add_shard_flag(Flags& line, std::optional<Shard>& shard);

}  // namespace ortx::cli
