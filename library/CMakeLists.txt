ortx_layer(library -O1 EXCLUDE "library/(machine|no_log).cpp" USES engine registry cuda_ops session)
target_include_directories(ortx_library PRIVATE ${PROJECT_SOURCE_DIR}/include)
set_property(SOURCE functions.cpp PROPERTY COMPILE_DEFINITIONS ORTX_VERSION="${PROJECT_VERSION}")

add_library(ortx_library_log OBJECT no_log.cpp)
target_link_libraries(ortx_library_log PRIVATE ortx_engine)

# libortx.so in `folder`. It leaves out the log, which prints, and the parts that only the command line uses.
function(ortx_c_library target folder)
  add_library(${target} SHARED ${ARGN} $<TARGET_OBJECTS:ortx_library> $<TARGET_OBJECTS:ortx_library_log>
    $<TARGET_OBJECTS:ortx_session> $<TARGET_OBJECTS:ortx_cuda_ops> $<TARGET_OBJECTS:ortx_engine_onnx>
    "$<FILTER:$<TARGET_OBJECTS:ortx_engine>,EXCLUDE,/(npy|log)\\.cpp>"
    "$<FILTER:$<TARGET_OBJECTS:ortx_registry>,EXCLUDE,/registry/(coverage|runtimes)/>")
  target_include_directories(${target} PRIVATE $<TARGET_PROPERTY:ortx_library,INCLUDE_DIRECTORIES>
    INTERFACE ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(${target} PRIVATE fmt::fmt ONNX::onnx protobuf::libprotobuf absl::strings ${RE2_LIBRARY}
    ${UTF8PROC_LIBRARY} Threads::Threads ${CMAKE_DL_LIBS})
  # Its copying threads never end, so it cannot be unloaded.
  target_link_options(${target} PRIVATE
    LINKER:--version-script=${PROJECT_SOURCE_DIR}/library/exports.map,-z,defs,-z,nodelete)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ortx LIBRARY_OUTPUT_DIRECTORY ${folder})
endfunction()

if(NOT ORTX_SANITIZE)
  ortx_c_library(ortx_c ${PROJECT_BINARY_DIR} machine.cpp)
endif()
