# TAPP, the standard C interface for tensor contractions. It is shared, so that C programs link to it
# as they are.

file(GLOB tapp_sources CONFIGURE_DEPENDS *.cpp)
einsmith_unify(tapp_sources)
add_library(einsmith_tapp SHARED ${tapp_sources})
add_library(einsmith::tapp ALIAS einsmith_tapp)
set_target_properties(einsmith_tapp PROPERTIES EXPORT_NAME tapp SOVERSION 0)
target_include_directories(einsmith_tapp PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
                                                $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}/einsmith/tapp>)
target_link_libraries(einsmith_tapp PRIVATE einsmith::einsmith)
einsmith_export_only(einsmith_tapp "TAPP_*")
if(EINSMITH_SANITIZE)
  target_link_options(einsmith_tapp INTERFACE ${EINSMITH_SANITIZER_FLAGS})
endif()

install(TARGETS einsmith_tapp EXPORT einsmithTargets)
# In a folder of its own, since other implementations have a header of this name.
install(FILES include/tapp.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/einsmith/tapp)
