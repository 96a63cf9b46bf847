# Each dependency is taken from the system if it is installed, and otherwise fetched at a pinned tag.

include(FetchContent)

# Sets <name>_SOURCE_DIR, or stops and names the Debian package that would make the fetch needless.
function(einsmith_fetch name repository tag debian_package)
  string(TOUPPER ${name} upper_name)
  if(NOT FETCHCONTENT_SOURCE_DIR_${upper_name} AND NOT EXISTS ${FETCHCONTENT_BASE_DIR}/${name}-src)
    execute_process(COMMAND git ls-remote --exit-code ${repository} ${tag}
                    RESULT_VARIABLE failure TIMEOUT 60 OUTPUT_QUIET ERROR_QUIET)
    if(NOT failure EQUAL 0)
      message(FATAL_ERROR
        "${name} is not installed, and git cannot fetch ${tag} from ${repository}.\n"
        "Install it (Debian and Ubuntu: apt-get install ${debian_package}), or give the path of "
        "its sources as -DFETCHCONTENT_SOURCE_DIR_${upper_name}=PATH.")
    endif()
  endif()
  FetchContent_Declare(${name} GIT_REPOSITORY ${repository} GIT_TAG ${tag} GIT_SHALLOW ON ${ARGN})
  FetchContent_MakeAvailable(${name})
  set(${name}_SOURCE_DIR ${${name}_SOURCE_DIR} PARENT_SCOPE)
endfunction()

function(einsmith_find_xbyak)
  find_package(xbyak CONFIG QUIET)
  if(NOT xbyak_FOUND)
    # Only the headers are wanted: Xbyak's own CMake file would install them with einsmith.
    einsmith_fetch(xbyak https://github.com/herumi/xbyak.git v6.68 libxbyak-dev SOURCE_SUBDIR xbyak)
    add_library(xbyak::xbyak INTERFACE IMPORTED)
    target_include_directories(xbyak::xbyak INTERFACE ${xbyak_SOURCE_DIR})
  endif()
endfunction()

function(einsmith_find_googletest)
  find_package(GTest CONFIG QUIET)
  if(NOT TARGET GTest::gmock_main)
    set(INSTALL_GTEST OFF CACHE BOOL "" FORCE)
    einsmith_fetch(googletest https://github.com/google/googletest.git v1.14.0
                   "libgtest-dev libgmock-dev")
  endif()
endfunction()
