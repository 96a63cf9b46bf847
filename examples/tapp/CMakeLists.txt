cmake_minimum_required(VERSION 3.24)
project(contract LANGUAGES C)

find_package(einsmith 0.1 REQUIRED)
add_executable(contract contract.c)
target_link_libraries(contract PRIVATE einsmith::tapp)
