#pragma once

// How the data spells the ids that their keys do not show, for a model that keeps that.

#include <memory>
#include <string>
#include <string_view>

#include "embertide/base/buffer.h"
#include "embertide/base/hash.h"

namespace embertide {

// Some ids of one feature.
class SpelledIds {
 public:
  size_t size() const { return keys_.size(); }
  Key key(size_t index) const { return keys_[index]; }
  std::string_view text(size_t index) const {
    return {letters_.data() + (index == 0 ? 0 : ends_[index - 1]), letters_.data() + ends_[index]};
  }

  void add(Key key, std::string_view text) {
    keys_.push_back(key);
    letters_.append(text);
    ends_.push_back(letters_.size());
  }

 private:
  Buffer<Key> keys_;
  Buffer<size_t> ends_;
  Buffer<char> letters_;
};

// Any number of threads may call it.
class SpellingKeeper {
 public:
  virtual ~SpellingKeeper() = default;

  // Never 0, and no other keeper's.
  virtual uint64_t id() const = 0;
  // Whether it surely has this key of the feature whose name has this hash_text().
  virtual bool has(uint64_t feature, Key key) const = 0;
  virtual void add(const std::string& feature, const SpelledIds& ids) = 0;
};

// Processes that all read the same rows each keep the ids of one of the `parts`.
struct SpellingShare {
  std::weak_ptr<SpellingKeeper> keeper;
  size_t part = 0;
  size_t parts = 1;

  bool covers(Key key) const { return parts == 1 || mix64(key) % parts == part; }
};

}  // namespace embertide
