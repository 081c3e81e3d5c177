// What ONNX Runtime's CUDA provider does beyond its kernel table.
#pragma once

#include "registry/coverage/runtime.h"

namespace ortx::coverage::onnxruntime {

// The release on which the cuDNN rules were observed.
inline constexpr std::string_view kObservedRelease = "1.30.0";

// Up to this release, the CUDA provider's library needs libcudnn in order to load.
inline constexpr std::string_view kLastToLinkCudnn = "1.22.0";

// No, with the reason, if the provider declines a node for which it has a kernel.
Verdict takes_attributes(const Origin& node, const Signature& signature);

// No, with the reason, if the node's attributes make the session fail as it opens.
Verdict opens(const Origin& node);

// The operands that a CUDA kernel keeps in the CPU's memory.
std::span<const size_t> inputs_on_cpu(const Origin& node);
bool outputs_on_cpu(const Origin& node);

enum class CudnnUse : uint8_t { never, sometimes, always };
CudnnUse cudnn_use(const Origin& node);

// Whether its optimiser computes the node at load time, if all the inputs are constants.
bool folds(const Origin& node);

}  // namespace ortx::coverage::onnxruntime
