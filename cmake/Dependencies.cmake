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

# Defines vixl::vixl if it is installed. Its headers must see the definitions that it was built with.
function(einsmith_find_vixl)
  find_package(PkgConfig QUIET)
  if(PkgConfig_FOUND)
    pkg_check_modules(vixl QUIET vixl)
  endif()
  if(vixl_FOUND)
    add_library(vixl::vixl INTERFACE IMPORTED)
    target_include_directories(vixl::vixl INTERFACE ${vixl_INCLUDE_DIRS})
    target_compile_options(vixl::vixl INTERFACE ${vixl_CFLAGS_OTHER})
    target_link_libraries(vixl::vixl INTERFACE ${vixl_LINK_LIBRARIES})
    set(vixl_LINK_LIBRARIES ${vixl_LINK_LIBRARIES} PARENT_SCOPE)
  endif()
endfunction()

function(einsmith_find_eigen)
  find_package(Eigen3 3.4 CONFIG QUIET)
  if(NOT Eigen3_FOUND)
    # Only the headers are wanted: the folder that is named has no CMake file.
    einsmith_fetch(eigen https://gitlab.com/libeigen/eigen.git 3.4.0 libeigen3-dev SOURCE_SUBDIR Eigen)
    add_library(Eigen3::Eigen INTERFACE IMPORTED)
    target_include_directories(Eigen3::Eigen INTERFACE ${eigen_SOURCE_DIR})
  endif()
endfunction()

function(einsmith_find_highway)
  find_package(hwy 1.0.3 CONFIG QUIET)
  if(NOT hwy_FOUND)
    set(HWY_ENABLE_EXAMPLES OFF CACHE BOOL "" FORCE)
    set(HWY_ENABLE_TESTS OFF CACHE BOOL "" FORCE)
    set(HWY_FORCE_STATIC_LIBS ON CACHE BOOL "" FORCE)
    if(SKBUILD)
      set(HWY_ENABLE_INSTALL OFF CACHE BOOL "" FORCE)
    endif()
    einsmith_fetch(highway https://github.com/google/highway.git 1.0.3 libhwy-dev)
    get_target_property(folders hwy INTERFACE_INCLUDE_DIRECTORIES)
    set_target_properties(hwy PROPERTIES INTERFACE_SYSTEM_INCLUDE_DIRECTORIES "${folders}")
    add_library(hwy::hwy_contrib ALIAS hwy_contrib)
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
