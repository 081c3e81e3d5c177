#include "library/options.h"

#include "engine/support/parse.h"
#include "session/options.h"

namespace ortx::library {
namespace {

void for_each_option(const char* const* list, const std::function<void(std::string_view, std::string_view)>& set) {
  for (; list != nullptr && *list != nullptr; ++list) {
    const std::string_view text = *list;
    const size_t sign = text.find('=');
    if (sign == std::string_view::npos) throw ModelError("the option \"{}\" is not of the form name=value", text);
    with_context([&] { return fmt::format("option \"{}\"", text.substr(0, sign)); },
                 [&] { set(text.substr(0, sign), text.substr(sign + 1)); });
  }
}

void set_device(ModelOptions& options, const std::string& name) {
  using Where = ModelOptions::Where;
  constexpr std::string_view kPrefix = "cuda:";
  const int64_t index = name.starts_with(kPrefix) ? to_number<int64_t>(name.substr(kPrefix.size())).value_or(-1) : -1;
  options.gpu_index = index >= 0 && std::in_range<int>(index) ? std::optional(static_cast<int>(index)) : std::nullopt;
  options.where = name == "cpu" ? Where::cpu : name == "auto" ? Where::either : Where::gpu;
  if (options.where == Where::gpu && name != "cuda" && !options.gpu_index)
    throw ModelError("\"{}\" is not one of auto, cpu, cuda and cuda:N", name);
}

}  // namespace

ModelOptions read_model_options(const char* const* list) {
  ModelOptions options;
  for_each_option(list, [&](std::string_view name, std::string_view value) {
    if (name == "device")
      set_device(options, lowercase(trimmed(value)));
    else if (name == "cpu_fallback")
      options.plan.cpu_fallback = parse_switch(value);
    else if (name == "pinned_mem_limit")
      options.device.pinned_limit = trimmed(value) == "0" ? 0 : parse_bytes(value);
    else if (!set_shared_option(options.device, options.plan, name, value))
      throw ModelError("there is no such option; there are device, cpu_fallback, pinned_mem_limit, {}",
                       kSharedOptionNames);
  });
  return options;
}

ContextOptions read_context_options(const char* const* list, const Model& model) {
  Strings outputs;
  for (const Port& port : model.outputs) outputs.push_back(port.name);
  ContextOptions options;
  for_each_option(list, [&](std::string_view name, std::string_view value) {
    if (name == "state") {
      options.has_state = parse_switch(value);
    } else if (name == "carry") {
      const auto [output, input] = split_assignment(value, outputs, "output");
      options.carries.emplace_back(outputs[output], input);
    } else if (name == "wait") {
      options.waits = parse_switch(value);
    } else if (name == "capacity") {
      options.capacity = parse_size(value);
    } else {
      throw ModelError("there is no such option; there are state, carry, capacity and wait");
    }
  });
  options.has_state |= !options.carries.empty() || options.capacity > 0;
  return options;
}

}  // namespace ortx::library
