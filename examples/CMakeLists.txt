# A project of its own, against an installed ortx: cmake -S examples -B build-examples -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.16)
project(ortx_examples LANGUAGES C)

find_package(ortx REQUIRED)
add_executable(run run.c)
target_link_libraries(run PRIVATE ortx::ortx)
