#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "embertide/data/source.h"

namespace embertide {

class PieceStream;
class Schema;

// Decodes a source's first pieces before it has a reader, as while a model is built. The first
// reader that wants those splits takes them over. It must have the same schema.
class HeadStart {
 public:
  static std::shared_ptr<HeadStart> on(const std::shared_ptr<Source>& source, const Schema& schema,
                                       std::vector<uint32_t> splits);
  HeadStart();
  HeadStart(const HeadStart&) = delete;
  HeadStart& operator=(const HeadStart&) = delete;
  ~HeadStart();

  // Null for other splits, and from the second time on.
  std::unique_ptr<PieceStream> take(const std::vector<uint32_t>& splits);
  // Waits for its threads, unless they have been taken over.
  void close();

 private:
  std::shared_ptr<Source> source_;
  std::vector<uint32_t> splits_;
  std::mutex mutex_;
  std::unique_ptr<PieceStream> pieces_;
};

}  // namespace embertide
