#pragma once

#include <memory>
#include <optional>
#include <string>

#include "embertide/data/column.h"

namespace embertide {

// One pass over one split, used by one thread at a time.
class SplitReader {
 public:
  virtual ~SplitReader() = default;
  // Replaces `chunk` with the next record batch, or returns false at the end. Its columns are the
  // schema's, in order. Their types may change from chunk to chunk.
  virtual bool next(ArrowData& chunk) = 0;
};

struct SplitInfo {
  std::string name;            // for messages
  std::optional<size_t> rows;  // if known without reading
  bool delimited = false;      // whether its text cells come from a CSV file
};

// Data as numbered splits, each of which gives the same rows every time that it is opened.
class Source {
 public:
  virtual ~Source() = default;
  virtual size_t splits() const = 0;
  virtual const SplitInfo& info(size_t split) const = 0;
  virtual std::unique_ptr<SplitReader> open(size_t split) = 0;
};

}  // namespace embertide
