#pragma once

// Lists as languages print them: [1, 2], ['a b' 'c'], (1,), {1,2}, array([1, 2], dtype=int32).

#include <cstdint>
#include <string>
#include <string_view>

namespace embertide {

// Gives the items of one in turn. Lists within it are joined, and its own brackets may be missing.
// The separator is not empty, and a space stands for any gap or comma.
class PrintedList {
 public:
  enum class Item : uint8_t {
    text,
    null,    // such as None
    elided,  // the three dots that stand for items left out
    end,
  };

  PrintedList(std::string_view text, std::string_view separator);

  Item next();
  // Of the last item, without its quotes and escapes. It lasts until the next call.
  std::string_view text() const { return item_; }

 private:
  size_t separator_at(size_t place) const;
  bool take_opening();
  bool take_quoted();
  void take_bare();

  std::string_view rest_;
  std::string_view separator_;
  bool braced_ = false;  // whether braces hold lists, and not dicts
  std::string_view item_;
  std::string unescaped_;
};

}  // namespace embertide
