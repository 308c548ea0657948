# The C API as a shared library, and the CMake package that finds it. In a wheel, the Python
# package's folder is the prefix.

add_library(embertide_c_api OBJECT src/embertide/serve/c_api.cpp)
target_link_libraries(embertide_c_api PRIVATE embertide)

set(exports ${PROJECT_SOURCE_DIR}/cmake/exports.map)
add_library(embertide_shared SHARED $<TARGET_OBJECTS:embertide_c_api>)
target_link_libraries(embertide_shared PRIVATE embertide)
target_link_options(embertide_shared PRIVATE LINKER:--version-script=${exports})
set_target_properties(embertide_shared PROPERTIES
  OUTPUT_NAME embertide EXPORT_NAME embertide INSTALL_RPATH "$ORIGIN" LINK_DEPENDS ${exports})

if(EMBERTIDE_PYTHON)
  set(prefix embertide/)
endif()
install(TARGETS embertide_shared EXPORT embertide
        LIBRARY DESTINATION ${prefix}lib INCLUDES DESTINATION ${prefix}include)
install(FILES src/embertide/serve/embertide.h DESTINATION ${prefix}include)
install(EXPORT embertide NAMESPACE embertide:: FILE embertide-config.cmake
        DESTINATION ${prefix}lib/cmake/embertide)
if(NOT EMBERTIDE_SYSTEM_BLAS)
  install(PROGRAMS ${bundled_libraries} DESTINATION ${prefix}lib)
endif()
