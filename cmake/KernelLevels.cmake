# Compiles the one kernel source for each instruction-set level. compute/levels.cpp picks among them.

function(add_kernels name source)
  add_library(kernels_${name} OBJECT src/embertide/compute/cpu/${source})
  target_link_libraries(kernels_${name} PRIVATE embertide_options)
  target_compile_options(kernels_${name} PRIVATE ${ARGN})
  target_sources(embertide PRIVATE $<TARGET_OBJECTS:kernels_${name}>)
endfunction()

function(add_kernel_level level)
  add_kernels(${level} level.cpp ${ARGN})
  target_compile_definitions(kernels_${level} PRIVATE
    ET_LEVEL_NAME="${level}" ET_LEVEL_KERNELS=${level}_kernels)
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  # GCC 12 may pass short vectors through MMX registers, and leave all x87 arithmetic broken.
  set(no_mmx $<$<CXX_COMPILER_ID:GNU>:-mno-mmx>)
  add_kernel_level(baseline ${no_mmx})
  add_kernel_level(avx2 ${no_mmx} -mavx2 -mfma -mf16c)
  set(avx512 -mavx512f -mavx512vl -mavx512dq -mavx512bw -mfma -mf16c -mprefer-vector-width=512)
  add_kernel_level(avx512 ${no_mmx} ${avx512})
  add_kernels(bfloat bfloat_products.cpp ${avx512} -mavx512bf16)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  # Every such CPU has NEON, so the baseline is the same source left scalar.
  add_kernel_level(baseline -fno-tree-vectorize -fno-openmp-simd -Wno-unknown-pragmas)
  add_kernel_level(neon)
else()
  add_kernel_level(baseline)
endif()
