# find_package(ortx) gives the target ortx::ortx.
if(NOT TARGET ortx::ortx)
  get_filename_component(_ortx_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
  add_library(ortx::ortx SHARED IMPORTED)
  set_target_properties(ortx::ortx PROPERTIES
    IMPORTED_LOCATION "${_ortx_prefix}/lib/libortx.so"
    IMPORTED_SONAME libortx.so
    INTERFACE_INCLUDE_DIRECTORIES "${_ortx_prefix}/include")
  unset(_ortx_prefix)
endif()
