# The back end for devices: built by nvcc, built for an emulated device on the host, or absent.

set(folder src/embertide/cuda)
file(GLOB kernel_sources CONFIGURE_DEPENDS ${folder}/*.cu)

if(EMBERTIDE_CUDA STREQUAL "HOST")
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c "import sysconfig; print(sysconfig.get_path('purelib'))"
    OUTPUT_VARIABLE packages OUTPUT_STRIP_TRAILING_WHITESPACE)
  find_path(THRUST_INCLUDE thrust/for_each.h HINTS ${packages}/nvidia/cu13/include/cccl REQUIRED)
  set_source_files_properties(${kernel_sources} PROPERTIES LANGUAGE CXX)
  add_library(embertide_device OBJECT ${kernel_sources} ${folder}/emulated_runtime.cpp)
  compile_by_folder(embertide_device ${kernel_sources})
  target_include_directories(embertide_device SYSTEM PRIVATE ${THRUST_INCLUDE})
  target_compile_definitions(embertide_device PRIVATE THRUST_DEVICE_SYSTEM=THRUST_DEVICE_SYSTEM_CPP)
  target_link_libraries(embertide_device PRIVATE embertide_options)

  # Never built. This gives clang-tidy their flags.
  add_library(embertide_other_runtimes OBJECT EXCLUDE_FROM_ALL
              ${folder}/absent.cpp ${folder}/cuda_runtime.cpp)
  target_include_directories(embertide_other_runtimes SYSTEM PRIVATE ${THRUST_INCLUDE}/..)
  target_link_libraries(embertide_other_runtimes PRIVATE embertide_options embertide_headers)
elseif(EMBERTIDE_CUDA)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
    set(CMAKE_CUDA_ARCHITECTURES 80-real 90)
  endif()
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
  enable_language(CUDA)
  find_package(CUDAToolkit 12 REQUIRED)

  add_library(embertide_device OBJECT ${kernel_sources} ${folder}/cuda_runtime.cpp)
  set_target_properties(embertide_device PROPERTIES CUDA_STANDARD 20 CUDA_VISIBILITY_PRESET hidden)
  compile_by_folder(embertide_device ${kernel_sources})
  target_include_directories(embertide_device PRIVATE src)
  # Without fused multiply-add and denormal numbers, tables get the bits that they do on the CPU.
  # Warning 554 is about a template's conversion to a const view, where the view is const already.
  target_compile_options(embertide_device PRIVATE
    "$<$<COMPILE_LANGUAGE:CUDA>:--extended-lambda;--fmad=false;--ftz=true;--diag-suppress=554>")
  target_link_libraries(embertide_device PUBLIC CUDA::cudart_static CUDA::cublas)
else()
  add_library(embertide_device OBJECT ${folder}/absent.cpp)
  target_link_libraries(embertide_device PRIVATE embertide_options)
endif()
target_include_directories(embertide_device PRIVATE ${generated})
target_link_libraries(embertide_device PRIVATE embertide_headers)
