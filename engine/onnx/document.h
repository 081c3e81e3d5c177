// A model's file, to be changed node by node and written again. Whatever is not changed stays as it was.
#pragma once

#include <unordered_set>

#include "engine/onnx/import.h"

namespace onnx {
class ModelProto;
}

namespace ortx {

class ProtoFile;

// An input or output of a node. A constant with no name becomes a new initializer; with neither, it is omitted.
struct FileValue {
  std::string name;
  Type type;
  std::optional<std::vector<Dimension>> shape;
  std::optional<Tensor> constant;

  bool is_given() const { return !name.empty() || constant; }
};

// A node as a file has it, in the terms of one opset.
struct FileNode {
  std::string name;
  std::string op;
  std::string domain;  // Empty for ai.onnx.
  int opset = 0;
  std::vector<FileValue> inputs;
  std::vector<FileValue> outputs;
  std::vector<Attribute> attributes;
};

// The tensor that an attribute of a Constant node stands for, unless it is text.
std::optional<Tensor> constant_of(const Attribute& attribute);

class Document {
 public:
  // The nodes that take a node's place, or nothing to keep it. Its values have only the shapes that the file declares,
  // and no types. A node with subgraphs must be kept.
  using Rewrite = std::function<std::optional<std::vector<FileNode>>(FileNode)>;

  // The file must be one that import accepts. Its weights are not read until they are saved.
  Document(const std::filesystem::path& path, const ImportOptions& options);
  Document(const Document& other);
  Document& operator=(const Document&) = delete;
  ~Document();

  int opset() const;  // Of ai.onnx, or 0.
  void set_opset(int opset);
  std::string fresh_name(const std::string& wanted);

  // Replaces each call of one of the model's own functions by its body.
  void inline_functions();
  // Goes through subgraphs too. An initializer that loses its last reader is removed.
  void rewrite(const Rewrite& rewrite);

  // The files of external data, as the model names them.
  std::vector<std::filesystem::path> data_files() const;
  // External tensors stay external, and all go to data_path(path). The folder should be one for this file alone.
  void save(const std::filesystem::path& path) const;
  // The same with zeros for every large tensor, which takes no time or disk: enough to judge the graph.
  void save_hollow(const std::filesystem::path& path) const;
  static std::filesystem::path data_path(const std::filesystem::path& model) { return model.string() + ".data"; }

 private:
  class GraphRewrite;

  std::filesystem::path path_;
  std::shared_ptr<ProtoFile> file_;
  std::unique_ptr<onnx::ModelProto> model_;
  std::unordered_set<std::string> names_;
  int64_t suffix_ = 0;
};

}  // namespace ortx
