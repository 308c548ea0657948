#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "embertide/base/function_ref.h"
#include "embertide/base/hash.h"

namespace embertide {

// The process that holds a key's rows. Saved shards depend on it, so it can never change.
inline size_t owner_of(Key key, size_t ranks) {
  return (mix64(key ^ 0x5851f42d4c957f2dULL) >> 32) * ranks >> 32;
}

// The processes of one job. Every call is collective: all must make it, in the same order, and from
// one thread at a time.
class Communicator {
 public:
  // The buffers of its call are in use until wait() returns.
  class Request {
   public:
    virtual ~Request() = default;
    virtual void wait() = 0;
  };

  // Bytes for each rank, or from each, one after another.
  template <typename Byte>
  struct Parcels {
    Byte* bytes;
    std::span<const int64_t> sizes;
  };

  Communicator(size_t rank, size_t ranks) : rank_(rank), ranks_(ranks) {}
  virtual ~Communicator() = default;

  size_t rank() const { return rank_; }
  size_t ranks() const { return ranks_; }
  bool owns(Key key) const { return owner_of(key, ranks_) == rank_; }

  virtual std::unique_ptr<Request> start_all_to_all(Parcels<const std::byte> sent,
                                                    Parcels<std::byte> received) = 0;
  // Every process must get the same bits.
  virtual std::unique_ptr<Request> start_all_reduce(std::span<float> sums) = 0;

  // One value for each rank, in return for one from each.
  template <typename T>
  std::vector<T> swap_values(const std::vector<T>& values) {
    std::vector<T> received(ranks_);
    const std::vector<int64_t> sizes(ranks_, sizeof(T));
    start_all_to_all({std::as_bytes(std::span(values)).data(), sizes},
                     {std::as_writable_bytes(std::span(received)).data(), sizes})
        ->wait();
    return received;
  }
  std::vector<std::string> swap_texts(const std::vector<std::string>& texts);
  std::vector<std::string> all_gather(const std::string& text);
  void barrier();

 private:
  size_t rank_;
  size_t ranks_;
};

// Runs `work`. If that throws an Error on any process, all throw the lowest rank's. With a null
// communicator it only runs it.
void together(Communicator* communicator, FunctionRef<void()> work);

}  // namespace embertide
