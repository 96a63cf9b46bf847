cmake_minimum_required(VERSION 3.24)
# The library is C++, so the program is linked as that.
project(solve LANGUAGES C CXX)

find_package(einsmith 0.1 REQUIRED)
add_executable(solve solve.c)
target_link_libraries(solve PRIVATE einsmith::einsmith)
