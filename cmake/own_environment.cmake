# pip calls CMake itself, so this does for it what scripts/build does: it sets up .env/ and picks the tools in there.
execute_process(COMMAND ${CMAKE_SOURCE_DIR}/scripts/setup --wheel COMMAND_ERROR_IS_FATAL ANY)
file(REAL_PATH ${CMAKE_SOURCE_DIR}/.env environment)
set(CMAKE_PREFIX_PATH ${environment})
set(CMAKE_BUILD_RPATH ${environment}/lib)
set(CMAKE_CXX_COMPILER ${environment}/bin/x86_64-conda-linux-gnu-g++)
