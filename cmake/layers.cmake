add_compile_options(-Wall -Wextra -Werror -Wno-missing-field-initializers)
# These keep the bundle small.
add_compile_options(-ffunction-sections -fdata-sections -fvisibility-inlines-hidden)
# The plugin is a shared library of the same objects.
add_compile_options(-fPIC -fno-semantic-interposition)
add_link_options(-Wl,--gc-sections -Wl,--as-needed)

file(STRINGS ${PROJECT_SOURCE_DIR}/cmake/common_headers.h common_headers REGEX "^#include")
list(TRANSFORM common_headers REPLACE "#include " "")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS cmake/common_headers.h)

# A layer is a folder. Its target can include only its own headers and those of the layers it USES, because its
# include path holds links to nothing else. OBJECT libraries keep the operators and kernels that register themselves.
function(ortx_layer folder optimisation)
  cmake_parse_arguments(ARG "" "EXCLUDE" "USES" ${ARGN})
  string(REPLACE "/" "_" target "ortx_${folder}")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.cpp)
  if(ARG_EXCLUDE)
    list(FILTER sources EXCLUDE REGEX "/${ARG_EXCLUDE}(/|$)")
  endif()
  add_library(${target} OBJECT ${sources})
  if(NOT ORTX_SANITIZE)
    target_compile_options(${target} PRIVATE ${optimisation})
  endif()
  # Much of the time that a source takes would go to the headers that all of its layer shares.
  target_precompile_headers(${target} PRIVATE ${common_headers} <engine/graph/graph.h>)
  if(NOT folder MATCHES "^engine")
    target_precompile_headers(${target} PRIVATE <registry/op.h>)
  endif()
  if(folder STREQUAL cuda_ops)
    target_precompile_headers(${target} PRIVATE <cuda_ops/kernel.h>)
  endif()

  string(REGEX REPLACE "/.*" "" top ${folder})
  set(include_root ${PROJECT_BINARY_DIR}/include/${top}_layer)
  file(MAKE_DIRECTORY ${include_root})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${top} ${include_root}/${top} SYMBOLIC)
  target_include_directories(${target} PUBLIC ${include_root})
  list(TRANSFORM ARG_USES PREPEND ortx_)
  target_link_libraries(${target} PUBLIC ${ARG_USES})
endfunction()

# Defines `std::span<const ortx::EmbeddedFile> ortx::<function>()` over the files that match a pattern.
function(ortx_embed target function pattern)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/${pattern})
  list(TRANSFORM files PREPEND ${PROJECT_SOURCE_DIR}/ OUTPUT_VARIABLE paths)
  set(output ${PROJECT_BINARY_DIR}/generated/${function}.cpp)
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${CMAKE_COMMAND} -DFUNCTION=${function} "-DFILES=${files}" -DOUTPUT=${output} -P cmake/embed.cmake
    DEPENDS ${paths} ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
    COMMENT "Embedding ${pattern}"
    VERBATIM)
  target_sources(${target} PRIVATE ${output})
endfunction()
