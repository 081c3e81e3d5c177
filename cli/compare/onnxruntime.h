// A model in ONNX Runtime's CPU provider. Its library is opened at run time, so ortx does not depend on it.
#pragma once

#include <filesystem>

#include "engine/graph/model.h"

namespace ortx::cli {

class OnnxRuntime {
 public:
  // `library` is the file, or the folder of its Python package. If it is empty, the Python environment is searched.
  explicit OnnxRuntime(const std::string& library);

  std::string name() const;  // onnxruntime 1.22.0

  class Session {
   public:
    // The values named in `outputs` need not be outputs in the file.
    Session(const OnnxRuntime& runtime, const std::filesystem::path& path, const Model& model, Strings outputs);
    Values run(const Values& inputs) const;

   private:
    struct State;
    std::shared_ptr<State> state_;
  };

 private:
  struct Library;
  std::shared_ptr<Library> library_;
};

}  // namespace ortx::cli
