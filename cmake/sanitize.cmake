set(sanitizers address,undefined)
add_link_options(-fsanitize=${sanitizers})
if(ORTX_FUZZ)
  string(APPEND sanitizers ,fuzzer-no-link)
endif()
add_compile_options(-fsanitize=${sanitizers} -fno-sanitize-recover=all -w)

# Unoptimised code builds in a fraction of the time. Only the loops that the tests spend their time in are optimised.
set_source_files_properties(
  engine/values/layout.cpp engine/values/shape.cpp engine/values/small_float.cpp engine/values/tensor.cpp
  engine/values/widen.cpp registry/ops/onnx/conv.cpp registry/ops/helpers/matrix_product.cpp
  PROPERTIES COMPILE_OPTIONS -O1 SKIP_PRECOMPILE_HEADERS ON)
