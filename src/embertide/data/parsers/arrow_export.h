#pragma once

#include <arrow/c/abi.h>

#include <memory>
#include <string>
#include <vector>

namespace embertide {

// An array and its type, to be filled in as Arrow's C data interface wants them.
struct ArrowExport {
  ArrowSchema& type;
  ArrowArray& array;

  // `owner` keeps the buffers alive. Without buffers, every value is null.
  void make(const char* format, const std::string& name, size_t length, size_t children,
            std::vector<const void*> buffers, std::shared_ptr<const void> owner) const;

  ArrowExport child(size_t index) const { return {*type.children[index], *array.children[index]}; }
};

}  // namespace embertide
