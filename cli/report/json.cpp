#include "cli/report/json.h"

#include <nlohmann/json.hpp>

#include "engine/files/mapped_file.h"
#include "engine/support/error.h"

namespace ortx::cli {

using Library = nlohmann::ordered_json;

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

Json Json::at(std::string_view key) const {
  if (!has(key)) throw ModelError("\"{}\" is missing", key);
  Json member;
  member.value_ = {value_, &value_->at(std::string(key))};
  return member;
}

std::vector<Json> Json::items() const {
  if (!value_->is_array()) throw ModelError("expected a list, but found a JSON {}", value_->type_name());
  std::vector<Json> items;
  for (Library& item : *value_) items.emplace_back().value_ = {value_, &item};
  return items;
}

template <class T>
T Json::as() const {
  try {
    return value_->get<T>();
  } catch (const Library::exception& error) {
    throw ModelError("{}", error.what());
  }
}
template bool Json::as() const;
template int64_t Json::as() const;
template double Json::as() const;
template std::string Json::as() const;
template std::vector<std::string> Json::as() const;

std::optional<double> Json::find_number(std::string_view key) const {
  if (!value_->is_object()) throw ModelError("expected an object, but found a JSON {}", value_->type_name());
  const auto member = value_->find(std::string(key));
  if (member == value_->end()) return std::nullopt;
  if (!member->is_number()) throw ModelError("\"{}\" must be a number, but is a JSON {}", key, member->type_name());
  return member->get<double>();
}

std::string Json::text() const { return value_->dump(2, ' ', true, Library::error_handler_t::replace); }

void print_json(const Json& report) {
  Json versioned = report;
  versioned.set("schema", 1);
  fmt::print("{}\n", versioned.text());
}

}  // namespace ortx::cli
