#include "embertide/data/parsers/delimited.h"

#include <algorithm>
#include <bitset>

#include "embertide/base/recycler.h"
#include "embertide/data/numerals.h"
#include "embertide/data/parsers/arrow_export.h"
#include "embertide/data/parsers/cell_cutter.h"

namespace embertide {
namespace {

constexpr size_t longest_block = size_t{1} << 30;  // keeps offsets within 32 bits
constexpr size_t short_cell = 16;                  // bytes that are copied without a call
constexpr size_t tile_rows = 64;                   // whose text and cells stay in the cache
static_assert(short_cell <= CellCutter::padding);

struct CutText {
  Buffer<char> text;
  Buffer<CellSpan> cells;  // of a tile's good rows, row by row

  std::string_view operator[](CellSpan cell) const { return {&text[cell.begin], cell.size}; }
};

struct CellColumn {
  Buffer<int32_t> starts;  // one more than its rows
  Buffer<char> bytes;
};
using CellColumns = std::vector<CellColumn>;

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

// Cuts until a tile is full or the text ends. Returns the number of good rows.
size_t cut_tile(std::string_view text, const DelimitedFormat& format, const HeaderNames& header,
                size_t rows_before, CellCutter& cutter, CutText& cut, DelimitedRows& out) {
  const size_t width = format.names.size();
  const std::string filler = {' ', '\t', '"', format.separator};
  size_t rows = 0;
  while (rows < tile_rows && !out.ended_at_other_header && cutter.find_row()) {
    cut.cells.resize((rows + 1) * width);
    const std::span row(&cut.cells[rows * width], width);
    const size_t begin = cutter.place();
    if (const size_t cells = cutter.cut_row(row); cells != width) {
      const std::string_view line = text.substr(begin, cutter.place() - begin);
      if (line.find_first_not_of(filler) == std::string_view::npos) continue;
      out.ragged.push_back({rows_before + rows + out.ragged.size(), cells, std::string(line)});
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
    out.had_header |= match == HeaderNames::Match::same;
    rows += match == HeaderNames::Match::none ? 1 : 0;
  }
  return rows;
}

// Appends `count` cells that lie `stride` apart. It makes room for `tiles` like these.
// Within its caller, it would have too few registers.
[[gnu::noinline]] void append_cells(const char* text, const CellSpan* cells, size_t stride,
                                    size_t count, size_t tiles, CellColumn& column) {
  int32_t end = column.starts.back();
  size_t size = 0;
  for (size_t row = 0; row < count; ++row) size += cells[row * stride].size;
  column.starts.reserve(column.starts.size() + count * tiles);
  column.bytes.reserve(column.bytes.size() + size * tiles + short_cell);
  column.bytes.extend(size);
  char* bytes = column.bytes.data();
  int32_t* ends = column.starts.extend(count);
  for (size_t row = 0; row < count; ++row) {
    const CellSpan cell = cells[row * stride];
    std::memcpy(bytes + end, text + cell.begin, short_cell);
    if (cell.size > short_cell) std::memcpy(bytes + end, text + cell.begin, cell.size);
    ends[row] = end += static_cast<int32_t>(cell.size);
    // So many columns are more streams than the processor follows by itself.
    __builtin_prefetch(bytes + end + size, 1, 2);
  }
  for (size_t row = 0; row < count; row += 16) __builtin_prefetch(ends + count + row, 1, 2);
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
  columns->resize(format.wanted.size());
  for (CellColumn& column : *columns) {
    column.starts.assign(1, 0);
    column.bytes.clear();
    column.bytes.reserve(short_cell);
  }
  CellCutter cutter(text, format.separator, format.quotes, cut->text);
  size_t rows = 0;
  while (const size_t count = cut_tile(text, format, shared_->header, rows, cutter, *cut, out)) {
    const size_t tiles = rows == 0 ? (text.size() + text.size() / 8) / cutter.place() + 1 : 1;
    for (size_t i = 0; i < columns->size(); ++i) {
      append_cells(cut->text.data(), &cut->cells[format.wanted[i]], format.names.size(), count,
                   tiles, (*columns)[i]);
    }
    rows += count;
  }

  out.batch.reset();
  const ArrowExport batch = {out.batch.schema, out.batch.array};
  batch.make("+s", "", rows, columns->size(), {nullptr}, nullptr);
  for (size_t i = 0; const CellColumn& column : *columns) {
    batch.child(i).make("z", format.names[format.wanted[i]], rows, 0,
                        {nullptr, column.starts.data(), column.bytes.data()}, columns);
    ++i;
  }
}

}  // namespace embertide
