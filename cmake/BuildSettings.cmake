# Compiler settings for everything in this tree. There is no -march flag: vector code is generated
# at run time, so one binary serves every CPU of an architecture.

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

# The hot loops are generated, so -O3 would only lengthen the build.
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)

if(EINSMITH_SANITIZE)
  set(EINSMITH_SANITIZER_FLAGS -fsanitize=${EINSMITH_SANITIZE} -fno-sanitize-recover=all)
  add_compile_options(${EINSMITH_SANITIZER_FLAGS} -fno-omit-frame-pointer)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
endif()

# Parsing these takes about half of a file's time, so they are worth precompiling.
set(EINSMITH_COMMON_HEADERS <algorithm> <array> <atomic> <bit> <chrono> <cmath> <complex> <cstring>
    <functional> <future> <map> <memory> <numeric> <optional> <set> <span> <sstream> <string>
    <variant> <vector>)

find_program(EINSMITH_CCACHE ccache)
if(EINSMITH_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # With paths relative to the build tree, the Python package's tree and the tests' share objects.
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${CMAKE_BINARY_DIR} ${EINSMITH_CCACHE})
endif()
