// The types that ortx.h leaves opaque.
#pragma once

#include "library/context.h"
#include "ortx.h"

// C lets one pointer pass for another with a cast, and most bindings have only void*. So each starts with its own tag.
struct ortx_tensor {
  static constexpr uint64_t kTag = 0x726f736e65742e78;
  static constexpr std::string_view kName = "ortx_tensor";

  ortx_tensor(ortx::Tensor tensor, int32_t device);

  uint64_t tag = kTag;
  ortx::Tensor tensor;
  ortx::Ints shape;
  ortx_tensor_info info;
};

struct ortx_model {
  static constexpr uint64_t kTag = 0x6c65646f6d2e2e78;
  static constexpr std::string_view kName = "ortx_model";

  explicit ortx_model(std::shared_ptr<ortx::library::LoadedModel> loaded);

  struct Port {
    ortx::Ints shape;
    std::vector<const char*> axis_names;
    ortx_port port{};
  };

  uint64_t tag = kTag;
  std::shared_ptr<ortx::library::LoadedModel> loaded;
  std::deque<Port> ports;  // The inputs, and then the outputs.
  std::vector<const ortx_port*> port_addresses;
  ortx_model_info info{};
};

struct ortx_context {
  static constexpr uint64_t kTag = 0x747865746e6f6378;
  static constexpr std::string_view kName = "ortx_context";

  uint64_t tag = kTag;
  ortx::library::Context context;
};
