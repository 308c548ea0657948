#pragma once

// Settings are read through this class, which keeps the JSON library's large header out of the
// rest of the engine and turns its failures into messages that name the member.

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <nlohmann/json_fwd.hpp>

namespace embertide {

// An immutable JSON value. Copies are cheap. Accessors throw if the value has another type.
class Json {
 public:
  static constexpr int max_depth = 64;

  Json();  // null
  Json(bool value);
  Json(uint64_t value);
  Json(double value);
  Json(const std::string& value);
  Json(const char* value) : Json(std::string(value)) {}
  static Json array(const std::vector<Json>& items);
  static Json object(std::initializer_list<std::pair<std::string, Json>> members);
  static Json parse(std::string_view text);

  // Members are sorted, so equal values give equal text.
  std::string dump(int indent = -1) const;

  bool has(const std::string& name) const;
  Json operator[](const std::string& name) const;
  // The member, or `fallback` if it is absent or null.
  Json get(const std::string& name, const Json& fallback) const;
  Json with(const std::string& name, const Json& value) const;

  bool boolean() const;
  uint64_t integer(uint64_t least = 0, uint64_t most = UINT64_MAX) const;
  double number() const;
  std::string text() const;
  std::vector<Json> items() const;
  // The index of this text in `names`.
  size_t choice(std::initializer_list<std::string_view> names) const;

 private:
  Json(std::shared_ptr<const nlohmann::json> value, std::string name);
  static Json own(nlohmann::json value);
  Json child(const nlohmann::json& value, std::string name) const;
  [[noreturn]] void expected(const std::string& what) const;

  std::shared_ptr<const nlohmann::json> value_;
  std::string name_;  // the member that held the value, for messages
};

}  // namespace embertide
