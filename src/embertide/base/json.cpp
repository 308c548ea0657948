#include "embertide/base/json.h"

#include <nlohmann/json.hpp>

#include "embertide/base/error.h"

namespace embertide {
namespace {

// Copying and writing a value recurse, so depth is refused before a value exists. The library's
// callback could do that, but with one it takes quadratic time over a list of objects.
void refuse_deep_json(std::string_view text) {
  int depth = 0;
  bool quoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '"') {
      quoted = !quoted;
    } else if (quoted) {
      i += text[i] == '\\' ? 1 : 0;
    } else if (text[i] == ']' || text[i] == '}') {
      --depth;
    } else if ((text[i] == '[' || text[i] == '{') && ++depth > Json::max_depth) {
      invalid("JSON is nested more than ", Json::max_depth, " levels deep");
    }
  }
}

}  // namespace

Json::Json(std::shared_ptr<const nlohmann::json> value, std::string name)
    : value_(std::move(value)), name_(std::move(name)) {}

Json Json::own(nlohmann::json value) {
  return {std::make_shared<const nlohmann::json>(std::move(value)), "value"};
}

Json Json::child(const nlohmann::json& value, std::string name) const {
  return {std::shared_ptr<const nlohmann::json>(value_, &value), std::move(name)};
}

Json::Json() : Json(own(nullptr)) {}
Json::Json(bool value) : Json(own(value)) {}
Json::Json(uint64_t value) : Json(own(value)) {}
Json::Json(double value) : Json(own(value)) {}
Json::Json(const std::string& value) : Json(own(value)) {}

Json Json::array(const std::vector<Json>& items) {
  nlohmann::json result = nlohmann::json::array();
  for (const Json& item : items) result.push_back(*item.value_);
  return own(std::move(result));
}

Json Json::object(std::initializer_list<std::pair<std::string, Json>> members) {
  nlohmann::json result = nlohmann::json::object();
  for (const auto& [name, value] : members) result[name] = *value.value_;
  return own(std::move(result));
}

Json Json::parse(std::string_view text) {
  refuse_deep_json(text);
  try {
    return own(nlohmann::json::parse(text));
  } catch (const nlohmann::json::exception& error) {
    invalid("not valid JSON: ", error.what());
  }
}

std::string Json::dump(int indent) const {
  return value_->dump(indent, ' ', false, nlohmann::json::error_handler_t::replace);
}

void Json::expected(const std::string& what) const {
  invalid(name_, " must be ", what, ", not ", dump().substr(0, 80));
}

bool Json::has(const std::string& name) const {
  return value_->contains(name) && !value_->at(name).is_null();
}

Json Json::operator[](const std::string& name) const {
  if (!value_->is_object()) expected("an object");
  if (!value_->contains(name)) invalid(in_quotes(name), " is missing");
  return child(value_->at(name), name);
}

Json Json::get(const std::string& name, const Json& fallback) const {
  return has(name) ? (*this)[name] : fallback;
}

Json Json::with(const std::string& name, const Json& value) const {
  if (!value_->is_object()) expected("an object");
  nlohmann::json result = *value_;
  result[name] = *value.value_;
  return own(std::move(result));
}

bool Json::boolean() const {
  if (!value_->is_boolean()) expected("true or false");
  return value_->get<bool>();
}

uint64_t Json::integer(uint64_t least, uint64_t most) const {
  if (value_->is_number_unsigned()) {
    const auto value = value_->get<uint64_t>();
    if (value >= least && value <= most) return value;
  }
  expected(cat("a whole number from ", least, " to ", most));
}

double Json::number() const {
  if (!value_->is_number()) expected("a number");
  return value_->get<double>();
}

std::string Json::text() const {
  if (!value_->is_string()) expected("text");
  return value_->get<std::string>();
}

std::vector<Json> Json::items() const {
  if (!value_->is_array()) expected("a list");
  std::vector<Json> result;
  result.reserve(value_->size());
  for (const nlohmann::json& item : *value_) result.push_back(child(item, "each of " + name_));
  return result;
}

size_t Json::choice(std::initializer_list<std::string_view> names) const {
  std::string known;
  size_t index = 0;
  for (const std::string_view name : names) {
    if (value_->is_string() && value_->get_ref<const std::string&>() == name) return index;
    known += cat(index++ == 0 ? "" : ", ", name);
  }
  expected("one of " + known);
}

}  // namespace embertide
