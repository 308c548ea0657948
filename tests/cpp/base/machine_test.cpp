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

}  // namespace
}  // namespace embertide
