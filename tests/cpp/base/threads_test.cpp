#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include "embertide/base/prefetcher.h"
#include "embertide/base/thread_pool.h"
#include "support/helpers.h"

namespace embertide {
namespace {

TEST(ThreadPool, RunsEveryTaskOnceForSeveralCallers) {
  ThreadPool pool(4);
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
  ThreadPool pool(3);
  const auto task = [](size_t index) {
    if (index >= 7) invalid("task ", index, " failed");
  };
  for (int round = 0; round < 50; ++round) EXPECT_ERROR(pool.run(100, task), "task 7 failed");
}

bool passes_in_child(FunctionRef<bool()> body) {
  const pid_t child = fork();
  if (child == 0) _exit(body() ? 0 : 1);
  int status = -1;
  return waitpid(child, &status, 0) == child && status == 0;
}

TEST(Fork, APoolStillRunsLoops) {
  auto pool = std::make_unique<ThreadPool>(3);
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
