# Portable kernels as host code, and a device that only records: neither is part of the product.
ortx_layer(tests/devices -O1 USES engine registry cuda_ops)
ortx_embed(ortx_tests_devices host_shim tests/devices/*.inc)
target_compile_definitions(ortx_tests_devices PRIVATE ORTX_HOST_COMPILER="${CMAKE_CXX_COMPILER}")

ortx_layer(tests -O0 EXCLUDE "tests/(devices|tools)" USES engine registry cuda_ops)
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

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_executable(ortx-tests)
target_link_libraries(ortx-tests PRIVATE ${ORTX_CORE} ortx_tests_devices ortx_tests)

# Linking the sanitizer is enough for the emulated kernels to be compiled with it.
add_executable(ortx-emulated tools/emulated_device.cpp tools/faulty_device.cpp)
target_link_libraries(ortx-emulated PRIVATE ${ORTX_CORE} ortx_cli ortx_tests_devices)
target_link_options(ortx-emulated PRIVATE -fsanitize=address)
