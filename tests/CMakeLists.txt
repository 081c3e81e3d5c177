# Portable kernels as host code, and a device that only records: neither is part of the product.
ortx_layer(tests/devices -O1 USES engine registry cuda_ops)
ortx_embed(ortx_tests_devices host_shim tests/devices/*.inc)
find_program(ORTX_HOST_COMPILER NAMES x86_64-conda-linux-gnu-g++ g++ REQUIRED)
target_compile_definitions(ortx_tests_devices PRIVATE ORTX_HOST_COMPILER="${ORTX_HOST_COMPILER}")

ortx_layer(tests -O0 EXCLUDE "tests/(devices|tools|plugin|fuzz|library)" USES engine registry cuda_ops session)
target_link_libraries(ortx_tests PRIVATE doctest::doctest)
target_compile_definitions(ortx_tests PRIVATE DOCTEST_CONFIG_SUPER_FAST_ASSERTS)
file(GLOB onnx_test_data ${CMAKE_PREFIX_PATH}/lib/python3.*/site-packages/onnx/backend/test/data)
list(POP_BACK onnx_test_data onnx_test_data_folder)
set_source_files_properties(properties/mutation_test.cpp PROPERTIES
  COMPILE_DEFINITIONS ORTX_ONNX_TEST_DATA="${onnx_test_data_folder}")
set_source_files_properties(coverage/agreement_test.cpp PROPERTIES
  COMPILE_DEFINITIONS ORTX_ONNX_TEST_DATA="${onnx_test_data_folder}")
set_source_files_properties(coverage/tables_test.cpp PROPERTIES
  COMPILE_DEFINITIONS ORTX_EXAMPLE_MODELS="${PROJECT_SOURCE_DIR}/models")

add_library(ortx_tests_library OBJECT library/library_test.cpp)
target_include_directories(ortx_tests_library PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(ortx_tests_library PRIVATE ortx_tests_devices ortx_library doctest::doctest)
target_compile_definitions(ortx_tests_library PRIVATE DOCTEST_CONFIG_SUPER_FAST_ASSERTS)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_executable(ortx-tests)
target_link_libraries(ortx-tests PRIVATE ${ORTX_CORE} ortx_library ortx_tests_devices ortx_tests ortx_tests_library)

if(ORTX_FUZZ)
  add_executable(ortx-fuzz fuzz/fuzz.cpp ../cli/inputs/literal.cpp)
  target_include_directories(ortx-fuzz PRIVATE ${PROJECT_BINARY_DIR}/include/cli_layer)
  target_link_libraries(ortx-fuzz PRIVATE ${ORTX_CORE} ortx_tests_devices)
  target_link_options(ortx-fuzz PRIVATE -fsanitize=fuzzer)
endif()
if(ORTX_SANITIZE)
  return()
endif()

# Only so that the linter, and the compiler's warnings, see it.
add_library(ortx_fuzz OBJECT fuzz/fuzz.cpp)
target_link_libraries(ortx_fuzz PRIVATE ortx_cli ortx_tests_devices)

ortx_plugin(ortx_ep_emulated plugin/emulated_machine.cpp $<TARGET_OBJECTS:ortx_tests_devices>)
target_include_directories(ortx_ep_emulated PRIVATE ${PROJECT_BINARY_DIR}/include/tests_layer)

ortx_c_library(ortx_c_emulated ${PROJECT_BINARY_DIR}/emulated library/emulated_machine.cpp
  $<TARGET_OBJECTS:ortx_tests_devices>)
target_include_directories(ortx_c_emulated PRIVATE ${PROJECT_BINARY_DIR}/include/tests_layer)

add_library(stand-in-provider MODULE tools/stand_in_provider.cpp)
target_include_directories(stand-in-provider SYSTEM PRIVATE ${ORT_INCLUDE_DIR} ${CUDA_INCLUDE_DIR})
target_link_libraries(stand-in-provider PRIVATE ${CMAKE_DL_LIBS})
add_library(stand-in-cudnn MODULE tools/stand_in_cudnn.cpp)
foreach(hidden cudnn cudnn_heuristic nvrtc)
  add_library(hide-${hidden} MODULE tools/hide_library.cpp)
  target_compile_definitions(hide-${hidden} PRIVATE HIDDEN="lib${hidden}")
  target_link_options(hide-${hidden} PRIVATE -nostdlib)
endforeach()

# Linking the sanitizer is enough for the emulated kernels to be compiled with it.
add_executable(ortx-emulated tools/emulated_device.cpp tools/faulty_device.cpp tools/planted_faults.cpp)
target_link_libraries(ortx-emulated PRIVATE ${ORTX_CORE} ortx_cli ortx_tests_devices)
target_link_options(ortx-emulated PRIVATE -fsanitize=address)
