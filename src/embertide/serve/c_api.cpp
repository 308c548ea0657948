#include <map>

#include "embertide/serve/column_builder.h"
#include "embertide/serve/embertide.h"
#include "embertide/serve/predictor.h"

struct embertide_predictor : embertide::Predictor {  // NOLINT(readability-identifier-naming)
  embertide_predictor(const char* folder, size_t threads) : Predictor(folder, threads) {
    for (const std::string& name : columns()) places.emplace(name, places.size());
    output_names = embertide::output_names(structure().definition()["schema"]["labels"]);
  }

  std::map<std::string_view, size_t> places;
  std::vector<std::string> output_names;
};

namespace embertide {
namespace {

constexpr size_t max_values = INT32_MAX;  // rows in a request, or values in a column

std::array<char, 1024>& last_error() {
  thread_local std::array<char, 1024> message{};
  return message;
}

embertide_status report(embertide_status status, std::string_view message) {
  last_error()[message.copy(last_error().data(), last_error().size() - 1)] = '\0';
  return status;
}

embertide_status status_of(ErrorKind kind) {
  if (kind == ErrorKind::not_found) return EMBERTIDE_NOT_FOUND;
  if (kind == ErrorKind::damaged) return EMBERTIDE_DAMAGED;
  return kind == ErrorKind::io ? EMBERTIDE_IO : EMBERTIDE_INVALID;
}

embertide_status guarded(FunctionRef<void()> work) noexcept {
  try {
    work();
    return EMBERTIDE_OK;
  } catch (const Error& error) {
    return report(status_of(error.kind()), error.what());
  } catch (const std::bad_alloc&) {
    return report(EMBERTIDE_NO_MEMORY, "out of memory");
  } catch (const std::exception& error) {
    return report(EMBERTIDE_INTERNAL, error.what());
  }
}

template <typename T>
T* required(T* pointer, const char* name) {
  if (pointer == nullptr) invalid(name, " is NULL");
  return pointer;
}

size_t value_count(const embertide_column& given, size_t rows) {
  if (given.offsets == nullptr) return rows;
  const std::span offsets(given.offsets, rows + 1);
  if (offsets[0] < 0 || !std::ranges::is_sorted(offsets) || offsets[rows] > int64_t{max_values}) {
    invalid("the offsets of column ", in_quotes(given.name),
            " must rise from 0 or more to at most ", max_values);
  }
  return static_cast<size_t>(offsets[rows]);
}

RawColumn build(const embertide_column& given, size_t rows, ColumnBuilder& builder) {
  if (given.shared != 0) rows = 1;
  const size_t count = value_count(given, rows);
  if (given.type < EMBERTIDE_INT32 || given.type > EMBERTIDE_TEXT) {
    invalid("column ", in_quotes(given.name), " has type ", given.type,
            ", which is no embertide_type");
  }
  if (given.values == nullptr && count > 0)
    invalid("column ", in_quotes(given.name), " has no values");
  if (given.type == EMBERTIDE_TEXT) {
    builder.start_text(count);
    for (size_t i = 0; i < count; ++i) {
      const char* text = static_cast<const char* const*>(given.values)[i];
      const bool missing = text == nullptr || (given.missing != nullptr && given.missing[i] != 0);
      builder.add_text(missing ? "" : text);
      if (missing) builder.set_missing(i);
    }
  } else {
    constexpr std::array formats = {"i", "l", "L", "f", "g"};
    builder.borrow(formats[static_cast<size_t>(given.type - EMBERTIDE_INT32)], given.values, count);
    for (size_t i = 0; i < count && given.missing != nullptr; ++i) {
      if (given.missing[i] != 0) builder.set_missing(i);
    }
  }
  if (given.offsets != nullptr) std::copy_n(given.offsets, rows + 1, builder.make_lists(rows));
  return {builder.column(), given.shared != 0};
}

// In the model's order.
std::vector<const embertide_column*> matched(const embertide_predictor& predictor,
                                             std::span<const embertide_column> columns) {
  const std::vector<std::string>& names = predictor.columns();
  std::vector<const embertide_column*> found(names.size());
  for (size_t place = 0; const embertide_column& column : columns) {
    const std::string_view name = required(column.name, "a column's name");
    if (place >= names.size() || names[place] != name) {
      const auto known = predictor.places.find(name);
      if (known == predictor.places.end()) continue;
      place = known->second;
    }
    if (std::exchange(found[place++], &column) != nullptr) {
      invalid("the request has column ", in_quotes(name), " twice");
    }
  }
  for (size_t i = 0; i < names.size(); ++i) {
    if (found[i] == nullptr) invalid("the request has no column ", in_quotes(names[i]));
  }
  return found;
}

const char* name_at(const std::vector<std::string>& names, size_t index) {
  return index < names.size() ? names[index].c_str() : nullptr;
}

}  // namespace
}  // namespace embertide

using embertide::guarded;
using embertide::required;

const char* embertide_last_error() { return embertide::last_error().data(); }

embertide_status embertide_open(const char* folder, size_t threads,
                                embertide_predictor** predictor) {
  return guarded([&] {
    *required(predictor, "the place for the predictor") = nullptr;
    *predictor = new embertide_predictor(required(folder, "the folder"), threads);
  });
}

void embertide_close(embertide_predictor* predictor) { delete predictor; }

size_t embertide_column_count(const embertide_predictor* predictor) {
  return predictor != nullptr ? predictor->columns().size() : 0;
}

const char* embertide_column_name(const embertide_predictor* predictor, size_t index) {
  return predictor != nullptr ? embertide::name_at(predictor->columns(), index) : nullptr;
}

size_t embertide_output_count(const embertide_predictor* predictor) {
  return predictor != nullptr ? predictor->width() : 0;
}

const char* embertide_output_name(const embertide_predictor* predictor, size_t index) {
  return predictor != nullptr ? embertide::name_at(predictor->output_names, index) : nullptr;
}

embertide_status embertide_predict(embertide_predictor* predictor, const embertide_column* columns,
                                   size_t count, size_t rows, float* scores) {
  using namespace embertide;
  return guarded([&] {
    required(predictor, "the predictor");
    const auto found = matched(*predictor, {required(columns, "the array of columns"), count});
    if (rows > max_values) invalid("a request has at most ", max_values, " rows, not ", rows);
    if (rows == 0) return;
    SpareBuilders builders(found.size());
    std::vector<RawColumn> request;
    request.reserve(found.size());
    for (size_t i = 0; i < found.size(); ++i)
      request.push_back(build(*found[i], rows, builders[i]));
    predictor->predict(request, rows, required(scores, "the array of scores"));
  });
}

embertide_status embertide_apply(embertide_predictor* predictor, const char* delta) {
  return guarded(
      [&] { required(predictor, "the predictor")->apply(required(delta, "the delta")); });
}

uint64_t embertide_steps(const embertide_predictor* predictor) {
  uint64_t steps = 0;
  guarded([&] { steps = required(predictor, "the predictor")->model()->revision().steps; });
  return steps;
}
