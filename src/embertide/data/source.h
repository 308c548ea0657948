#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "embertide/data/cell_range.h"
#include "embertide/data/spelling.h"

namespace embertide {

// Where in a split reading can start, in terms that only its source knows. Empty is its beginning.
using Place = std::vector<uint64_t>;

// Consecutive rows of a split.
struct Chunk {
  // A record batch of the rows that could be parsed, or nothing. Its columns are the schema's, in
  // order, and their types may change from chunk to chunk.
  ArrowData columns;
  std::vector<BadRow> bad_rows;  // the others, in order; their places count all rows
  std::string damage;            // why rows after these cannot be read, if so
  Place place;  // unless empty, reading from here gives these rows and all after them
};

// One pass over one split, used by one thread at a time.
class SplitReader {
 public:
  // Fills an empty chunk. Several may run at once, and after their reader has gone.
  using Task = std::function<void(Chunk&)>;

  virtual ~SplitReader() = default;
  // Does the work that must happen in order, and returns the rest. The task is empty at the end.
  virtual Task next() = 0;
};

struct SplitInfo {
  std::string name;            // for messages
  std::string unit = "row";    // likewise
  std::optional<size_t> rows;  // if known without reading
  TextRules text;
  // Whether one thread limits its rate, as in inflating, so that others may be read beside it.
  bool serial = false;
};

class HeadStart;
class PieceCache;

// None of these but `skip_bad_rows` changes a batch.
struct ReadOptions {
  size_t threads = 1;
  bool skip_bad_rows = false;
  std::shared_ptr<PieceCache> cache;  // may be null; only ever used with one schema
  bool frugal = false;  // whether memory is capped, so that none is taken before rows need it
  SpellingShare spelling;
};

// Data as numbered splits, each of which gives the same rows every time that it is opened.
class Source {
 public:
  virtual ~Source() = default;
  virtual size_t splits() const = 0;
  virtual const SplitInfo& info(size_t split) const = 0;
  // May be called from several threads.
  virtual std::unique_ptr<SplitReader> open(size_t split, const Place& start) = 0;
  // Hears that `rows` bad rows were skipped, after `before` others in the split, or with 0 rows
  // that a damaged part was.
  virtual void skipped(size_t split, size_t before, size_t rows, const std::string& message) = 0;

  ReadOptions options;
  std::weak_ptr<HeadStart> head_start;
};

}  // namespace embertide
