# Every dependency is a package from PyPI, found through the build's Python.

find_package(Threads REQUIRED)
if(EMBERTIDE_PYTHON)
  # scikit-build-core names the stable ABI's component where the wheel can use that ABI.
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module
               ${SKBUILD_SABI_COMPONENT})
else()
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)
endif()

function(find_python_package name result)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c
      "import importlib.util as u; print(*u.find_spec('${name}').submodule_search_locations)"
    OUTPUT_VARIABLE folder OUTPUT_STRIP_TRAILING_WHITESPACE RESULT_VARIABLE failed ERROR_QUIET)
  if(failed)
    message(FATAL_ERROR "The build needs the package ${name} in ${Python_EXECUTABLE}")
  endif()
  set(${result} "${folder}" PARENT_SCOPE)
endfunction()

# Headers only: pyarrow supplies the Arrow C interface and XXH3, and nothing links to libarrow.
find_python_package(nlohmann_json json_package)
find_python_package(pyarrow arrow_package)
add_library(embertide_headers INTERFACE)
target_include_directories(embertide_headers SYSTEM INTERFACE
  ${json_package}/include ${arrow_package}/include ${arrow_package}/include/arrow/vendored/xxhash)

add_library(embertide_blas INTERFACE)
if(EMBERTIDE_SYSTEM_BLAS)
  find_package(BLAS REQUIRED)
  find_path(CBLAS_INCLUDE cblas.h PATH_SUFFIXES openblas REQUIRED)
  target_include_directories(embertide_blas SYSTEM INTERFACE ${CBLAS_INCLUDE})
  target_link_libraries(embertide_blas INTERFACE BLAS::BLAS)
else()
  # A cross build sets this to the unpacked wheel of its target.
  if(NOT EMBERTIDE_OPENBLAS)
    find_python_package(scipy_openblas32 EMBERTIDE_OPENBLAS)
  endif()
  file(GLOB bundled_libraries ${EMBERTIDE_OPENBLAS}/lib/*.so*)
  target_include_directories(embertide_blas SYSTEM INTERFACE ${EMBERTIDE_OPENBLAS}/include)
  target_link_libraries(embertide_blas INTERFACE ${EMBERTIDE_OPENBLAS}/lib/libscipy_openblas.so)
  target_compile_definitions(embertide_blas INTERFACE ET_BUNDLED_BLAS)
endif()
