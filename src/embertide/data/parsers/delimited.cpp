#include "embertide/data/parsers/delimited.h"

#include <algorithm>
#include <bitset>
#include <mutex>

#include "embertide/data/numerals.h"
#include "embertide/data/parsers/arrow_export.h"
#include "embertide/data/parsers/cell_cutter.h"

namespace embertide {
namespace {

constexpr size_t longest_block = size_t{1} << 30;  // keeps offsets within 32 bits
constexpr size_t short_cell = 16;                  // bytes that are copied without a call
constexpr size_t tile_rows = 64;                   // whose text and cells stay in the cache
static_assert(short_cell <= CellCutter::padding);

// Lends objects out, and keeps those that come back while it lasts.
template <typename T>
class Recycler {
 public:
  std::shared_ptr<T> lend() {
    const std::scoped_lock lock(spare_->mutex);
    if (spare_->objects.empty()) spare_->objects.push_back(std::make_shared<T>());
    std::shared_ptr<T> object = std::move(spare_->objects.back());
    spare_->objects.pop_back();
    return {object.get(), [object, home = std::weak_ptr(spare_)](T* /*lent*/) mutable {
              if (const std::shared_ptr<Spare> spare = home.lock()) {
                const std::scoped_lock again(spare->mutex);
                spare->objects.push_back(std::move(object));
              }
            }};
  }

 private:
  struct Spare {
    std::mutex mutex;
    std::vector<std::shared_ptr<T>> objects;
  };
  std::shared_ptr<Spare> spare_ = std::make_shared<Spare>();
};

struct CutText {
  Buffer<char> text;
  Buffer<CellSpan> cells;  // of the good rows, row by row

  std::string_view operator[](CellSpan cell) const { return {&text[cell.begin], cell.size}; }
};

struct CellColumns {
  Buffer<int32_t> starts;  // rows + 1 for each column
  Buffer<char> bytes;
};

bool is_blank(std::string_view cell) {
  return std::ranges::all_of(cell, [](char letter) { return letter == ' ' || letter == '\t'; });
}

// Tells the rows that hold a header's names, in any letter case.
class HeaderNames {
 public:
  enum class Match : uint8_t { none, same, reordered };

  explicit HeaderNames(const DelimitedFormat& format) : format_(format) {
    for (const std::string& name : format.header) {
      in_order_.push_back(folded(name));
      if (!name.empty()) initials_.set(initial(name));
    }
    sorted_ = in_order_;
    std::ranges::sort(sorted_);
  }

  // `first` is the row's first cell that is not blank.
  Match match(std::string_view first, std::span<const CellSpan> row, const CutText& cut) const {
    if (sorted_.empty() || !is_name(trimmed(first))) return Match::none;
    std::vector<std::string> cells;
    for (const CellSpan cell : row) {
      cells.push_back(folded(cut[cell]));
      if (!std::ranges::binary_search(sorted_, cells.back())) return Match::none;
    }
    if (cells == in_order_) return Match::same;
    std::ranges::sort(cells);
    return cells == sorted_ ? Match::reordered : Match::none;
  }

 private:
  static size_t initial(std::string_view text) { return static_cast<uint8_t>(lower_case(text[0])); }

  bool is_name(std::string_view cell) const {
    const auto same = [cell](const std::string& name) { return equal_in_any_case(name, cell); };
    return !cell.empty() && initials_[initial(cell)] && std::ranges::any_of(format_.header, same);
  }

  std::string folded(std::string_view cell) const {
    const auto ascii = [](char letter) { return static_cast<signed char>(letter) >= ' '; };
    if (!std::ranges::all_of(cell, ascii)) return format_.lower(cell);
    std::string lower(trimmed(cell));
    std::ranges::transform(lower, lower.begin(), lower_case);
    return lower;
  }

  const DelimitedFormat& format_;
  std::vector<std::string> in_order_;
  std::vector<std::string> sorted_;
  std::bitset<256> initials_;
};

// Returns the number of good rows.
size_t cut_rows(std::string_view text, const DelimitedFormat& format, const HeaderNames& header,
                CutText& cut, DelimitedRows& out) {
  const size_t width = format.names.size();
  const std::string filler = {' ', '\t', '"', format.separator};
  size_t rows = 0;
  for (CellCutter cutter(text, format.separator, format.quotes, cut.text); cutter.find_row();) {
    cut.cells.resize((rows + 1) * width);
    const std::span row(&cut.cells[rows * width], width);
    const size_t begin = cutter.place();
    if (const size_t cells = cutter.cut_row(row); cells != width) {
      const std::string_view line = text.substr(begin, cutter.place() - begin);
      if (line.find_first_not_of(filler) == std::string_view::npos) continue;
      out.ragged.push_back({rows + out.ragged.size(), cells, std::string(line)});
      continue;
    }
    const auto first = std::ranges::find_if(row, [&](CellSpan c) { return !is_blank(cut[c]); });
    if (first == row.end()) {
      out.had_empty_rows |= format.drops_empty_rows;
      rows += format.drops_empty_rows ? 0 : 1;
      continue;
    }
    const HeaderNames::Match match = header.match(cut[*first], row, cut);
    out.ended_at_other_header = match == HeaderNames::Match::reordered;
    if (out.ended_at_other_header) break;
    out.had_header |= match == HeaderNames::Match::same;
    rows += match == HeaderNames::Match::none ? 1 : 0;
  }
  return rows;
}

// Gives each wanted column its part of `out`, and returns where the bytes of each begin.
std::vector<char*> lay_out(const CutText& cut, size_t rows, const DelimitedFormat& format,
                           CellColumns& out) {
  const size_t width = format.names.size();
  std::vector<uint32_t> sizes(width, short_cell);
  for (size_t row = 0; row < rows; ++row) {
    for (size_t i = 0; i < width; ++i) sizes[i] += cut.cells[row * width + i].size;
  }
  out.starts.resize((rows + 1) * format.wanted.size());
  out.bytes.reserve(cut.text.size() + short_cell * width);
  std::vector<char*> firsts;
  char* next = out.bytes.data();
  for (const size_t column : format.wanted) {
    out.starts[firsts.size() * (rows + 1)] = 0;
    firsts.push_back(std::exchange(next, next + sizes[column]));
  }
  return firsts;
}

// Appends `count` cells that lie `stride` apart to a column, whose size so far is `starts[0]`.
// Within its caller, it would have too few registers.
[[gnu::noinline]] void append_cells(const char* text, const CellSpan* cells, size_t stride,
                                    size_t count, int32_t* starts, char* bytes) {
  int32_t end = starts[0];
  for (size_t row = 0; row < count; ++row) {
    const CellSpan cell = cells[row * stride];
    std::memcpy(bytes + end, text + cell.begin, short_cell);
    if (cell.size > short_cell) std::memcpy(bytes + end, text + cell.begin, cell.size);
    starts[row + 1] = end += static_cast<int32_t>(cell.size);
  }
}

}  // namespace

struct DelimitedParser::Shared {
  explicit Shared(DelimitedFormat given) : format(std::move(given)), header(format) {}

  DelimitedFormat format;
  HeaderNames header;
  Recycler<CutText> cuts;
  Recycler<CellColumns> columns;
};

DelimitedParser::DelimitedParser(DelimitedFormat format) {
  std::vector<bool> taken(format.names.size());
  for (const size_t column : format.wanted) {
    if (column >= taken.size() || taken[column]) invalid("column ", column, " cannot be taken");
    taken[column] = true;
  }
  shared_ = std::make_shared<Shared>(std::move(format));
}

void DelimitedParser::parse(std::string_view text, DelimitedRows& out) const {
  if (text.size() > longest_block) invalid("a block of text is beyond the limit of 1 GiB");
  const DelimitedFormat& format = shared_->format;
  const std::shared_ptr<CutText> cut = shared_->cuts.lend();
  const std::shared_ptr<CellColumns> columns = shared_->columns.lend();
  const size_t rows = cut_rows(text, format, shared_->header, *cut, out);
  const std::vector<char*> bytes = lay_out(*cut, rows, format, *columns);
  const size_t width = format.names.size();
  for (size_t row = 0; row < rows; row += tile_rows) {
    for (size_t i = 0; i < bytes.size(); ++i) {
      append_cells(cut->text.data(), &cut->cells[row * width + format.wanted[i]], width,
                   std::min(tile_rows, rows - row), &columns->starts[i * (rows + 1) + row],
                   bytes[i]);
    }
  }

  out.batch.reset();
  const ArrowExport batch = {out.batch.schema, out.batch.array};
  batch.make("+s", "", rows, bytes.size(), {nullptr}, nullptr);
  for (size_t i = 0; i < bytes.size(); ++i) {
    batch.child(i).make("z", format.names[format.wanted[i]], rows, 0,
                        {nullptr, &columns->starts[i * (rows + 1)], bytes[i]}, columns);
  }
}

}  // namespace embertide
