# Installs the library, its public headers and what find_package(einsmith) and pkg-config read.

include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/einsmith)
install(TARGETS einsmith EXPORT einsmithTargets)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/einsmith TYPE INCLUDE)
install(EXPORT einsmithTargets NAMESPACE einsmith:: DESTINATION ${package_dir})

write_basic_package_version_file(einsmithConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${CMAKE_CURRENT_LIST_DIR}/einsmithConfig.cmake
              ${PROJECT_BINARY_DIR}/einsmithConfigVersion.cmake
        DESTINATION ${package_dir})

file(RELATIVE_PATH pc_to_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
set(pc_libraries ${vixl_LINK_LIBRARIES} -ldl)
list(JOIN pc_libraries " " pc_libraries)
configure_file(${CMAKE_CURRENT_LIST_DIR}/einsmith.pc.in einsmith.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/einsmith.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
