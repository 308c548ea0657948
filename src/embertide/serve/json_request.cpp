#include "embertide/serve/json_request.h"

#include <bit>
#include <cmath>
#include <limits>

namespace embertide {
namespace {

constexpr size_t most_other_columns = 100;

// Calls `each` for the items of an array or the members of an object, while it returns true.
template <typename Each>
bool take_all(JsonScanner& json, char open, char close, const Each& each) {
  if (!json.take(open)) return false;
  if (json.take(close)) return true;
  do {
    if (!each()) return false;
  } while (json.take(','));
  return json.take(close);
}

bool is_gap(const JsonValue& value) { return value.kind <= JsonValue::nan; }

// Returns false if an integer would be rounded.
bool build_reals(std::span<const JsonValue> values, ColumnBuilder& builder) {
  auto* numbers = static_cast<double*>(builder.own("g", values.size()));
  for (const JsonValue& value : values) {
    if (value.kind == JsonValue::real) {
      *numbers++ = std::bit_cast<double>(value.bits);
      continue;
    }
    const auto whole = static_cast<double>(static_cast<int64_t>(value.bits));
    if (std::abs(whole) >= 0x1p53) return false;
    *numbers++ = is_gap(value) ? std::numeric_limits<double>::quiet_NaN() : whole;
  }
  return true;
}

// Brackets within strings count too, as they do in the front.
size_t containers_in(std::string_view body) {
  return static_cast<size_t>(std::ranges::count(body, '[') + std::ranges::count(body, '{'));
}

}  // namespace

RequestForm::RequestForm(const std::vector<std::string>& columns,
                         const std::vector<std::string>& lists, Limits given)
    : holds_lists(columns.size()), limits(given) {
  for (size_t i = 0; i < columns.size(); ++i) places.emplace(columns[i], i);
  for (const std::string& name : lists) {
    if (const auto found = places.find(name); found != places.end()) {
      holds_lists[found->second] = true;
    }
  }
}

bool JsonRequest::read(const RequestForm& form, std::string_view body) {
  const RequestForm::Limits& limits = form.limits;
  if (body.size() > UINT32_MAX) return false;
  if (body.size() > limits.containers && containers_in(body) > limits.containers) return false;
  const size_t count = form.holds_lists.size();
  const size_t most_names = count + most_other_columns;
  // The front counts a gap for each name in each row, and in each shared null.
  most_rows_ = std::min(limits.rows, std::max(limits.values / most_names, most_names) - most_names);
  form_ = &form;
  rows_ = 1;
  counted_ = false;
  cells_.resize(most_names);
  for (Cells& cells : cells_) {
    if (std::exchange(cells.source, Cells::absent) == Cells::absent) continue;
    cells.singles = false;
    cells.rows = cells.kinds = 0;
    cells.values.clear();
    cells.starts.clear();
  }
  others_.clear();
  leads_.clear();
  texts_.clear();
  JsonScanner json(body, texts_);
  if (!read_body(json) || rows_ == 0 || rows_ > most_rows_) return false;
  if (rows_ * shared_values() > limits.values) return false;
  builders_.resize(count);
  columns_.clear();
  for (size_t i = 0; i < count; ++i) {
    if (!build(cells_[i], form.holds_lists[i], builders_[i])) return false;
    columns_.push_back({builders_[i].column(), cells_[i].source == Cells::shared});
  }
  return true;
}

bool JsonRequest::read_body(JsonScanner& json) {
  bool has_rows = false;
  bool has_shared = false;
  const auto take_null = [&] { return json.next() == 'n' && json.take("null"); };
  const auto member = [&] {
    std::string_view name;
    if (!json.take_name(name)) return false;
    if (name == "rows" && !std::exchange(has_rows, true)) {
      return json.next() == '[' ? read_rows(json) : read_columns(json, false);
    }
    if (name == "shared" && !std::exchange(has_shared, true)) {
      return take_null() || read_columns(json, true);
    }
    return name == "output" && take_null();
  };
  return take_all(json, '{', '}', member) && json.finished();
}

bool JsonRequest::read_rows(JsonScanner& json) {
  rows_ = 0;
  return take_all(json, '[', ']', [&] {
    ++rows_;
    return rows_ <= most_rows_ && read_row(json, rows_ - 1);
  });
}

[[gnu::flatten]] bool JsonRequest::read_row(JsonScanner& json, size_t row) {
  if (!json.take('{')) return false;
  for (size_t place = 0;; ++place) {
    if (place == leads_.size() || !json.take(leads_[place].bytes)) {
      const char* start = json.place();
      if (json.take('}')) return true;
      Cells* cells = place == 0 || json.take(',') ? take_column(json) : nullptr;
      if (cells == nullptr || cells->source == Cells::shared) return false;
      cells->source = Cells::own;
      json.next();
      if (place == leads_.size()) leads_.emplace_back();
      leads_[place] = {{start, json.place()}, cells};
    }
    if (!read_cell(json, *leads_[place].cells, row)) return false;
  }
}

// Unless all are shared, a member that is an array has each row's value.
bool JsonRequest::read_columns(JsonScanner& json, bool all_shared) {
  return take_all(json, '{', '}', [&] {
    Cells* cells = take_column(json);
    if (cells == nullptr || cells->source != Cells::absent) return false;
    cells->source = all_shared || json.next() != '[' ? Cells::shared : Cells::own;
    if (cells->source == Cells::shared) return read_cell(json, *cells, 0);
    const auto item = [&] {
      return cells->rows < most_rows_ && read_cell(json, *cells, cells->rows);
    };
    if (!take_all(json, '[', ']', item)) return false;
    if (!std::exchange(counted_, true)) rows_ = cells->rows;
    return rows_ == cells->rows;
  });
}

bool JsonRequest::read_cell(JsonScanner& json, Cells& cells, size_t row) {
  if (std::exchange(cells.rows, row + 1) > row) return false;  // the row has named it before
  const auto add = [&] {
    JsonValue& value = *cells.values.extend(1);
    if (!json.take_value(value)) return false;
    cells.kinds |= value.kind;
    return true;
  };
  const char first = json.next();
  if (first == 'n') return json.take("null");
  if (first == '[') {
    while (cells.starts.size() <= row) cells.starts.push_back(std::ssize(cells.values));
    return take_all(json, '[', ']', add);
  }
  cells.singles = true;
  while (cells.values.size() < row) cells.values.push_back({});
  return add();
}

JsonRequest::Cells* JsonRequest::take_column(JsonScanner& json) {
  std::string_view name;
  if (!json.take_name(name)) return nullptr;
  name_ = name;
  if (const auto found = form_->places.find(name_); found != form_->places.end()) {
    return &cells_[found->second];
  }
  const auto other = static_cast<size_t>(std::ranges::find(others_, name_) - others_.begin());
  if (other == most_other_columns) return nullptr;
  if (other == others_.size()) others_.push_back(name_);
  return &cells_[form_->holds_lists.size() + other];
}

// At least as many as the front counts, for which text may be split.
size_t JsonRequest::shared_values() const {
  size_t count = 0;
  for (const Cells& cells : cells_) {
    if (cells.source != Cells::shared) continue;
    count += size_t{cells.values.empty()};
    for (const JsonValue& value : cells.values) count += 1 + value.size / 8;
  }
  return count;
}

bool JsonRequest::build(Cells& cells, bool holds_lists, ColumnBuilder& builder) const {
  const bool own = cells.source == Cells::own;
  const size_t rows = own ? rows_ : 1;
  if (cells.source == Cells::absent) return false;
  if (cells.singles && (!cells.starts.empty() || (own && holds_lists))) return false;
  if (cells.singles || (!own && cells.starts.empty())) {
    while (cells.values.size() < rows) cells.values.push_back({});
    return build_values(cells, builder);
  }
  if (!build_values(cells, builder)) return false;
  while (cells.starts.size() <= rows) cells.starts.push_back(std::ssize(cells.values));
  std::ranges::copy(cells.starts, builder.make_lists(rows));
  return true;
}

bool JsonRequest::build_values(const Cells& cells, ColumnBuilder& builder) const {
  using enum JsonValue::Kind;
  const std::span<const JsonValue> values = cells.values;
  const auto only = [&](unsigned kinds) { return (cells.kinds & ~(kinds | null | nan)) == 0; };
  if (const bool is_signed = only(truth | natural | negative); is_signed || only(natural | huge)) {
    auto* numbers = static_cast<uint64_t*>(builder.own(is_signed ? "l" : "L", values.size()));
    for (const JsonValue& value : values) *numbers++ = value.bits;
  } else if (only(text)) {
    builder.start_text(values.size());
    for (const JsonValue& value : values)
      builder.add_text({texts_.data() + value.bits, value.size});
  } else {
    return only(truth | natural | negative | real) && build_reals(values, builder);
  }
  for (size_t i = 0; i < values.size(); ++i) {
    if (is_gap(values[i])) builder.set_missing(i);
  }
  return true;
}

size_t JsonRequest::bytes() const {
  size_t total = texts_.capacity();
  for (const Cells& cells : cells_) {
    total += cells.values.capacity() * sizeof(JsonValue) + cells.starts.capacity() * 8;
  }
  for (const ColumnBuilder& builder : builders_) total += builder.bytes();
  return total;
}

}  // namespace embertide
