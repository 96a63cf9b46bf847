# A project that builds einsmith as part of itself. CHECKOUT stands in for a GIT_REPOSITORY.
cmake_minimum_required(VERSION 3.24)
project(fetching LANGUAGES CXX)

include(FetchContent)
FetchContent_Declare(einsmith SOURCE_DIR ${CHECKOUT})
FetchContent_MakeAvailable(einsmith)

add_executable(product ${CHECKOUT}/examples/cpp/product.cpp)
target_link_libraries(product PRIVATE einsmith::einsmith)
