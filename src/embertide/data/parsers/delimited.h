#pragma once

// CSV and its relatives, as columns of bytes.

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "embertide/data/column.h"

namespace embertide {

struct DelimitedFormat {
  char separator = ',';
  bool quotes = true;               // whether a quote that starts a cell encloses it
  bool drops_empty_rows = true;     // those whose cells hold only spaces and tabs
  std::vector<std::string> names;   // one for each cell of a row
  std::vector<size_t> wanted;       // places in `names`, each once
  std::vector<std::string> header;  // its cells, if rows that repeat it are to be left out
  // Trims text that is not ASCII, and puts it in lower case. It is needed with a header.
  std::string (*lower)(std::string_view) = nullptr;
};

// A row with another number of cells than the format has names.
struct RaggedRow {
  size_t row = 0;  // among the good and the ragged ones
  size_t cells = 0;
  std::string text;
};

struct DelimitedRows {
  ArrowData batch;                // the wanted columns of the good rows
  std::vector<RaggedRow> ragged;  // but for those of only blanks, quotes and separators
  bool had_empty_rows = false;
  bool had_header = false;
  bool ended_at_other_header = false;  // with the header's names in another order
};

// It reuses its memory from block to block. Several threads may parse at once, and a batch may
// outlive the parser.
class DelimitedParser {
 public:
  explicit DelimitedParser(DelimitedFormat format);

  // `text` is whole rows, which end with LF, CR LF or CR. Empty lines are no rows. Within quotes a
  // doubled quote is one, and what follows the closing quote is part of the cell as it stands.
  void parse(std::string_view text, DelimitedRows& out) const;

 private:
  struct Shared;
  std::shared_ptr<Shared> shared_;
};

}  // namespace embertide
