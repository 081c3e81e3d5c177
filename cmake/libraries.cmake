# The adapters for cuDNN and cuBLASLt. Each needs its library's header to build, and opens the library at run time.
option(ORTX_CUDNN "Build the adapter for cuDNN, if its headers are found" ON)
option(ORTX_CUBLAS "Build the adapter for cuBLASLt, if its headers are found" ON)

# Where scripts/setup puts them.
list(TRANSFORM CMAKE_PREFIX_PATH APPEND /opt/library-headers OUTPUT_VARIABLE header_prefixes)
set(header_search HINTS ${header_prefixes} PATH_SUFFIXES include targets/x86_64-linux/include targets/sbsa-linux/include
  NO_CMAKE_SYSTEM_PATH NO_SYSTEM_ENVIRONMENT_PATH)
find_path(CUDA_CRT_INCLUDE_DIR crt/host_defines.h ${header_search})  # Both include it.

# An adapter is the sources whose names start with `name`. They register themselves, so nothing else changes without them.
function(ortx_adapter name header)
  string(TOUPPER ${name} upper)
  file(GLOB sources ${PROJECT_SOURCE_DIR}/cuda_ops/libraries/${name}*.cpp)
  find_path(${upper}_INCLUDE_DIR ${header} ${header_search})
  if(ORTX_${upper} AND ${upper}_INCLUDE_DIR AND CUDA_CRT_INCLUDE_DIR)
    set_property(SOURCE ${sources} APPEND PROPERTY COMPILE_OPTIONS
      -isystem${${upper}_INCLUDE_DIR} -isystem${CUDA_CRT_INCLUDE_DIR})
  else()
    message(STATUS "Building without ${header}, so ortx will not use that library")
    set_property(SOURCE ${sources} PROPERTY HEADER_FILE_ONLY ON)
  endif()
endfunction()

ortx_adapter(cudnn cudnn.h)
ortx_adapter(cublas cublasLt.h)
