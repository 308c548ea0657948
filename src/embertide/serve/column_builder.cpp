#include "embertide/serve/column_builder.h"

namespace embertide {
namespace {

constexpr size_t most_kept_bytes = size_t{4} << 20;

std::vector<ColumnBuilder>& kept_builders() {
  thread_local std::vector<ColumnBuilder> builders;
  return builders;
}

}  // namespace

SpareBuilders::SpareBuilders(size_t count) : builders_(std::exchange(kept_builders(), {})) {
  if (builders_.size() < count) builders_.resize(count);
}

SpareBuilders::~SpareBuilders() {
  size_t bytes = 0;
  for (const ColumnBuilder& builder : builders_) bytes += builder.bytes();
  if (bytes <= most_kept_bytes) kept_builders().swap(builders_);
}

void ColumnBuilder::start_text(size_t count) {
  borrow("Z", nullptr, count);
  words_.assign(1, 0);
  text_.clear();
}

void ColumnBuilder::add_text(std::string_view text) {
  text_.append(text);
  words_.push_back(static_cast<int64_t>(text_.size()));
}

void ColumnBuilder::set_missing(size_t value) {
  if (present_.empty()) present_.assign(ceil_div(count_, 8), 0xff);
  present_[value / 8] &= static_cast<uint8_t>(~(1U << value % 8));
}

int64_t* ColumnBuilder::make_lists(size_t rows) {
  lists_.resize(rows + 1);
  return lists_.data();
}

Column ColumnBuilder::column() {
  buffers_ = {present_.data(), borrowed_ != nullptr ? borrowed_ : words_.data(), text_.data()};
  schemas_[0].format = format_;
  arrays_[0].null_count = present_.empty() ? 0 : -1;
  arrays_[0].n_buffers = std::ssize(buffers_);
  arrays_[0].buffers = buffers_.data();
  if (lists_.empty()) return {schemas_[0], arrays_[0]};
  item_schema_ = schemas_.data();
  item_array_ = arrays_.data();
  list_buffers_ = {nullptr, lists_.data()};
  schemas_[1].format = "+L";
  schemas_[1].children = &item_schema_;
  arrays_[1].buffers = list_buffers_.data();
  arrays_[1].children = &item_array_;
  return {schemas_[1], arrays_[1]};
}

}  // namespace embertide
