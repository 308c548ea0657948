cmake_minimum_required(VERSION 3.16)
project(rank LANGUAGES C)

find_package(embertide REQUIRED)
add_executable(rank rank.c)
target_compile_options(rank PRIVATE -std=c99 -Wall -Wextra -Wpedantic -Werror)
target_link_libraries(rank PRIVATE embertide::embertide)
