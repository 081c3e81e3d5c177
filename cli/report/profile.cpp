#include "cli/report/profile.h"

#include <algorithm>
#include <map>

#include "cli/report/run_header.h"
#include "cli/report/terminal.h"
#include "engine/files/atomic_write.h"

namespace ortx::cli {
namespace {

double per_microsecond(double amount, const LaunchInfo& launch) {
  return launch.microseconds > 0 ? amount / launch.microseconds : 0;
}
double tflops(const LaunchInfo& launch) { return per_microsecond(launch.flops, launch) / 1e6; }
double gigabytes_per_second(const LaunchInfo& launch) { return per_microsecond(launch.bytes, launch) / 1e3; }

void accumulate(LaunchInfo& total, const LaunchInfo& launch) {
  total.microseconds += launch.microseconds;
  total.least_microseconds += launch.least_microseconds;
  total.flops += launch.flops;
  total.bytes += launch.bytes;
}

void print_heading(std::string_view first, std::string_view last) {
  print_line("");
  print_line("{:>6} {:>10} {:>6} {:>8} {:>7} {:>8}  {}", first, "us", "share", "TFLOP/s", "GB/s", "of limit", last);
}

void print_row(size_t number, const LaunchInfo& launch, const LaunchInfo& total, std::string_view text) {
  print_line("{:>6} {:>10.1f} {:>5.1f}% {:>8.1f} {:>7.0f} {:>7.0f}%  {}", number, launch.microseconds,
             100 * per_microsecond(launch.microseconds, total), tflops(launch), gigabytes_per_second(launch),
             100 * per_microsecond(launch.least_microseconds, launch), text);
}

Json launch_json(const LaunchInfo& launch) {
  return with_nodes(Json::object({{"kernel", launch.kernel},
                                  {"microseconds", launch.microseconds},
                                  {"least_microseconds", launch.least_microseconds},
                                  {"flops", launch.flops},
                                  {"bytes", launch.bytes},
                                  {"tflops", tflops(launch)},
                                  {"gb_per_s", gigabytes_per_second(launch)}}),
                    launch.origins);
}

}  // namespace

void print_profile(const Profile& profile) {
  LaunchInfo total;
  std::map<std::string, std::pair<LaunchInfo, size_t>> by_kernel;  // The sums, and how many launches they cover.
  for (const LaunchInfo& launch : profile) {
    accumulate(total, launch);
    auto& [sum, count] = by_kernel[launch.kernel];
    accumulate(sum, launch);
    ++count;
  }
  print_heading("launch", "kernel: nodes");
  for (size_t i = 0; i < profile.size(); ++i)
    print_row(i, profile[i], total, fmt::format("{}: {}", profile[i].kernel, describe_nodes(profile[i].origins)));

  std::multimap<double, std::string, std::greater<>> slowest_first;
  for (const auto& [kernel, sum] : by_kernel) slowest_first.emplace(sum.first.microseconds, kernel);
  print_heading("count", "kernel");
  for (const auto& [time, kernel] : slowest_first)
    print_row(by_kernel[kernel].second, by_kernel[kernel].first, total, kernel);
  print_row(profile.size(), total, total, "in all");
}

Json profile_json(const Profile& profile) {
  Json launches = Json::array();
  for (const LaunchInfo& launch : profile) launches.push(launch_json(launch));
  return launches;
}

void write_trace(const std::filesystem::path& path, const Profile& profile) {
  Json events = Json::array();
  double start = 0;
  for (const LaunchInfo& launch : profile) {
    events.push(Json::object({{"name", launch.kernel},
                              {"ph", "X"},
                              {"pid", 1},
                              {"tid", 1},
                              {"ts", start},
                              {"dur", launch.microseconds},
                              {"args", launch_json(launch)}}));
    start += launch.microseconds;
  }
  write_file(path, {Json::object({{"traceEvents", events}}).text(), "\n"});
}

}  // namespace ortx::cli
