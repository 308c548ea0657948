find_python_package(nanobind nanobind_package)
find_package(nanobind CONFIG REQUIRED PATHS ${nanobind_package}/cmake NO_DEFAULT_PATH)

file(GLOB binding_sources CONFIGURE_DEPENDS *.cpp)
nanobind_add_module(_core STABLE_ABI NB_STATIC NB_SUPPRESS_WARNINGS NOSTRIP ${binding_sources})
# nanobind optimises for size, and these files are on the path of every request.
set_source_files_properties(plain_request.cpp request_queue.cpp PROPERTIES COMPILE_OPTIONS -O2)
list(FILTER binding_sources EXCLUDE REGEX "plain_request|request_queue")
compile_by_folder(_core ${binding_sources})
target_link_libraries(_core PRIVATE embertide_device embertide)
set_target_properties(_core PROPERTIES INSTALL_RPATH "$ORIGIN/lib;${CUDAToolkit_LIBRARY_DIR}")
install(TARGETS _core LIBRARY DESTINATION embertide)

# The wheel carries the licence of everything that is compiled or copied into it.
function(install_licence name pattern)
  file(GLOB found ${pattern})
  list(GET found 0 file)
  install(FILES ${file} DESTINATION embertide/licenses RENAME ${name}.txt)
endfunction()
install_licence(nanobind "${nanobind_package}-*.dist-info/*icenses/LICENSE*;${nanobind_package}-*.dist-info/LICENSE*")
install_licence(nlohmann-json "${json_package}-*.dist-info/licenses/LICENSE*")
file(STRINGS ${arrow_package}/include/arrow/vendored/xxhash/xxhash.h notice LIMIT_COUNT 34)
list(JOIN notice "\n" notice)
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/xxhash.txt "${notice}\n")
install_licence(xxhash ${CMAKE_CURRENT_BINARY_DIR}/xxhash.txt)

if(NOT EMBERTIDE_SYSTEM_BLAS)
  install_licence(openblas "${EMBERTIDE_OPENBLAS}-*.dist-info/licenses/LICENSE*")
endif()
