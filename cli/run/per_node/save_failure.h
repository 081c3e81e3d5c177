// --save-failure: one step of a plan as a case in the ONNX test layout.
#pragma once

#include "cli/run/per_node/diagnosis.h"
#include "cli/run/run.h"

namespace ortx::cli {

// Throws ModelError if the folder holds a model or data that --save-failure did not write.
void check_failure_folder(const std::filesystem::path& folder);

// Saves the step's nodes, as the `written` model has them, and tries the case on the device.
SavedCase save_failure(const InspectedStep& step, const Model& written, const Values& inputs,
                       const std::shared_ptr<Device>& device, const RunOptions& options);

}  // namespace ortx::cli
