# Compiling a folder's files together parses their headers, and instantiates their templates, once.

option(EINSMITH_UNITY_BUILD "Compile each folder's sources as one file" ON)

# Replaces the sources in a list by one generated file for each folder, except any that are named after
# the list. CMake's own unity build leaves out sources that have options of their own. A generated file
# lies in a folder of the same name, so patterns on paths match it too. Clang's analyzer looks into
# included sources only if the includer is called UnifiedSource.
function(einsmith_unify list)
  if(NOT EINSMITH_UNITY_BUILD)
    return()
  endif()
  set(unified)
  set(folders)
  foreach(source IN LISTS ${list})
    # Highway's files include themselves again for each instruction set.
    file(STRINGS ${source} repeats_itself REGEX "foreach_target.h")
    if(repeats_itself OR source IN_LIST ARGN)
      list(APPEND unified ${source})
      continue()
    endif()
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    list(APPEND folders ${folder})
    string(APPEND text_of_${folder} "#include \"${source}\"  // NOLINT(bugprone-suspicious-include)\n")
  endforeach()
  list(REMOVE_DUPLICATES folders)
  foreach(folder IN LISTS folders)
    set(generated ${PROJECT_BINARY_DIR}/unity/${folder}/UnifiedSource.cpp)
    file(CONFIGURE OUTPUT ${generated} CONTENT "${text_of_${folder}}" @ONLY)
    list(APPEND unified ${generated})
  endforeach()
  set(${list} ${unified} PARENT_SCOPE)
endfunction()

if(EINSMITH_UNITY_BUILD)
  # GCC takes an included source for a header, where a type from an unnamed namespace is suspect.
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
endif()
