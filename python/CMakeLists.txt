# The binding of ortx.load. It is small, and calls only the C library, so it alone is built for each version of Python.
file(GLOB nanobind ${CMAKE_PREFIX_PATH}/lib/python3.*/site-packages/nanobind/src)
list(POP_BACK nanobind nanobind_sources)
cmake_path(GET nanobind_sources PARENT_PATH nanobind)
find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h REQUIRED)

# build/python is the package as a checkout has it, for PYTHONPATH.
set(package ${PROJECT_BINARY_DIR}/python/ortx)
file(MAKE_DIRECTORY ${package}/lib)
file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/ortx ortx/*.py ortx/*.pyi ortx/py.typed)
foreach(file IN LISTS files)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/ortx/${file} ${package}/${file} SYMBOLIC)
endforeach()
file(CREATE_LINK ../../../libortx_ep.so ${package}/lib/libortx_ep.so SYMBOLIC)

set_property(SOURCE ${nanobind_sources}/nb_combined.cpp PROPERTY COMPILE_OPTIONS -w -fno-strict-aliasing)

# `tag` is what Python looks for in the file's name.
function(ortx_python_module tag headers)
  add_library(ortx_python_${tag} MODULE binding/module.cpp binding/tensor.cpp ${nanobind_sources}/nb_combined.cpp)
  target_include_directories(ortx_python_${tag} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_include_directories(ortx_python_${tag} SYSTEM PRIVATE ${headers} ${nanobind}/include
    ${nanobind}/ext/robin_map/include ${DLPACK_INCLUDE_DIR})
  target_compile_definitions(ortx_python_${tag} PRIVATE NB_DOMAIN=ortx NDEBUG ${ARGN})
  target_compile_options(ortx_python_${tag} PRIVATE -O1 -Wno-attributes)
  target_link_libraries(ortx_python_${tag} PRIVATE ortx_c)
  target_link_options(ortx_python_${tag} PRIVATE -static-libstdc++ -static-libgcc
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/binding/exports.map)
  set_target_properties(ortx_python_${tag} PROPERTIES PREFIX "" OUTPUT_NAME _native.${tag}
    LIBRARY_OUTPUT_DIRECTORY ${package})
  if(SKBUILD)
    install(PROGRAMS $<TARGET_FILE:ortx_python_${tag}> DESTINATION .)
  endif()
endfunction()

ortx_python_module(cpython-311-x86_64-linux-gnu ${CMAKE_PREFIX_PATH}/include/python3.11)
add_custom_target(ortx_python DEPENDS ortx_python_cpython-311-x86_64-linux-gnu)
# One wheel serves every Python: nanobind has the stable ABI from 3.12 on. scripts/setup --wheel brings these headers.
if(SKBUILD)
  set(headers ${CMAKE_PREFIX_PATH}/opt/python-headers)
  ortx_python_module(cpython-310-x86_64-linux-gnu ${headers}/3.10/include/python3.10)
  ortx_python_module(abi3 ${headers}/3.12/include/python3.12 Py_LIMITED_API=0x030C0000)
endif()
