# cuBLAS's interface, which is part of the library, and a drop-in for netlib's libblas.so.3.

file(GLOB cublas_sources CONFIGURE_DEPENDS cublas*.cpp)
target_sources(einsmith PRIVATE ${cublas_sources})

file(GLOB netlib_sources CONFIGURE_DEPENDS netlib*.cpp)
add_library(einsmith_blas SHARED ${netlib_sources})
set_target_properties(einsmith_blas PROPERTIES OUTPUT_NAME blas SOVERSION 3)
target_link_libraries(einsmith_blas PRIVATE einsmith::einsmith)
einsmith_export_only(einsmith_blas "[a-z]*_" "cblas_*" CBLAS_CallFromC RowMajorStrg)

# In a folder of its own, so that it replaces the system's BLAS only where that is asked for.
install(TARGETS einsmith_blas LIBRARY DESTINATION lib/einsmith)
