#include "embertide/base/machine.h"

#include <gtest/gtest.h>

#include <fstream>

#include "support/faulty_files.h"

namespace embertide {
namespace {

class ControlGroups : public testing::Test {
 protected:
  void write(const std::string& name, const std::string& text) const {
    std::filesystem::create_directories(std::filesystem::path(root / name).parent_path());
    std::ofstream(root / name) << text << "\n";
  }
  size_t room() const { return control_group_room(root / "."); }
  double cores() const { return control_group_cores(root / "."); }

  TempFolder root;
};

TEST_F(ControlGroups, TheTightestOfAGroupAndItsParentsCounts) {
  write("proc/self/cgroup", "0::/jobs/one");
  write("sys/fs/cgroup/jobs/one/memory.max", "max");
  EXPECT_EQ(room(), SIZE_MAX);
  write("sys/fs/cgroup/jobs/one/memory.max", "900");
  write("sys/fs/cgroup/jobs/one/memory.stat", "anon 100\nfile 700");
  EXPECT_EQ(room(), 800U);
  write("sys/fs/cgroup/jobs/memory.max", "1000");
  write("sys/fs/cgroup/jobs/memory.stat", "file 5\nanon 700");
  EXPECT_EQ(room(), 300U);
}

TEST_F(ControlGroups, AContainerOfVersionOneSeesItsOwnGroupAsTheRoot) {
  write("proc/self/cgroup", "5:cpu:/docker/abc\n4:memory:/docker/abc");
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "500");
  write("sys/fs/cgroup/memory/memory.stat", "rss 1\ntotal_rss 20");
  EXPECT_EQ(room(), 480U);
}

TEST_F(ControlGroups, TheThrottleIsALimitToo) {
  write("proc/self/cgroup", "0::/jobs/one");
  write("sys/fs/cgroup/jobs/one/memory.max", "900");
  write("sys/fs/cgroup/jobs/one/memory.high", "max");
  EXPECT_EQ(room(), 900U);
  write("sys/fs/cgroup/jobs/memory.high", "600");
  write("sys/fs/cgroup/jobs/memory.stat", "anon 50");
  EXPECT_EQ(room(), 550U);
}

TEST_F(ControlGroups, TheQuotaIsTheLeastOnTheWayUp) {
  write("proc/self/cgroup", "0::/jobs/a:b/step");
  write("sys/fs/cgroup/jobs/other/cpu.max", "1000 100000");
  write("sys/fs/cgroup/jobs/a:b/step/cpu.max", "max 100000");
  EXPECT_GT(cores(), 1e9);
  write("sys/fs/cgroup/cpu.max", "800000 100000");
  EXPECT_EQ(cores(), 8);
  write("sys/fs/cgroup/jobs/a:b/step/cpu.max", "200000 50000");
  EXPECT_EQ(cores(), 4);
  write("sys/fs/cgroup/jobs/cpu.max", "250000 100000");
  EXPECT_EQ(cores(), 2.5);
}

TEST_F(ControlGroups, VersionOneMountsControllersTogether) {
  write("proc/self/cgroup",
        "6:cpuset:/other\n5:cpu,cpuacct:/jobs/one\n4:hugetlb,memory:/jobs\n0::/");
  const auto limit = [&](const std::string& group, const std::string& quota) {
    write(cat("sys/fs/cgroup/", group, "/cpu.cfs_quota_us"), quota);
    write(cat("sys/fs/cgroup/", group, "/cpu.cfs_period_us"), "100");
  };
  limit("cpu,cpuacct/other", "100");
  limit("cpu,cpuacct/jobs/one", "-1");
  EXPECT_GT(cores(), 1e9);
  limit("cpu,cpuacct/jobs", "600");
  EXPECT_EQ(cores(), 6);
  limit("cpu/jobs/one", "300");
  EXPECT_EQ(cores(), 3);
  write("sys/fs/cgroup/memory/jobs/memory.limit_in_bytes", "500");
  EXPECT_EQ(room(), 500U);
}

}  // namespace
}  // namespace embertide
