# The back end for devices: built by nvcc, built for an emulated device on the host, or absent.

set(folder src/embertide/cuda)
file(GLOB kernel_sources CONFIGURE_DEPENDS ${folder}/*.cu)
set(host_sources ${folder}/backend.cpp ${folder}/tape.cpp)

if(EMBERTIDE_CUDA STREQUAL "HOST")
  set_source_files_properties(${kernel_sources} PROPERTIES LANGUAGE CXX)
  list(APPEND host_sources ${kernel_sources} ${folder}/emulated_runtime.cpp)
  add_library(embertide_device OBJECT ${host_sources})
  compile_by_folder(embertide_device ${host_sources})
  target_link_libraries(embertide_device PRIVATE embertide_options)

  # Never built. This gives clang-tidy their flags, with the headers of requirements-cuda.txt.
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c "import sysconfig; print(sysconfig.get_path('purelib'))"
    OUTPUT_VARIABLE packages OUTPUT_STRIP_TRAILING_WHITESPACE)
  set(headers ${packages}/nvidia/cu13/include)
  add_library(embertide_other_runtimes OBJECT EXCLUDE_FROM_ALL
              ${folder}/absent.cpp ${folder}/cuda_runtime.cpp)
  target_include_directories(embertide_other_runtimes SYSTEM PRIVATE ${headers} ${headers}/cccl)
  target_link_libraries(embertide_other_runtimes PRIVATE embertide_options embertide_headers)
elseif(EMBERTIDE_CUDA)
  set(every_card OFF)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    set(every_card ON)
    set(CMAKE_CUDA_ARCHITECTURES 75)
  endif()
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
  enable_language(CUDA)
  find_package(CUDAToolkit 12 REQUIRED)
  if(every_card)
    # The last has PTX too, which later cards compile when they load it.
    set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 86-real 89-real)
    if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12.8)
      list(APPEND CMAKE_CUDA_ARCHITECTURES 90)
    else()
      list(APPEND CMAKE_CUDA_ARCHITECTURES 90-real 100)
    endif()
  endif()

  list(APPEND host_sources ${kernel_sources} ${folder}/cuda_runtime.cpp)
  add_library(embertide_device OBJECT ${host_sources})
  set_target_properties(embertide_device PROPERTIES CUDA_STANDARD 20 CUDA_VISIBILITY_PRESET hidden)
  compile_by_folder(embertide_device ${host_sources})
  target_include_directories(embertide_device PRIVATE src)
  # Without fused multiply-add and denormal numbers, tables get the bits that they do on the CPU.
  # Warning 554 is about a template's conversion to a const view, where the view is const already.
  target_compile_options(embertide_device PRIVATE
    "$<$<COMPILE_LANGUAGE:CUDA>:--extended-lambda;--fmad=false;--ftz=true;--diag-suppress=554>")
  target_link_libraries(embertide_device PUBLIC CUDA::cudart_static CUDA::cublas ${CMAKE_DL_LIBS})
else()
  add_library(embertide_device OBJECT ${folder}/absent.cpp)
  target_link_libraries(embertide_device PRIVATE embertide_options)
endif()
target_include_directories(embertide_device PRIVATE ${generated})
target_link_libraries(embertide_device PRIVATE embertide_headers)
