# cuBLAS's interface, which is part of the library, and a drop-in for netlib's libblas.so.3.

file(GLOB cublas_sources CONFIGURE_DEPENDS cublas*.cpp)
target_sources(einsmith PRIVATE ${cublas_sources})

file(GLOB netlib_sources CONFIGURE_DEPENDS netlib*.cpp)
add_library(einsmith_blas SHARED ${netlib_sources})
set_target_properties(einsmith_blas PROPERTIES OUTPUT_NAME blas SOVERSION 3)
target_link_libraries(einsmith_blas PRIVATE einsmith::einsmith)
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  # Only BLAS's symbols show. It is never unloaded, since the pool's threads run its code.
  set(exports ${CMAKE_CURRENT_SOURCE_DIR}/netlib.map)
  target_link_options(einsmith_blas PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete)
  set_target_properties(einsmith_blas PROPERTIES LINK_DEPENDS ${exports})
endif()

# In a folder of its own, so that it replaces the system's BLAS only where that is asked for.
install(TARGETS einsmith_blas LIBRARY DESTINATION lib/einsmith)
