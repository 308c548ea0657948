include(FetchContent)
if(NOT CMAKE_CROSSCOMPILING)
  find_package(GTest QUIET)
endif()
if(NOT GTest_FOUND)
  FetchContent_Declare(googletest
    GIT_REPOSITORY https://github.com/google/googletest.git GIT_TAG v1.15.2 GIT_SHALLOW ON)
  FetchContent_MakeAvailable(googletest)
endif()

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *.cpp)
if(NOT EMBERTIDE_CUDA)
  list(FILTER test_sources EXCLUDE REGEX "/cuda/tape_test.cpp$")
endif()
add_executable(embertide_tests ${test_sources} $<TARGET_OBJECTS:embertide_c_api>)
compile_by_folder(embertide_tests ${test_sources})
target_include_directories(embertide_tests PRIVATE .)
target_compile_options(embertide_tests PRIVATE -O1)
target_link_libraries(embertide_tests PRIVATE embertide_device embertide GTest::gtest_main)

# Only built by tests/fuzz/run. This gives clang-tidy its flags.
add_library(embertide_fuzz OBJECT EXCLUDE_FROM_ALL ../fuzz/parsers.cpp)
target_include_directories(embertide_fuzz PRIVATE .)
target_link_libraries(embertide_fuzz PRIVATE embertide)
