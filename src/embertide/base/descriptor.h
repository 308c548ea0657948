#pragma once

#include <cerrno>
#include <string>

namespace embertide {

// Throws an Error that names the path and the cause.
[[noreturn]] void fail_call(const char* action, const std::string& path, int code = errno);

// An open file or folder of the operating system's.
class Descriptor {
 public:
  Descriptor(const std::string& path, int flags);
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor();

  int get() const { return number_; }

 private:
  int number_;
};

}  // namespace embertide
