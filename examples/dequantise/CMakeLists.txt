cmake_minimum_required(VERSION 3.24)
project(dequantise LANGUAGES CXX)

find_package(einsmith 0.1 REQUIRED)
add_executable(dequantise dequantise.cpp)
target_link_libraries(dequantise PRIVATE einsmith::einsmith)
