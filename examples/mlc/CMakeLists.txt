cmake_minimum_required(VERSION 3.24)
project(layer LANGUAGES CXX)

find_package(MachineLearningCompiler 0.1.0 REQUIRED)
add_executable(layer layer.cpp)
target_link_libraries(layer PRIVATE mlc::MachineLearningCompiler)
