cmake_minimum_required(VERSION 3.24)
project(two_outputs LANGUAGES CXX)

find_package(einsmith 0.1 REQUIRED)
add_executable(two_outputs two_outputs.cpp)
target_link_libraries(two_outputs PRIVATE einsmith::einsmith)
