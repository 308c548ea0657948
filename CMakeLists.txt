cmake_minimum_required(VERSION 3.22)
project(embertide LANGUAGES CXX)

option(EMBERTIDE_PYTHON "Build the Python module" OFF)
option(EMBERTIDE_TESTS "Build the C++ tests" OFF)
option(EMBERTIDE_SYSTEM_BLAS "Use the system's CBLAS instead of bundling OpenBLAS" OFF)
option(EMBERTIDE_UNITY "Compile each folder as one unit" ON)
option(EMBERTIDE_WERROR "Treat warnings as errors" OFF)
set(EMBERTIDE_CUDA OFF CACHE STRING "ON for GPUs, or HOST for an emulated device to test with")
set(EMBERTIDE_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined or thread")

if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  message(FATAL_ERROR "Embertide builds on Linux only (WSL 2 and containers included)")
endif()
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()

if(EMBERTIDE_SANITIZE)
  add_compile_options(-fsanitize=${EMBERTIDE_SANITIZE} -fno-sanitize-recover=all -g1 -O1
                      -fno-omit-frame-pointer -D_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${EMBERTIDE_SANITIZE})
endif()

# Without contraction, arithmetic gives the same bits at every instruction-set level.
add_library(embertide_options INTERFACE)
target_include_directories(embertide_options INTERFACE src)
target_compile_options(embertide_options INTERFACE
  -ffp-contract=off -fno-math-errno -fno-trapping-math -fopenmp-simd
  -Wall -Wextra -Wshadow -Wconversion -Wno-missing-field-initializers
  $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>
  $<$<BOOL:${EMBERTIDE_WERROR}>:-Werror>)

include(cmake/Dependencies.cmake)
include(cmake/Unity.cmake)

file(GLOB_RECURSE engine_sources CONFIGURE_DEPENDS src/embertide/*.cpp)
list(FILTER engine_sources EXCLUDE REGEX "/compute/cpu/|/embertide/cuda/|/nn/(layers|losses)/|/serve/c_api")
add_library(embertide STATIC ${engine_sources})
compile_by_folder(embertide ${engine_sources})
target_link_libraries(embertide PUBLIC embertide_options embertide_headers Threads::Threads
                      PRIVATE embertide_blas ${CMAKE_DL_LIBS})
include(cmake/KernelLevels.cmake)
include(cmake/Layers.cmake)
include(cmake/Device.cmake)
include(cmake/Library.cmake)

if(EMBERTIDE_PYTHON)
  add_subdirectory(bindings)
endif()
if(EMBERTIDE_TESTS)
  add_subdirectory(tests/cpp)
endif()
