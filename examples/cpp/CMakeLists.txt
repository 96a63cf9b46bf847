cmake_minimum_required(VERSION 3.24)
project(product LANGUAGES CXX)

find_package(einsmith 0.1 REQUIRED)
add_executable(product product.cpp)
target_link_libraries(product PRIVATE einsmith::einsmith)
