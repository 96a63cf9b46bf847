# Installs the library, its public headers and what find_package(einsmith) reads.

include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/einsmith)
install(TARGETS einsmith EXPORT einsmithTargets)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/einsmith TYPE INCLUDE)
install(EXPORT einsmithTargets NAMESPACE einsmith:: DESTINATION ${package_dir})

write_basic_package_version_file(einsmithConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${CMAKE_CURRENT_LIST_DIR}/einsmithConfig.cmake
              ${PROJECT_BINARY_DIR}/einsmithConfigVersion.cmake
        DESTINATION ${package_dir})
