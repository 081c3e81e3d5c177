#include "plugin/attributes.h"

namespace ortx::plugin {
namespace {

template <class T>
std::vector<T> read_elements(const OrtOpAttr* attribute, OrtOpAttrType type) {
  size_t bytes = 0;
  api().ReleaseStatus(api().ReadOpAttr(attribute, type, nullptr, 0, &bytes));  // It fails, and gives the size.
  std::vector<T> elements(bytes / sizeof(T));
  if (bytes > 0) check(api().ReadOpAttr(attribute, type, elements.data(), bytes, &bytes));
  return elements;
}

// Each ends with a zero.
Strings split_strings(const std::vector<char>& characters) {
  Strings strings(1);
  for (const char c : characters)
    if (c == '\0')
      strings.emplace_back();
    else
      strings.back() += c;
  strings.pop_back();
  return strings;
}

Tensor read_tensor(const OrtOpAttr* attribute) {
  const std::unique_ptr<OrtValue, decltype(api().ReleaseValue)> value(
      get(api().OpAttr_GetTensorAttributeAsOrtValue, attribute), api().ReleaseValue);
  return copy_on_host(borrow(value.get()));
}

}  // namespace

std::vector<Attribute> read_attributes(const OrtNode* node) {
  std::vector<Attribute> attributes;
  for (const OrtOpAttr* attribute : list(api().Node_GetNumAttributes, api().Node_GetAttributes, node)) {
    const std::string name = get(api().OpAttr_GetName, attribute);
    if (name.starts_with("__")) continue;  // ONNX keeps these for tools' own notes.
    const OrtOpAttrType type = get(api().OpAttr_GetType, attribute);
    const auto add = [&](auto value) { attributes.push_back({name, std::move(value)}); };
    const auto add_all = [&]<class Result, class T>(const std::vector<T>& items) {
      add(Result(items.begin(), items.end()));
    };
    switch (type) {
      case ORT_OP_ATTR_INT: add(read_elements<int64_t>(attribute, type).at(0)); break;
      case ORT_OP_ATTR_INTS: add(read_elements<int64_t>(attribute, type)); break;
      case ORT_OP_ATTR_FLOAT: add(double{read_elements<float>(attribute, type).at(0)}); break;
      case ORT_OP_ATTR_FLOATS: add_all.operator()<Doubles>(read_elements<float>(attribute, type)); break;
      case ORT_OP_ATTR_STRING: add_all.operator()<std::string>(read_elements<char>(attribute, type)); break;
      case ORT_OP_ATTR_STRINGS: add(split_strings(read_elements<char>(attribute, type))); break;
      case ORT_OP_ATTR_TENSOR: add(read_tensor(attribute)); break;
      case ORT_OP_ATTR_GRAPH: break;
      default: throw UnsupportedError("attribute \"{}\" cannot be read through ONNX Runtime", name);
    }
  }
  return attributes;
}

}  // namespace ortx::plugin
