#include "cli/report/json.h"

#include <nlohmann/json.hpp>

#include "engine/files/mapped_file.h"
#include "engine/support/error.h"

namespace ortx::cli {

using Library = nlohmann::ordered_json;

namespace {

// The library copies values by recursion, even while it parses.
void check_depth(std::string_view text) {
  constexpr int64_t kMostDepth = 100;
  int64_t depth = 0;
  bool quoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '\\') ++i;
    if (c == '"') quoted = !quoted;
    if (quoted) continue;
    if (c == ']' || c == '}') --depth;
    if ((c == '[' || c == '{') && ++depth > kMostDepth)
      throw ModelError("the JSON is nested more than {} deep, at byte {}", kMostDepth, i);
  }
}

}  // namespace

Json::Json() : value_(std::make_shared<Library>()) {}
Json::Json(bool value) : Json() { *value_ = value; }
Json::Json(int64_t value) : Json() { *value_ = value; }
Json::Json(double value) : Json() { *value_ = value; }
Json::Json(std::string_view value) : Json() { *value_ = value; }

Json Json::array() {
  Json json;
  *json.value_ = Library::array();
  return json;
}

Json Json::object(std::initializer_list<std::pair<std::string_view, Json>> members) {
  Json json;
  *json.value_ = Library::object();
  for (const auto& [key, value] : members) json.set(key, value);
  return json;
}

Json Json::read(const std::filesystem::path& path) {
  const MappedFile file(path);
  check_depth(file.text());
  Json json;
  try {
    *json.value_ = Library::parse(file.text());
  } catch (const Library::exception& error) {
    throw ModelError("not valid JSON: {}", error.what());
  }
  return json;
}

void Json::push(const Json& item) { value_->push_back(*item.value_); }

void Json::set(std::string_view key, const Json& value) { (*value_)[std::string(key)] = *value.value_; }

bool Json::has(std::string_view key) const {
  const auto member = value_->find(std::string(key));
  return member != value_->end() && !member->is_null();
}

bool Json::is_list() const { return value_->is_array(); }

Json Json::part(Library& value, std::string place) const {
  Json json;
  json.value_ = {value_, &value};
  json.place_ = std::move(place);
  return json;
}

std::string Json::place_of(std::string_view key) const {
  return fmt::format("{}{}{}", place_, place_.empty() ? "" : ".", key);
}

void Json::require(bool is_right_kind, std::string_view kind) const {
  if (is_right_kind) return;
  throw ModelError("{} must be {}, but is a JSON {}", place_.empty() ? "the file" : fmt::format("\"{}\"", place_), kind,
                   value_->type_name());
}

Json Json::at(std::string_view key) const {
  require(value_->is_object(), "an object");
  if (!has(key)) throw ModelError("\"{}\" is missing", place_of(key));
  return part(value_->at(std::string(key)), place_of(key));
}

std::vector<Json> Json::items() const {
  require(is_list(), "a list");
  std::vector<Json> items;
  for (Library& item : *value_) items.push_back(part(item, fmt::format("{}[{}]", place_, items.size())));
  return items;
}

template <class T>
T Json::as() const {
  if constexpr (std::same_as<T, bool>)
    require(value_->is_boolean(), "true or false");
  else if constexpr (std::same_as<T, int64_t>)
    require(value_->is_number() && std::abs(value_->get<double>()) < 0x1p63, "a number that fits in 64 bits");
  else if constexpr (std::same_as<T, double>)
    require(value_->is_number(), "a number");
  else if constexpr (std::same_as<T, std::string>)
    require(value_->is_string(), "a string");
  else
    for (const Json& item : items()) item.require(item.value_->is_string(), "a string");
  return value_->get<T>();
}
template bool Json::as() const;
template int64_t Json::as() const;
template double Json::as() const;
template std::string Json::as() const;
template std::vector<std::string> Json::as() const;

std::optional<double> Json::find_number(std::string_view key) const {
  require(value_->is_object(), "an object");
  const auto member = value_->find(std::string(key));
  if (member == value_->end()) return std::nullopt;
  return part(*member, place_of(key)).as<double>();
}

std::string Json::text() const { return value_->dump(2, ' ', true, Library::error_handler_t::replace); }

void print_json(const Json& report) {
  Json versioned = report;
  versioned.set("schema", 1);
  fmt::print("{}\n", versioned.text());
}

}  // namespace ortx::cli
