#include "engine/files/file_kind.h"

#include <algorithm>
#include <array>

#include "engine/support/error.h"

namespace ortx {
namespace {

using namespace std::string_view_literals;

struct Signature {
  size_t offset;
  std::string_view bytes;
  std::string_view kind;
};

constexpr std::array<Signature, 18> kSignatures{{
    {0, "PK\x03\x04", "a zip archive, such as a PyTorch or Keras checkpoint; unpack it or export it to ONNX"},
    {0, "\x80\x02", "a Python pickle, such as a PyTorch checkpoint; export it to ONNX"},
    {0, "\x80\x03", "a Python pickle; export it to ONNX"},
    {0, "\x80\x04", "a Python pickle; export it to ONNX"},
    {0, "\x80\x05", "a Python pickle; export it to ONNX"},
    {0, "\x1f\x8b", "a gzip archive; unpack it"},
    {0, "\xfd\x37zXZ", "an xz archive; unpack it"},
    {0, "\x28\xb5\x2f\xfd", "a Zstandard archive; unpack it"},
    {0, "BZh", "a bzip2 archive; unpack it"},
    {257, "ustar", "a tar archive; unpack it"},
    {0, "\x89HDF", "an HDF5 file, such as a Keras model; export it to ONNX"},
    {0, "GGUF", "a GGUF file for llama.cpp"},
    {0, "\x93NUMPY", "a NumPy array"},
    {0, "ftrt", "a TensorRT engine"},
    {4, "ORTM", "in ONNX Runtime's own .ort format; use the .onnx file that it was made from"},
    {4, "TFL3", "a TensorFlow Lite model; convert it to ONNX"},
    {4, "ET12", "an ExecuTorch program; export the model to ONNX"},
    {5, "\0\0\0{"sv, "a safetensors file, which has weights but no graph"},
}};

bool is_text(std::string_view bytes) {
  return std::ranges::none_of(bytes, [](unsigned char c) { return c < ' ' && c != '\n' && c != '\r' && c != '\t'; });
}

}  // namespace

std::optional<std::string_view> recognize_file(std::string_view bytes) {
  for (const Signature& signature : kSignatures)
    if (bytes.size() > signature.offset && bytes.substr(signature.offset).starts_with(signature.bytes))
      return signature.kind;
  std::string_view start = bytes.substr(0, 1024);
  if (!is_text(start)) return std::nullopt;
  start.remove_prefix(std::min(start.find_first_not_of(" \t\r\n\xef\xbb\xbf"), start.size()));
  if (start.starts_with("<?xml")) return "XML text, such as a server's error page or an OpenVINO model";
  if (start.starts_with('<') && start.find("ir_version") == std::string_view::npos)
    return "a web page (HTML); download the raw file";
  if (start.starts_with('{') || start.starts_with('[')) return "JSON text";
  return "plain text";
}

void require_contents(std::string_view bytes) {
  if (bytes.empty()) throw ModelError("the file is empty");
  if (bytes.starts_with("version https://git-lfs"))
    throw ModelError("the file is only a Git LFS pointer; fetch its contents with `git lfs pull`");
}

}  // namespace ortx
