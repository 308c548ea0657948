# Lists the files of nn/layers and nn/losses, which nn/registry.cpp includes for the CPU and
# cuda/network.cu for a device.

file(GLOB layer_sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/src
     src/embertide/nn/layers/*.cpp src/embertide/nn/losses/*.cpp)
list(TRANSFORM layer_sources REPLACE "(.+)" "#include \"\\1\"\n" OUTPUT_VARIABLE includes)
string(JOIN "" includes ${includes})
set(generated ${PROJECT_BINARY_DIR}/generated)
file(CONFIGURE OUTPUT ${generated}/layers_and_losses.inc CONTENT "${includes}")
set_source_files_properties(src/embertide/nn/registry.cpp PROPERTIES
  INCLUDE_DIRECTORIES ${generated} SKIP_UNITY_BUILD_INCLUSION ON)

# Never built. This gives clang-tidy their flags.
list(TRANSFORM layer_sources PREPEND src/)
add_library(embertide_layers OBJECT EXCLUDE_FROM_ALL ${layer_sources})
target_link_libraries(embertide_layers PRIVATE embertide_options embertide_headers)
