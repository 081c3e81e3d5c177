#include "engine/graph/attributes.h"

#include <algorithm>
#include <array>

#include "engine/support/error.h"

namespace ortx {
namespace {

constexpr std::array kKinds{"an integer",       "a float",           "a string", "a tensor", "a list of integers",
                            "a list of floats", "a list of strings", "a type",   "a graph"};

}  // namespace

Attributes::Attributes(std::vector<Attribute> attributes, size_t input_count, size_t output_count)
    : attributes_(std::move(attributes)),
      read_(attributes_.size()),
      input_count_(input_count),
      output_count_(output_count) {}

const Attribute* Attributes::take(std::string_view name) {
  const auto found = std::ranges::find(attributes_, name, &Attribute::name);
  if (found == attributes_.end()) return nullptr;
  read_[found - attributes_.begin()] = true;
  return &*found;
}

template <class T>
std::optional<T> Attributes::find(std::string_view name) {
  const Attribute* attribute = take(name);
  if (!attribute) return std::nullopt;
  if (const T* value = std::get_if<T>(&attribute->value)) return *value;
  const decltype(Attribute::value) expected{std::in_place_type<T>};
  throw ModelError("attribute \"{}\" is {}, but must be {}", name, kKinds[attribute->value.index()],
                   kKinds[expected.index()]);
}

template std::optional<int64_t> Attributes::find(std::string_view);
template std::optional<double> Attributes::find(std::string_view);
template std::optional<std::string> Attributes::find(std::string_view);
template std::optional<Tensor> Attributes::find(std::string_view);
template std::optional<Ints> Attributes::find(std::string_view);
template std::optional<Doubles> Attributes::find(std::string_view);
template std::optional<Strings> Attributes::find(std::string_view);
template std::optional<Type> Attributes::find(std::string_view);
template std::optional<GraphAttribute> Attributes::find(std::string_view);

void Attributes::ignore(std::string_view name) { take(name); }

void Attributes::throw_missing(std::string_view name) { throw ModelError("attribute \"{}\" is missing", name); }

size_t Attributes::choice_index(std::string_view name, std::initializer_list<std::string_view> spellings) {
  const auto text = get<std::string>(name, std::string(*spellings.begin()));
  const auto* found = std::ranges::find(spellings, text);
  if (found == spellings.end())
    throw ModelError(R"(attribute "{}" is "{}", but must be one of {})", name, text, fmt::join(spellings, ", "));
  return found - spellings.begin();
}

void Attributes::check_all_read() const {
  for (size_t i = 0; i < attributes_.size(); ++i)
    if (!read_[i]) throw ModelError("unknown or repeated attribute \"{}\"", attributes_[i].name);
}

}  // namespace ortx
