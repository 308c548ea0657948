#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <latch>
#include <set>
#include <thread>

#include "embertide/base/prefetcher.h"
#include "embertide/base/thread_pool.h"
#include "support/helpers.h"

namespace embertide {
namespace {

TEST(ThreadPool, RunsEveryTaskOnceForSeveralCallers) {
  ThreadPool pool(4, 4);
  const auto caller = [&pool] {
    for (size_t tasks = 0; tasks < 200; ++tasks) {
      std::vector<int> calls(tasks);
      pool.run(tasks, [&](size_t index) { ++calls[index]; });
      ASSERT_EQ(calls, std::vector<int>(tasks, 1));
    }
  };
  const std::jthread first(caller);
  const std::jthread second(caller);
}

TEST(ThreadPool, RethrowsTheEarliestFailure) {
  ThreadPool pool(3, 3);
  const auto task = [](size_t index) {
    if (index >= 7) invalid("task ", index, " failed");
  };
  for (int round = 0; round < 50; ++round) EXPECT_ERROR(pool.run(100, task), "task 7 failed");
}

TEST(ThreadPool, ServesMoreCallersThanItHasBoardsAndLoopsWithinLoops) {
  ThreadPool pool(64, 64);
  constexpr size_t count = 24;
  std::latch all_within_a_loop(count);
  std::vector<std::jthread> callers;
  callers.reserve(count);
  while (callers.size() < count) {
    callers.emplace_back([&] {
      std::vector<int> calls(size_t{5} * 7);
      pool.run(5, [&](size_t outer) {
        if (outer == 0) all_within_a_loop.arrive_and_wait();
        pool.run(7, [&](size_t inner) { ++calls[outer * 7 + inner]; });
      });
      EXPECT_EQ(calls, std::vector<int>(calls.size(), 1));
    });
  }
}

TEST(ThreadPool, WakesEveryWorkerFromItsSleep) {
  constexpr size_t threads = 40;
  ThreadPool pool(threads, threads);
  for (int round = 0; round < 5; ++round) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
    std::latch all_running(threads);
    std::atomic<size_t> passed{0};
    pool.run(threads, [&](size_t) {
      all_running.arrive_and_wait();
      ++passed;
    });
    ASSERT_EQ(passed, threads);
  }
}

TEST(ThreadPool, RunsNoMoreThreadsThanItHasCores) {
  ThreadPool pool(64, 2);
  EXPECT_EQ(pool.threads(), 64);
  std::vector<std::thread::id> ids(200);
  pool.run(ids.size(), [&](size_t index) {
    std::this_thread::sleep_for(std::chrono::microseconds(50));
    ids[index] = std::this_thread::get_id();
  });
  EXPECT_LE(std::set(ids.begin(), ids.end()).size(), 2);
}

TEST(LoopRecord, HasEachOuterLoopWithItsSiteAndThread) {
  ThreadPool pool(4);
  start_loop_record();
  pool.run_ranges(10, 4, [&](size_t, size_t) { pool.run(2, [](size_t) {}); });
  pool.for_items(1).run(6, [](size_t) {});
  std::jthread([&] { pool.run(5, [](size_t) {}); }).join();
  EXPECT_ERROR(pool.run(2, [](size_t) { invalid("failed"); }), "failed");
  const std::vector<RecordedLoop> loops = take_loop_record();
  pool.run(2, [](size_t) {});
  ASSERT_EQ(loops.size(), 3);
  EXPECT_STREQ(loops[0].site.function, "TestBody");
  EXPECT_TRUE(std::string(loops[0].site.file).ends_with("threads_test.cpp"));
  EXPECT_EQ(loops[0].tasks.size(), 3);
  EXPECT_EQ(loops[1].tasks.size(), 5);
  EXPECT_EQ(loops[0].thread, 0);
  EXPECT_NE(loops[1].thread, 0);
  EXPECT_EQ(loops[2].thread, 0);
  EXPECT_TRUE(take_loop_record().empty());
}

bool passes_in_child(FunctionRef<bool()> body) {
  const pid_t child = fork();
  if (child == 0) _exit(body() ? 0 : 1);
  int status = -1;
  return waitpid(child, &status, 0) == child && status == 0;
}

TEST(Fork, APoolStillRunsLoops) {
  auto pool = std::make_unique<ThreadPool>(3, 3);
  EXPECT_TRUE(passes_in_child([&] {
    size_t sum = 0;
    pool->run(10, [&](size_t index) { sum += index; });
    pool.reset();
    return sum == 45;
  }));
}

TEST(Fork, AHeldMutexFailsAtOnce) {
  ForkAwareMutex mutex;
  const std::scoped_lock lock(mutex);
  EXPECT_TRUE(passes_in_child([&] { return error_of([&] { mutex.lock(); }) != "no error"; }));
}

TEST(Prefetcher, DeliversItemsInOrderAndThenTheFailure) {
  Prefetcher<int> items(2, [count = 0](int& item, const std::atomic<bool>&) mutable {
    if (count == 100) invalid("no more");
    item = count++;
    return true;
  });
  for (int wanted = 0; wanted < 100; ++wanted) ASSERT_EQ(*items.next(60), wanted);
  EXPECT_ERROR(items.next(60), "no more");
  EXPECT_TRUE(items.finished());
}

TEST(Prefetcher, StaysWithinItsDepthAndStopsEarly) {
  std::atomic<int> made{0};
  Prefetcher<int> items(2, [&](int& item, const std::atomic<bool>&) {
    item = made++;
    return true;
  });
  EXPECT_EQ(*items.next(60), 0);
  items.close();
  EXPECT_LE(made, 3);
  EXPECT_EQ(items.next(60), nullptr);
}

}  // namespace
}  // namespace embertide
