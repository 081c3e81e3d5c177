cmake_minimum_required(VERSION 3.28)
project(ortx VERSION 0.1.0 LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(spdlog REQUIRED)
find_package(Eigen3 REQUIRED)
find_package(Protobuf CONFIG REQUIRED)
find_package(ONNX REQUIRED)
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(doctest REQUIRED)
find_library(RE2_LIBRARY re2 REQUIRED)
find_library(MINIZ_LIBRARY miniz REQUIRED)
find_library(UTF8PROC_LIBRARY utf8proc REQUIRED)
find_library(PNG_LIBRARY png16 REQUIRED)
find_library(JPEG_LIBRARY turbojpeg REQUIRED)
find_path(CUDA_INCLUDE_DIR nvrtc.h PATH_SUFFIXES targets/x86_64-linux/include targets/sbsa-linux/include REQUIRED)

include(cmake/layers.cmake)

# Each layer is optimised only as far as its speed matters, which keeps a clean build short.
ortx_layer(engine -O2 EXCLUDE engine/onnx)
target_link_libraries(ortx_engine PUBLIC fmt::fmt spdlog::spdlog Threads::Threads PRIVATE ${MINIZ_LIBRARY})

ortx_layer(engine/onnx -O1 USES engine)
target_link_libraries(ortx_engine_onnx PRIVATE ONNX::onnx protobuf::libprotobuf)

ortx_layer(registry -O2 USES engine)
target_link_libraries(ortx_registry PRIVATE Eigen3::Eigen nlohmann_json::nlohmann_json ${RE2_LIBRARY} ${UTF8PROC_LIBRARY})
ortx_embed(ortx_registry runtime_tables registry/runtimes/*.jsonl)

ortx_layer(cuda_ops -O1 USES engine registry)
target_include_directories(ortx_cuda_ops SYSTEM PRIVATE ${CUDA_INCLUDE_DIR})
target_link_libraries(ortx_cuda_ops PRIVATE ${CMAKE_DL_LIBS})
ortx_embed(ortx_cuda_ops device_sources cuda_ops/*.cuh)

ortx_layer(cli -O1 USES engine registry cuda_ops)
target_link_libraries(ortx_cli PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json ${PNG_LIBRARY} ${JPEG_LIBRARY})
ortx_embed(ortx_cli page_styles cli/coverage/*.css)
target_compile_definitions(ortx_cli PRIVATE ORTX_VERSION="${PROJECT_VERSION}")

set(ORTX_CORE ortx_engine ortx_engine_onnx ortx_registry ortx_cuda_ops)
add_executable(ortx)
target_link_libraries(ortx PRIVATE ${ORTX_CORE} ortx_cli)

add_subdirectory(tests)
