# Most of a file's time goes to its headers, so each folder's files are compiled as one. Names in
# their unnamed namespaces must then differ.

function(compile_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${EMBERTIDE_UNITY} UNITY_BUILD_MODE GROUP)
  foreach(source IN LISTS ARGN)
    cmake_path(GET source PARENT_PATH folder)
    string(REGEX REPLACE "/store/.*" "/store" folder ${folder})  # its parts share their headers
    cmake_path(GET folder FILENAME name)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${name})
  endforeach()
endfunction()
