// NumPy's array files. The readers throw ModelError, naming the file.
#pragma once

#include <filesystem>
#include <map>

#include "engine/values/tensor.h"

namespace ortx {

// Any order, byte order and header version. NumPy files a type that it lacks, such as bfloat16, as raw items of one or
// two bytes: those are read as `wanted`. Any other file keeps its own type.
Tensor read_npy(const std::filesystem::path& path, DType wanted = DType::undefined);

// The arrays by name. `wanted` is as for read_npy.
std::map<std::string, Tensor> read_npz(const std::filesystem::path& path,
                                       const std::map<std::string, DType>& wanted = {});

// Whole or not at all. A type that NumPy lacks is widened exactly, to float32, int8 or uint8.
void write_npy(const std::filesystem::path& path, const Tensor& tensor);

}  // namespace ortx
