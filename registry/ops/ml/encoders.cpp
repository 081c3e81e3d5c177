// Operators that look categories up, and ZipMap, which pairs scores with them.
#include "registry/ops/ml/encoders.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "registry/ops/helpers/operands.h"
#include "registry/ops/ml/scores.h"

namespace ortx {
namespace {

// Calls visit(elements), where elements(tensor) gives a vector that can be sorted.
template <class Visit>
void with_elements(DType type, const Visit& visit) {
  if (type == DType::string)
    visit([](const Tensor& x) { return Strings(x.strings().begin(), x.strings().end()); });
  else if (is_float(type))
    visit([](const Tensor& x) { return x.to<double>(); });
  else
    visit([](const Tensor& x) { return x.to<int64_t>(); });
}

Tensor picked(const Tensor& from, const Ints& places) {
  Tensor result(from.type(), {std::ssize(places)});
  for (int64_t i = 0; i < std::ssize(places); ++i) copy_elements(from, places[i], result, i);
  return result;
}

// Finds elements in a list of keys as the file has it. Of equal keys the last counts, and NaN finds NaN.
class KeyList {
 public:
  explicit KeyList(const Tensor& keys) {
    with_elements(keys.type(), [&](const auto& elements) {
      const auto list = elements(keys);
      std::map<typename decltype(list)::value_type, int64_t> place_of;
      for (int64_t i = 0; i < std::ssize(list); ++i) {
        if (is_float(keys.type()) && std::isnan(keys.at<double>(i)))
          nan_place_ = i;
        else
          place_of[list[i]] = i;
      }
      for (const auto& entry : place_of) places_.push_back(entry.second);
    });
    sorted_ = picked(keys, places_);
    places_.push_back(keys.size());
  }

  DType type() const { return sorted_.type(); }
  int64_t size() const { return places_.back(); }
  // The place of each element, or the list's size.
  ValueId find(Decomposer& graph, ValueId x) const {
    const ValueId found =
        graph.add("Gather", {graph.ints(places_), graph.add(make_op(FindKeys{}), {x, graph.constant(sorted_)})});
    if (!nan_place_) return found;
    return graph.add("Where",
                     {graph.add("IsNaN", {x}), graph.scalar(DType::i64, static_cast<double>(*nan_place_)), found});
  }

 private:
  Tensor sorted_;
  Ints places_;
  std::optional<int64_t> nan_place_;
};

struct Mapping {
  KeyList keys;
  Tensor values;  // The last is for what is not a key.

  static Mapping of(const Tensor& keys, const Tensor& values, const Tensor& fallback) {
    if (keys.size() != values.size())
      throw ModelError("the keys are {}, but the values are {}", describe(keys), describe(values));
    if (fallback.size() != 1 || fallback.type() != values.type())
      throw ModelError("the default is {}, but must be one {}", describe(fallback), values.type());
    Tensor all(values.type(), {values.size() + 1});
    copy_elements(values, 0, all, 0, values.size());
    copy_elements(fallback, 0, all, values.size());
    return {KeyList(keys), all};
  }
};

// The attribute that gives the default for values of this type.
Tensor bind_default(Attributes& attributes, DType type) {
  const auto text = attributes.get<std::string>("default_string", "_Unused");
  const auto integer = attributes.get<int64_t>("default_int64", -1);
  const auto real = attributes.get<double>("default_float", -0.0);
  const Tensor listed = type == DType::string ? string_list({text})
                        : is_float(type)      ? Tensor::scalar(type, real)
                                              : Tensor::of(type, {}, Ints{integer});
  return attributes.get<Tensor>("default_tensor", listed);
}

// The keys or the values, under whichever of their four names the node uses.
Tensor bind_list(Attributes& attributes, const std::string& role) {
  Tensors found;
  if (const auto list = attributes.find<Strings>(role + "_strings")) found.push_back(string_list(*list));
  if (const auto list = attributes.find<Ints>(role + "_int64s")) found.push_back(Tensor::ints(*list));
  if (attributes.find<Doubles>(role + "_floats")) found.push_back(float_list(attributes, role + "_floats"));
  if (const auto list = attributes.find<Tensor>(role + "_tensor")) found.push_back(*list);
  if (found.size() != 1) throw ModelError("it has {} lists of {}, but must have one", found.size(), role);
  return found.front();
}

// LabelEncoder and CategoryMapper. The older ones map either way, as their input's type calls for.
struct Encoder {
  std::string_view name;
  std::vector<Mapping> mappings;

  static Encoder bind(std::string_view name, Attributes& attributes, int version) {
    const auto mapping = [&](const Tensor& keys, const Tensor& values) {
      return Mapping::of(keys, values, bind_default(attributes, values.type()));
    };
    if (version > 1) return {name, {mapping(bind_list(attributes, "keys"), bind_list(attributes, "values"))}};
    const bool numbered = name == "CategoryMapper";
    const Tensor words = string_list(attributes.get<Strings>(numbered ? "cats_strings" : "classes_strings", {}));
    const Tensor numbers = Tensor::ints(numbered ? attributes.get<Ints>("cats_int64s", {}) : iota(words.size()));
    return {name, {mapping(words, numbers), mapping(numbers, words)}};
  }
  const Mapping& mapping_for(DType type) const {
    for (const Mapping& mapping : mappings)
      if (mapping.keys.type() == type) return mapping;
    throw ModelError("the input is {}, but the keys are {}", type, mappings.front().keys.type());
  }
  Types types(const Types& inputs) const { return {mapping_for(type_of(inputs, 0).element).values.type()}; }
  ValueIds decompose(Decomposer& graph) const {
    const Mapping& mapping = mapping_for(graph.type(graph.input(0)));
    return {graph.add("Gather", {graph.constant(mapping.values), mapping.keys.find(graph, graph.input(0))})};
  }
};

struct OneHotEncoder {
  static constexpr std::string_view kName = "OneHotEncoder";
  KeyList categories;
  bool allows_unknown;

  static OneHotEncoder bind(Attributes& attributes, int) {
    return {KeyList(integers_or_strings(attributes, "cats_int64s", "cats_strings")), attributes.flag("zeros", true)};
  }
  Types types(const Types& inputs) const {
    if ((type_of(inputs, 0).element == DType::string) != (categories.type() == DType::string))
      throw ModelError("the input is {}, but the categories are {}", inputs[0], categories.type());
    return {DType::f32};
  }
  ValueIds decompose(Decomposer& graph) const {
    const ValueId all = counting(graph, {categories.size()});
    ValueId places = categories.find(graph, graph.cast(graph.input(0), categories.type()));
    if (!allows_unknown) places = graph.add("Gather", {all, places});  // Which fails for an unknown category.
    return {graph.cast(graph.add("Equal", {graph.add("Unsqueeze", {places, graph.ints({-1})}), all}), DType::f32)};
  }
};

// ortx has no maps. Each is the tensor of its values, in the order of the node's labels.
struct ZipMap {
  static constexpr std::string_view kName = "ZipMap";
  int64_t classes;

  static ZipMap bind(Attributes& attributes, int) {
    return {integers_or_strings(attributes, "classlabels_int64s", "classlabels_strings").size()};
  }
  static Types types(const Types&) { return {Type(DType::f32, true)}; }
  Values run(const Values& inputs, Runner& runner) const {
    const Tensor scores = runner.to_host(inputs[0].tensor());
    if (scores.rank() < 1 || scores.rank() > 2 || scores.shape().back() != classes)
      throw ModelError("the input is {}, but there are {} labels", describe(scores), classes);
    const Tensor rows = scores.reshaped({scores.size() / classes, classes});
    Tensors maps;
    for (int64_t i = 0; i < rows.shape()[0]; ++i) maps.push_back(rows.row(i));
    return {Value::sequence_of(std::move(maps))};
  }
};

}  // namespace

void FindKeys::reference(const Inputs& inputs, Outputs& outputs) {
  with_elements(inputs[0].type(), [&](const auto& elements) {
    const auto keys = elements(inputs[1]);
    Ints places;
    for (const auto& element : elements(inputs[0])) {
      const auto found = std::ranges::lower_bound(keys, element);
      places.push_back(found != keys.end() && *found == element ? found - keys.begin() : std::ssize(keys));
    }
    outputs[0].assign(places);
  });
}

ORTX_OP(Encoder, "LabelEncoder", {1, 2, 4}, kMlDomain);
ORTX_OP(Encoder, "CategoryMapper", {1}, kMlDomain);
ORTX_OP(OneHotEncoder, "OneHotEncoder", {1}, kMlDomain);
ORTX_OP(ZipMap, "ZipMap", {1}, kMlDomain);

}  // namespace ortx
