// Where a run's time goes, launch by launch.
#pragma once

#include "cli/report/json.h"
#include "engine/plan/device.h"

namespace ortx::cli {

using Profile = std::vector<LaunchInfo>;

void print_profile(const Profile& profile);
Json profile_json(const Profile& profile);

// Chrome's trace format, which Perfetto opens. Each launch was timed alone, so they are laid end to end.
void write_trace(const std::filesystem::path& path, const Profile& profile);

}  // namespace ortx::cli
