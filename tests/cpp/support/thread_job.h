#pragma once

#include <algorithm>
#include <barrier>
#include <numeric>
#include <thread>
#include <vector>

#include "embertide/dist/communicator.h"

namespace embertide {

// A job whose processes are threads. An all-reduce happens only when it is waited for, which shows
// any use of its buffer before that.
class ThreadJob {
 public:
  static void run(size_t ranks, FunctionRef<void(const std::shared_ptr<Communicator>&)> body) {
    ThreadJob job(ranks);
    std::vector<std::jthread> threads;
    threads.reserve(ranks);
    for (size_t rank = 0; rank < ranks; ++rank) {
      threads.emplace_back([&, rank] { body(std::make_shared<Member>(job, rank)); });
    }
  }

 private:
  explicit ThreadJob(size_t ranks)
      : meeting_(static_cast<std::ptrdiff_t>(ranks)), parcels_(ranks), sums_(ranks) {}

  struct Done : Communicator::Request {
    void wait() override {}
  };

  struct Reduction : Communicator::Request {
    Reduction(ThreadJob& owner, size_t own_rank) : job(owner), rank(own_rank) {}

    void wait() override {
      job.meeting_.arrive_and_wait();
      std::vector<float> total(job.sums_[rank].size());
      for (const std::span<float> each : job.sums_) {
        std::ranges::transform(total, each, total.begin(), std::plus());
      }
      job.meeting_.arrive_and_wait();
      std::ranges::copy(total, job.sums_[rank].begin());
    }

    ThreadJob& job;
    size_t rank;
  };

  struct Member : Communicator {
    Member(ThreadJob& owner, size_t rank) : Communicator(rank, owner.sums_.size()), job(owner) {}

    std::unique_ptr<Request> start_all_to_all(Parcels<const std::byte> sent,
                                              Parcels<std::byte> received) override {
      job.parcels_[rank()] = sent;
      job.meeting_.arrive_and_wait();
      for (const auto& [bytes, sizes] : job.parcels_) {
        const std::span<const int64_t> before = sizes.first(rank());
        received.bytes = std::copy_n(bytes + std::reduce(before.begin(), before.end()),
                                     sizes[rank()], received.bytes);
      }
      job.meeting_.arrive_and_wait();
      return std::make_unique<Done>();
    }

    std::unique_ptr<Request> start_all_reduce(std::span<float> sums) override {
      job.sums_[rank()] = sums;
      return std::make_unique<Reduction>(job, rank());
    }

    ThreadJob& job;
  };

  std::barrier<> meeting_;
  std::vector<Communicator::Parcels<const std::byte>> parcels_;
  std::vector<std::span<float>> sums_;
};

}  // namespace embertide
