// Values for a model's inputs and outputs, from files.
#pragma once

#include <filesystem>

#include "engine/graph/model.h"

namespace ortx::cli {

// One entry for each of the model's ports, empty where the files have none.
using GivenValues = std::vector<std::optional<Value>>;

struct DataSet {
  GivenValues inputs;
  GivenValues outputs;
};

// A test_data_set_N folder, or an .npz or a folder of .npy files whose arrays are named after the ports.
DataSet read_data_set(const std::filesystem::path& path, const Model& model);

// The .npy file that holds a port's tensor, or one item of its sequence. It cannot lead out of its folder.
std::string array_file_name(const std::vector<Port>& ports, size_t port, std::optional<size_t> item = std::nullopt);

// The test_data_set_N folders in a folder, in order.
std::vector<std::filesystem::path> find_data_sets(const std::filesystem::path& folder);

}  // namespace ortx::cli
