# The mlc interface: its library, and what find_package(MachineLearningCompiler) reads.

set(mlc_version 0.1.0)
option(MLC_USE_OPENMP "Let mlc use several threads, which are einsmith's and not OpenMP's" ON)
# On by default, but not through the cache, which would change a parent project's libraries too.
if(NOT DEFINED BUILD_SHARED_LIBS)
  set(BUILD_SHARED_LIBS ON)
endif()

file(GLOB mlc_sources CONFIGURE_DEPENDS src/*.cpp)
einsmith_unify(mlc_sources)
add_library(MachineLearningCompiler ${mlc_sources})
add_library(mlc::MachineLearningCompiler ALIAS MachineLearningCompiler)
set_target_properties(MachineLearningCompiler PROPERTIES VERSION ${mlc_version} SOVERSION 0)
target_compile_features(MachineLearningCompiler PUBLIC cxx_std_20)
target_include_directories(MachineLearningCompiler
                           PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
                                  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(MachineLearningCompiler PRIVATE einsmith::einsmith)
if(NOT MLC_USE_OPENMP)
  target_compile_definitions(MachineLearningCompiler PRIVATE MLC_ONE_THREAD)
endif()
if(EINSMITH_SANITIZE)
  target_link_options(MachineLearningCompiler INTERFACE ${EINSMITH_SANITIZER_FLAGS})
endif()
if(BUILD_SHARED_LIBS AND CMAKE_SYSTEM_NAME STREQUAL "Linux")
  # The program may carry another version of einsmith.
  target_link_options(MachineLearningCompiler PRIVATE LINKER:--exclude-libs,ALL)
endif()

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/MachineLearningCompiler)
install(TARGETS MachineLearningCompiler EXPORT MachineLearningCompilerTargets)
install(DIRECTORY include/MachineLearningCompiler TYPE INCLUDE)
install(EXPORT MachineLearningCompilerTargets NAMESPACE mlc:: DESTINATION ${package_dir})

include(CMakePackageConfigHelpers)
configure_file(MachineLearningCompilerConfig.cmake.in MachineLearningCompilerConfig.cmake @ONLY)
write_basic_package_version_file(MachineLearningCompilerConfigVersion.cmake
                                 VERSION ${mlc_version} COMPATIBILITY SameMajorVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/MachineLearningCompilerConfig.cmake
              ${CMAKE_CURRENT_BINARY_DIR}/MachineLearningCompilerConfigVersion.cmake
        DESTINATION ${package_dir})
