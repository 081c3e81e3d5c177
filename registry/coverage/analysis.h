// The whole question for one model file: its gaps on a runtime, and the smallest changes that close them.
#pragma once

#include <list>

#include "engine/onnx/import.h"
#include "registry/coverage/assessment.h"
#include "registry/coverage/opsets/convert.h"

namespace ortx::coverage {

class Analysis {
 public:
  using Importer = std::function<Model(const ImportOptions&)>;

  // With `opset`, as if the model were exported at it.
  Analysis(Importer importer, std::optional<int> opset, NamedSizes sizes)
      : importer_(std::move(importer)), opset_(opset), sizes_(std::move(sizes)) {}

  Assessment on(const Runtime& runtime);
  Assessment as_written(const Runtime& runtime);  // With no fixes.
  const Model& model_on(const Runtime& runtime) { return model_for({&runtime, opset_}); }

 private:
  struct Variant {
    const Runtime* runtime;
    std::optional<int> opset;
    DTypeSet retyped;  // Values of these types are taken to have the type below.
    DType retyped_to = DType::undefined;
    opsets::Openings openings;  // What `ortx fix` would write for the operators that the opset lacks.
  };
  // Whether to inline, as import asked it and was answered.
  struct Question {
    const Schema* schema;
    Types inputs;
    std::optional<bool> answer;
  };
  struct Imported {
    std::optional<int> opset;
    std::vector<Question> questions;
    Model model;
  };

  const Model& model_for(const Variant& variant);
  std::optional<Fix> try_variant(const Assessment& now, const Variant& variant, Fix::Kind kind, std::string to);
  const Model& unexpanded();
  void add_opset_fixes(Assessment& now, const Runtime& runtime);
  void add_release_fixes(Assessment& now, const Runtime& runtime);
  void add_type_fixes(Assessment& now, const Runtime& runtime);

  Importer importer_;
  std::optional<int> opset_;
  NamedSizes sizes_;
  std::list<Imported> imported_;
  std::optional<Model> unexpanded_;  // With every standard operator whole.
};

}  // namespace ortx::coverage
