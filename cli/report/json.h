// JSON for reports. The library is slow to compile, so only json.cpp includes it.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include <concepts>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/sizes/size.h"

namespace ortx::cli {

// Json::object({{"name", name}, {"shape", shape}}). Copies share their content.
class Json {
 public:
  Json();  // null, which is also how a number that is not finite is written.
  Json(bool value);
  Json(int64_t value);
  Json(double value);
  Json(std::string_view value);
  Json(const char* value) : Json(std::string_view(value)) {}
  Json(const std::string& value) : Json(std::string_view(value)) {}
  template <std::integral T>
  Json(T value) : Json(static_cast<int64_t>(value)) {}
  Json(Size value) : Json(static_cast<int64_t>(value)) {}
  template <class T>
  Json(const std::vector<T>& items) : Json(array()) {
    for (const T& item : items) push(item);
  }

  static Json array();
  static Json object(std::initializer_list<std::pair<std::string_view, Json>> members = {});
  static Json read(const std::filesystem::path& path);  // Throws ModelError.

  void push(const Json& item);
  void set(std::string_view key, const Json& value);

  // These throw ModelError, naming the place in the file, if the value is of another kind or lacks the key.
  bool is_list() const;
  bool has(std::string_view key) const;  // With a value other than null.
  Json at(std::string_view key) const;
  std::vector<Json> items() const;
  template <class T>
  T as() const;  // bool, int64_t, double, std::string or a vector of strings.
  template <class T>
  T get(std::string_view key) const {
    return at(key).as<T>();
  }
  template <class T>
  T get(std::string_view key, const T& fallback) const {
    return has(key) ? get<T>(key) : fallback;
  }
  std::optional<double> find_number(std::string_view key) const;

  std::string text() const;  // ASCII only, so it is safe on a terminal.

 private:
  Json part(nlohmann::ordered_json& value, std::string place) const;
  void require(bool is_right_kind, std::string_view kind) const;
  std::string place_of(std::string_view key) const;

  std::shared_ptr<nlohmann::ordered_json> value_;
  std::string place_;  // cases[3].name
};

// Prints a command's report, an object, with its "schema".
void print_json(const Json& report);

}  // namespace ortx::cli
